# A worker for parakeet-v3 on a GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]

labels:
  - { pairs: { model: parakeet-v3 }, includeSelectors: true }

patches:
  - target: { kind: Deployment }
    patch: |
      - { op: replace, path: /metadata/name, value: worker-parakeet-v3 }
      - { op: replace, path: /spec/template/spec/containers/0/args/2, value: parakeet-v3 }
      - { op: replace, path: /spec/template/spec/containers/0/resources/requests/memory, value: 8Gi }
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /metadata/name, value: worker-parakeet-v3 }
      - { op: replace, path: /spec/scaleTargetRef/name, value: worker-parakeet-v3 }
      - op: replace
        path: /spec/triggers/0/metadata/query
        value: max(omnispool_backlog_media_seconds{model="parakeet-v3"})
      - op: replace
        path: /spec/triggers/1/metadata/query
        value: max(omnispool_backlog_steps{model="parakeet-v3"})
