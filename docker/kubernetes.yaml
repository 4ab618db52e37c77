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
          image: stemd:0.1.0 # as you named it in your registry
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
          # The number of workers and the memory for jobs follow from these limits.
          resources:
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /data }
      volumes:
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: stemd
spec:
  selector: { app: stemd }
  ports:
    - { name: http, port: 80, targetPort: http }
