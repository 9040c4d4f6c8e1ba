# Writes and seals the log. It has no GitHub or model key, and reaches only NATS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: orchestrator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: orchestrator}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: machinist
          args: [serve, orchestrator, --listen, "0.0.0.0:7331"]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
      volumes:
        - name: settings
          configMap: {name: orchestrator}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: nats-passwords
                  items: [{key: ORCHESTRATOR_PASSWORD, path: nats.password}]
              - secret: {name: seal-key}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orchestrator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: orchestrator}
