# What the five Deployments share. Each brings its own `settings` and `secrets` volumes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [app.kubernetes.io/component]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: machinist}
      containers:
        - name: machinist
          image: machinist
          ports:
            - {name: http, containerPort: 7331}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: home, mountPath: /var/lib/machinist}
            - {name: config, mountPath: /var/lib/machinist/config.toml, subPath: config.toml, readOnly: true}
            - {name: settings, mountPath: /var/lib/machinist/worker.toml, subPath: worker.toml, readOnly: true}
            - {name: secrets, mountPath: /var/lib/machinist/secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home  # mirrors of repositories, and nothing that cannot be fetched again
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: config}
