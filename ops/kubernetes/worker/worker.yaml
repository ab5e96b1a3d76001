apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-whisper-large-v3
spec:
  # No `replicas`: KEDA sets it.
  strategy:
    # The old worker goes first, since there may be no spare GPU for the new one.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  progressDeadlineSeconds: 2400 # longer than a drain and the startup probe
  selector:
    matchLabels: { app: omnispool, part: worker, model: whisper-large-v3 }
  template:
    metadata:
      labels: { app: omnispool, part: worker, model: whisper-large-v3 }
    spec:
      enableServiceLinks: false # they would add OMNISPOOL_* variables of their own
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      terminationGracePeriodSeconds: 120 # longer than OMNISPOOL_DRAIN_SECONDS
      shareProcessNamespace: true # so that an init process collects a dead engine's children
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: worker
          image: omnispool-worker
          args: [worker, --model, whisper-large-v3]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: omnispool }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          ports: [{ name: metrics, containerPort: 9400 }]
          startupProbe: # half an hour, as the first start downloads the weights
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 10
            failureThreshold: 180
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: shared-memory, mountPath: /dev/shm }
            - { name: model-file, mountPath: /etc/omnispool, readOnly: true }
      volumes:
        - { name: model-file, configMap: { name: model-file } }
        # Use a ReadWriteMany claim here to download the weights, and compile, only once.
        - { name: models, emptyDir: {} }
        - { name: shared-memory, emptyDir: { medium: Memory, sizeLimit: 4Gi } }
