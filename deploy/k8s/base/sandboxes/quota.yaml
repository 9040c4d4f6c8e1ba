# Room for 32 steps at the default requests. A step that finds it full waits and tries again.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandboxes
  namespace: machinist-sandboxes
spec:
  hard:
    pods: "32"
    requests.cpu: "16"
    requests.memory: 40Gi
    persistentvolumeclaims: "0"
    services: "0"
---
apiVersion: v1
kind: LimitRange
metadata:
  name: sandboxes
  namespace: machinist-sandboxes
spec:
  limits:
    - type: Container
      max: {cpu: "16", memory: 32Gi}
      default: {cpu: "1", memory: 1Gi}
      defaultRequest: {cpu: 100m, memory: 128Mi}
