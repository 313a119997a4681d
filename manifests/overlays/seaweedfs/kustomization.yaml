# A SeaweedFS for trials, with the bucket "resladder". Its data goes when its pod does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - ../../base
  - seaweedfs.yaml
