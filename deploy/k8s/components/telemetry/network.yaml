apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-collector
  namespace: machinist
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: machinist}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: observability}
      ports: [{port: 4317}, {port: 4318}]
