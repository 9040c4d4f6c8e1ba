# Runs agents in sandbox pods. The only service with model keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-runner
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: agent-runner}
  template:
    metadata:
      labels: {app.kubernetes.io/component: agent-runner}
    spec:
      serviceAccountName: agent-runner
      containers:
        - name: machinist
          args: [serve, agent-runner, --listen, "0.0.0.0:7331"]
          envFrom:
            - secretRef: {name: github-clone, optional: true}
            - secretRef: {name: model-keys, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 4Gi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - name: settings
          configMap: {name: agent-runner}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: nats-passwords
                  items: [{key: AGENT_RUNNER_PASSWORD, path: nats.password}]
              - secret: {name: gateway, optional: true}
              - secret: {name: commit-signing, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent-runner
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: agent-runner}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent-runner
