# The account that Argo's pods run as. Argo Workflows itself is installed separately.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - ../../base
  - account.yaml
  - no-log-archive.yaml
