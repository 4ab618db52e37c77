# HAProxy, two replicas, PostgreSQL and an S3 store. docs/deployment.md shows how to fill .env.
name: stemd

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: stemd
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

x-replica: &replica
  build: { context: .., dockerfile: docker/Dockerfile }
  environment:
    <<: *s3-keys
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    STEMD_API_KEYS: ${STEMD_API_KEYS:?set it in .env}
    STEMD_DATABASE: postgresql://stemd@database/stemd
    STEMD_STORAGE: s3://stems
    STEMD_S3_ENDPOINT: http://store:8333
    STEMD_DRAIN_SECONDS: 2
    STEMD_GRACE_SECONDS: 50
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    database: { condition: service_healthy }
    store: { condition: service_healthy }
    store-gate: { condition: service_started }

services:
  balancer:
    image: haproxy:2.8
    environment:
      REPLICA_1: replica1:8080
      REPLICA_2: replica2:8080
      DNS: 127.0.0.11:53
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["${STEMD_PUBLISH:-127.0.0.1:8080}:8080"]
    restart: unless-stopped
    depends_on: [replica1, replica2]

  replica1: *replica
  replica2: *replica

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: stemd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, stemd]
      interval: 2s
      retries: 30
    restart: unless-stopped

  store:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port checks keys, so all stay on the container's loopback, behind store-gate.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.port=8334 -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["store:/data"]
    healthcheck:
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8334/healthz"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  store-gate:
    image: haproxy:2.8
    network_mode: service:store
    volumes: ["./store-gate.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    restart: unless-stopped
    depends_on:
      store: { condition: service_started, restart: true }

volumes:
  database:
  store:
