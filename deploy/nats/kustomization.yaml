# Hands accounts.conf to deploy/k8s, since Kustomize reads no file outside a kustomization's folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: nats-accounts
    files: [accounts.conf]
