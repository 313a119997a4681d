# The nightly benchmark. `make nightly` rewrites cronjob.yaml; see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - ../../base
  - cronjob.yaml
