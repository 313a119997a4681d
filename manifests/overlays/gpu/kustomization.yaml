# Caps the GPUs that runs hold at once. Further training Jobs wait their turn.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - ../../base
  - quota.yaml
