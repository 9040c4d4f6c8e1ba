# Traces and metrics go to a collector in the cluster. Name yours here and in network.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: every-service}
      spec:
        template:
          spec:
            containers:
              - name: machinist
                env:
                  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.observability:4318"}
