apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 2
  selector:
    matchLabels: { app: omnispool, part: scheduler }
  template:
    metadata:
      labels: { app: omnispool, part: scheduler }
    spec:
      enableServiceLinks: false # they would add OMNISPOOL_* variables of their own
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      containers:
        - name: scheduler
          image: omnispool
          args: [scheduler]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: omnispool }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          ports: [{ name: metrics, containerPort: 9400 }]
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            initialDelaySeconds: 30
            timeoutSeconds: 10
            failureThreshold: 30 # it also fails while Postgres is away, which no restart mends
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          volumeMounts: [{ name: model-file, mountPath: /etc/omnispool, readOnly: true }]
      volumes: [{ name: model-file, configMap: { name: model-file } }]
