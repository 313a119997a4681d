# The namespace and its accounts. You add the Secret resladder-s3: see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - namespace.yaml
  - accounts.yaml
