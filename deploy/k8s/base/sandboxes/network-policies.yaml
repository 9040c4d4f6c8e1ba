# A sandbox needs no network, not even DNS: its gateway comes to it through the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: machinist-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The rest is for the check at start, when a witness pod listens on two ports for a few seconds.
# A sandbox must reach 7001, which shows that the check works, and must not reach 7002.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-witness
  namespace: machinist-sandboxes
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: witness}
      ports:
        - port: 7001
---
# The witness admits both, so that only the sandbox's own egress rules can block 7002.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: witness
  namespace: machinist-sandboxes
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: witness}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: 7001
        - port: 7002
