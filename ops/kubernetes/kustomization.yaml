# Postgres, Redis and S3 are yours to provide, through the secret `omnispool`: docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: omnispool
resources:
  - api.yaml
  - scheduler.yaml
  - worker
  # For Parakeet, add one of these, and put parakeet-v3 first in OMNISPOOL_MODELS. Whisper's worker
  # then starts only for other languages and translation.
  # - parakeet-gpu
  # - parakeet-cpu

images:
  - { name: omnispool, newName: registry.example.com/omnispool, newTag: 0.3.0 }
  - { name: omnispool-worker, newName: registry.example.com/omnispool-worker, newTag: 0.3.0 }
  - { name: omnispool-worker-cpu, newName: registry.example.com/omnispool-worker-cpu, newTag: 0.3.0 }

configMapGenerator:
  - name: model-file
    files: [models.toml]
  - name: settings
    literals:
      - OMNISPOOL_CATALOGUE=/etc/omnispool/models.toml
      - OMNISPOOL_MODELS=whisper-large-v3
      - OMNISPOOL_S3_BUCKET=my-omnispool-bucket
      - OMNISPOOL_ALLOWED_SOURCES=s3://my-media-bucket
      - OMNISPOOL_METRICS_HOST=0.0.0.0
      - OMNISPOOL_METRICS_PORT=9400
      - OMNISPOOL_DRAIN_SECONDS=100
      - AWS_DEFAULT_REGION=us-east-1
