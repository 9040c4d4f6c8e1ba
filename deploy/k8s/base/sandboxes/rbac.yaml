apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: run-sandboxes
  namespace: machinist-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # A WebSocket starts as a `get`, and newer API servers ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/attach, pods/exec]
    verbs: [create, get]
  # Only for services that have an image: to start them, and to say why one ended.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: run-sandboxes
  namespace: machinist-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: run-sandboxes
subjects:
  - {kind: ServiceAccount, name: agent-runner, namespace: machinist}
  - {kind: ServiceAccount, name: gate, namespace: machinist}
