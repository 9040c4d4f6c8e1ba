# Fixed addresses for hostAliases, in place of the names that the headless Service gives.
apiVersion: v1
kind: Service
metadata: {name: nats-0, namespace: machinist}
spec:
  clusterIP: 10.96.0.10
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nats-0}
  ports: [{port: 6222}]
---
apiVersion: v1
kind: Service
metadata: {name: nats-1, namespace: machinist}
spec:
  clusterIP: 10.96.0.11
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nats-1}
  ports: [{port: 6222}]
---
apiVersion: v1
kind: Service
metadata: {name: nats-2, namespace: machinist}
spec:
  clusterIP: 10.96.0.12
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: nats-2}
  ports: [{port: 6222}]
