# Outlives the loss of a node: three NATS nodes with a copy of everything each, and three pods of each service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
# components: [../../components/ingress, ../../components/telemetry]
images:
  - {name: machinist, newName: registry.example.org/machinist, newTag: 0.1.0}
configMapGenerator:
  - {name: config, namespace: machinist, files: [config.toml]}
  - {name: nats, namespace: machinist, behavior: merge, files: [cluster.conf]}
patches:
  - path: nats.yaml
replicas:
  - {name: intake, count: 3}
  - {name: orchestrator, count: 3}
  - {name: agent-runner, count: 3}
  - {name: gate, count: 3}
  - {name: publisher, count: 3}
