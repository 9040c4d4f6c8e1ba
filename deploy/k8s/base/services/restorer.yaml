# A place to run `machinist restore`, which needs the orchestrator's NATS user and no orchestrator.
# It has no pod until it is scaled up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: restorer
spec:
  replicas: 0
  selector:
    matchLabels: {app.kubernetes.io/component: restorer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: restorer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: machinist
          image: machinist
          command: [tini, --, sleep, infinity]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/machinist}
            - {name: config, mountPath: /var/lib/machinist/config.toml, subPath: config.toml, readOnly: true}
            - {name: settings, mountPath: /var/lib/machinist/worker.toml, subPath: worker.toml, readOnly: true}
            - {name: secrets, mountPath: /var/lib/machinist/secrets, readOnly: true}
      volumes:
        - name: home
          emptyDir: {}
        - name: config
          configMap: {name: config}
        - name: settings
          configMap: {name: orchestrator}
        - name: secrets
          secret:
            secretName: nats-passwords
            items: [{key: ORCHESTRATOR_PASSWORD, path: nats.password}]
