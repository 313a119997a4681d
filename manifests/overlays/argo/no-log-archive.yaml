# A controller that archives logs needs its bucket's Secret in every namespace, and a Workflow's
# own `archiveLogs: false` does not overrule it. The namespace's default repository does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: artifact-repositories
  annotations:
    workflows.argoproj.io/default-artifact-repository: none
data:
  none: |
    archiveLogs: false
