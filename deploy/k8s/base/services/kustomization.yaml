apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: machinist
labels:
  - pairs: {app.kubernetes.io/name: machinist}
    includeSelectors: true
resources:
  - intake.yaml
  - orchestrator.yaml
  - agent-runner.yaml
  - gate.yaml
  - publisher.yaml
  - restorer.yaml
patches:
  - path: every-service.yaml
    target: {kind: Deployment, name: intake|orchestrator|agent-runner|gate|publisher}
configMapGenerator:
  - {name: intake, files: [worker.toml=intake.toml]}
  - {name: orchestrator, files: [worker.toml=orchestrator.toml]}
  - {name: agent-runner, files: [worker.toml=agent-runner.toml]}
  - {name: gate, files: [worker.toml=gate.toml]}
  - {name: publisher, files: [worker.toml=publisher.toml]}
