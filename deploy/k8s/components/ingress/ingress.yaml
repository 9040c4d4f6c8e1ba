# Webhooks, the API and the console, through the default ingress class. Patch in your host name.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: machinist
  namespace: machinist
spec:
  tls:
    - hosts: [machinist.example.org]
      secretName: machinist-tls
  rules:
    - host: machinist.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: intake
                port: {name: http}
---
# Intake checks a token or a signature itself. Add `from` to admit only your ingress controller.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-intake
  namespace: machinist
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: machinist, app.kubernetes.io/component: intake}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7331}]
