# Fits an overlay to the test cluster: one node of two cores, with no registry and no DNS.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - nats-addresses.yaml
images:
  - {name: registry.example.org/machinist, newName: localhost/machinist, newTag: test}
  - {name: nats, newName: localhost/nats, newTag: test}
replicas:
  - {name: intake, count: 2}
  - {name: orchestrator, count: 2}
  - {name: agent-runner, count: 2}
  - {name: gate, count: 2}
  - {name: publisher, count: 2}
patches:
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - op: add
        path: /spec/template/spec/hostAliases
        value:
          - {ip: 10.96.0.9, hostnames: [nats]}
          - {ip: 10.96.0.10, hostnames: [nats-0.nats-peers]}
          - {ip: 10.96.0.11, hostnames: [nats-1.nats-peers]}
          - {ip: 10.96.0.12, hostnames: [nats-2.nats-peers]}
      - {op: add, path: /spec/template/spec/affinity, value: {}}
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 50m, memory: 128Mi}
  - target: {kind: Service, name: nats}
    patch: |
      - {op: add, path: /spec/clusterIP, value: 10.96.0.9}
  - target: {kind: Deployment, name: agent-runner}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: agent, configMap: {name: agent, defaultMode: 0755}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: agent, mountPath: /opt/agent}
