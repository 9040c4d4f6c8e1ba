apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: machinist
resources:
  - ../../../nats
  - statefulset.yaml
  - network.yaml
configMapGenerator:
  - name: nats
    files: [nats.conf]
    literals: ["cluster.conf="]
