apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker-whisper-large-v3
spec:
  scaleTargetRef:
    name: worker-whisper-large-v3
  minReplicaCount: 0
  maxReplicaCount: 8
  cooldownPeriod: 600 # a model takes minutes to load, so idle workers stay a while
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # The API reports this, so it exists with no worker. Running jobs keep the last one up.
        query: max(omnispool_backlog_media_seconds{model="whisper-large-v3"})
        # For each worker: what one does in about ten minutes. `omnispool bench` measures yours.
        threshold: "36000"
        activationThreshold: "0"
        ignoreNullValues: "false" # no data is an error, and not a reason to scale to zero
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # One long recording is one job, but its steps can keep several workers busy.
        query: max(omnispool_backlog_steps{model="whisper-large-v3"})
        threshold: "50" # steps for each worker
        activationThreshold: "0"
        ignoreNullValues: "false"
