"""The kfp engine: a Kubeflow pipeline. Pods import `task`, which must not need the SDK."""
