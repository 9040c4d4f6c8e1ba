# The only service that can write to GitHub. One replica works, and the others stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: publisher
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: publisher}
  template:
    metadata:
      labels: {app.kubernetes.io/component: publisher}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: machinist
          args: [serve, publisher, --listen, "0.0.0.0:7331"]
          envFrom:
            - secretRef: {name: github-write, optional: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 2Gi}
            limits: {cpu: "1", memory: 1Gi}
      volumes:
        - name: settings
          configMap: {name: publisher}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: nats-passwords
                  items: [{key: PUBLISHER_PASSWORD, path: nats.password}]
              - secret: {name: github-app, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: publisher
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: publisher}
