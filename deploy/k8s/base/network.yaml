# Whatever no other policy allows is refused, except looking up names.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
  namespace: machinist
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-nats
  namespace: machinist
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: machinist}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: nats}
      ports: [{port: 4222}]
---
# A policy cannot name hosts, so this goes by port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-github
  namespace: machinist
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [intake, publisher]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
---
# GitHub, the Kubernetes API, models, and the hosts that the gateway lets a sandbox reach.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-workers
  namespace: machinist
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [agent-runner, gate]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 80}, {port: 443}, {port: 6443}]
