---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: pools.backoff.example.test
spec:
  group: backoff.example.test
  names:
    kind: Pool
    listKind: PoolList
    plural: pools
    singular: pool
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              replicas:
                format: int32
                type: integer
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - replicas
            - template
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              pods:
                properties:
                  failed:
                    format: int32
                    type: integer
                  failing:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                  ready:
                    format: int32
                    type: integer
                  reasons:
                    items:
                      properties:
                        count:
                          format: int32
                          type: integer
                        reason:
                          type: string
                        state:
                          type: string
                      required:
                      - count
                      - reason
                      - state
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  state:
                    properties:
                      active:
                        format: int32
                        type: integer
                      awaited:
                        format: date-time
                        type: string
                      cohorts:
                        items:
                          format: date-time
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      created:
                        format: date-time
                        type: string
                      credit:
                        format: int32
                        type: integer
                      lapses:
                        format: int32
                        type: integer
                      ledger:
                        type: string
                      lifetimeSeconds:
                        format: int32
                        type: integer
                      message:
                        type: string
                      next:
                        format: int64
                        type: integer
                      overflow:
                        format: date-time
                        type: string
                      owed:
                        format: int32
                        type: integer
                      probe:
                        format: int32
                        type: integer
                      reason:
                        type: string
                      refused:
                        format: date-time
                        type: string
                      rested:
                        format: date-time
                        type: string
                      revision:
                        type: string
                      sending:
                        format: int32
                        type: integer
                      short:
                        type: boolean
                      since:
                        format: date-time
                        type: string
                      strikes:
                        format: int32
                        type: integer
                      time:
                        format: date-time
                        type: string
                      version:
                        format: int32
                        type: integer
                    type: object
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
