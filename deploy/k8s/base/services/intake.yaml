# Reads GitHub, and serves webhooks, the API and the console.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: intake
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: intake}
  template:
    metadata:
      labels: {app.kubernetes.io/component: intake}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: machinist
          args: [serve, intake, --listen, "0.0.0.0:7331"]
          envFrom:
            - secretRef: {name: github-read, optional: true}
          env:
            - name: MACHINIST_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: webhook, key: secret}
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # until the Service has stopped sending requests here
          resources:
            requests: {cpu: 100m, memory: 256Mi, ephemeral-storage: 2Gi}
            limits: {cpu: "1", memory: 1Gi}
      volumes:
        - name: settings
          configMap: {name: intake}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: nats-passwords
                  items: [{key: INTAKE_PASSWORD, path: nats.password}]
              - secret: {name: api-tokens}
              - secret: {name: github-app, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: intake
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: intake}
---
apiVersion: v1
kind: Service
metadata:
  name: intake
spec:
  selector: {app.kubernetes.io/component: intake}
  ports:
    - {name: http, port: 7331, targetPort: http}
