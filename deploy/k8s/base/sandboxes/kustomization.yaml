apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Each object names its namespace. A `namespace:` in a kustomization above would move them all.
resources:
  - namespace.yaml
  - network-policies.yaml
  - quota.yaml
  - rbac.yaml
