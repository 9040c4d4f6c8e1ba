# Runs tests in sandbox pods. It can clone, and no more.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gate
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: gate}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gate}
    spec:
      serviceAccountName: gate
      containers:
        - name: machinist
          args: [serve, gate, --listen, "0.0.0.0:7331"]
          envFrom:
            - secretRef: {name: github-clone, optional: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 4Gi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - name: settings
          configMap: {name: gate}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: nats-passwords
                  items: [{key: GATE_PASSWORD, path: nats.password}]
              - secret: {name: gateway, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: gate}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gate
