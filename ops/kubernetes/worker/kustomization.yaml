# A worker for whisper-large-v3. For another model, copy ../parakeet-gpu, which adapts this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, scaling.yaml]
