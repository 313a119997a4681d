# A MinIO for trials, with the bucket "resladder". Its data goes when its pod does.
# Its image may be gone from Docker Hub: name your own copy, or use ../seaweedfs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: resladder
resources:
  - ../../base
  - minio.yaml
