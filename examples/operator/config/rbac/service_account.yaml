apiVersion: v1
kind: Namespace
metadata:
  name: workerpool-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: workerpool-operator
  namespace: workerpool-system
