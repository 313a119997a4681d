apiVersion: v1
kind: ServiceAccount
metadata:
  name: resladder-argo
---
# What Argo's executor needs to report a task's outputs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resladder-argo
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resladder-argo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resladder-argo
subjects:
  - kind: ServiceAccount
    name: resladder-argo
