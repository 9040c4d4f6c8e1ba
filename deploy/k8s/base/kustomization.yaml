# Everything but `config.toml`, which an overlay supplies as the ConfigMap `config`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - network.yaml
  - nats
  - services
  - sandboxes
