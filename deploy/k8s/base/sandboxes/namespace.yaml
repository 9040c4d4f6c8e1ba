# Whoever may create pods here can read its Secrets, so it holds none but those for pulling images.
apiVersion: v1
kind: Namespace
metadata:
  name: machinist-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
