apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: workerpool-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: workerpool-operator
subjects:
- kind: ServiceAccount
  name: workerpool-operator
  namespace: workerpool-system
