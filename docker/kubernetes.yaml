# Needs PostgreSQL, a bucket, and a Secret named stemd; see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stemd
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: stemd }
  template:
    metadata:
      labels: { app: stemd }
    spec:
      # Otherwise the Service below would put STEMD_* variables of its own in the environment.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 130
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: stemd
          image: stemd:0.2.0 # as you named it in your registry
          args: [serve, --drain-seconds=5, --grace-seconds=120]
          envFrom:
            - secretRef: { name: stemd }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
          # The number of workers and the memory for jobs follow from these limits. On cgroup v2 the
          # whole container dies at this one, so stemd stops a job that outgrows its part first.
          resources:
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /data }
      volumes:
        # A volume of its own. An emptyDir is on the node's disk, where the pod would be evicted at
        # 10 % free, long before stemd saw it fill.
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: { storage: 100Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: stemd
spec:
  selector: { app: stemd }
  ports:
    - { name: http, port: 80, targetPort: http }
