apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: { app: omnispool, part: api }
  template:
    metadata:
      labels: { app: omnispool, part: api }
    spec:
      enableServiceLinks: false # they would add OMNISPOOL_* variables of their own
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      terminationGracePeriodSeconds: 120 # longer than OMNISPOOL_DRAIN_SECONDS
      initContainers:
        # Replicas take turns, under a lock in Postgres.
        - name: migrate
          image: omnispool
          args: [migrate]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: omnispool }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      containers:
        - name: api
          image: omnispool
          args: [api, --host, 0.0.0.0]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: omnispool }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          ports: [{ name: http, containerPort: 8000 }]
          # Not /readyz: in an outage, a 503 with Retry-After is better than no endpoint at all.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            initialDelaySeconds: 30
            timeoutSeconds: 10
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          volumeMounts: [{ name: model-file, mountPath: /etc/omnispool, readOnly: true }]
      volumes: [{ name: model-file, configMap: { name: model-file } }]
---
apiVersion: v1
kind: Service
metadata:
  name: omnispool
spec:
  selector: { app: omnispool, part: api }
  ports: [{ name: http, port: 80, targetPort: http }]
