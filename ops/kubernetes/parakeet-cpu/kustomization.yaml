# A worker for parakeet-v3 on a CPU. Build its image with --target cpu.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../parakeet-gpu]

images:
  - { name: omnispool-worker, newName: omnispool-worker-cpu }

patches:
  - target: { kind: Deployment }
    patch: |
      - { op: remove, path: /spec/template/spec/tolerations }
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: { requests: { cpu: "4", memory: 5Gi } }
      # A pod sees every core of its node, and shares them with other pods.
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: OMP_NUM_THREADS
            valueFrom: { resourceFieldRef: { resource: requests.cpu } }
          - { name: OMP_WAIT_POLICY, value: PASSIVE }
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /spec/triggers/0/metadata/threshold, value: "18000" }
