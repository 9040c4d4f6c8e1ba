# For a team: one NATS node, and one pod of each service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
# components: [../../components/ingress, ../../components/telemetry]
images:
  - {name: machinist, newName: registry.example.org/machinist, newTag: 0.1.0}
configMapGenerator:
  - {name: config, namespace: machinist, files: [config.toml]}
replicas:
  - {name: intake, count: 1}
  - {name: orchestrator, count: 1}
  - {name: agent-runner, count: 1}
  - {name: gate, count: 1}
  - {name: publisher, count: 1}
