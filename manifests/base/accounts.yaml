# Stages need nothing from the API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resladder-stage
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resladder-driver
---
# The driver starts a Job a stage, removes one that cannot succeed, and reads why from its pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resladder-driver
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resladder-driver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resladder-driver
subjects:
  - kind: ServiceAccount
    name: resladder-driver
