# Model-written objects for the tests and benchmarks. A test gives each its namespace.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: shop-operator}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: web}
  template:
    metadata:
      labels: *labels
      annotations: {example.test/config-hash: 9f86d081884c7d659a2feaa0c55ad015}
    spec:
      serviceAccountName: web
      securityContext: {runAsNonRoot: true, fsGroup: 2000}
      containers:
      - name: app
        image: registry.test/shop/web:1.4.2
        args: [--listen=:8080, --config=/etc/web/web.yaml]
        ports:
        - {name: http, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
        env:
        - {name: LOG_LEVEL, value: info}
        - {name: DB_HOST, value: store.shop.svc.cluster.local}
        - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: store, key: password}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {cpu: 1000m, memory: 512Mi}
        readinessProbe: {httpGet: {path: /ready, port: http}, periodSeconds: 5}
        livenessProbe: {httpGet: {path: /healthz, port: http}, initialDelaySeconds: 10}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
        volumeMounts:
        - {name: config, mountPath: /etc/web/web.yaml, subPath: web.yaml}
        - {name: config, mountPath: /etc/web/log.yaml, subPath: log.yaml}
        - {name: tmp, mountPath: /tmp}
      - name: proxy
        image: registry.test/shop/proxy:2.0.1
        ports:
        - {name: https, containerPort: 8443}
        volumeMounts:
        - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
      - {name: config, configMap: {name: web}}
      - {name: tls, secret: {secretName: web-tls}}
      - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 3
  serviceName: store
  selector:
    matchLabels: {app: store}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata:
      labels: {app: store}
    spec:
      terminationGracePeriodSeconds: 120
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: store}}}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 10, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd, nvme]}]}}
          - {weight: 5, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
      tolerations:
      - {key: dedicated, value: store, effect: NoSchedule}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: store}}}
      hostAliases:
      - {ip: 192.0.2.1, hostnames: [a.example.test]}
      - {ip: 192.0.2.2, hostnames: [b.example.test]}
      initContainers:
      - {name: restore, image: registry.test/shop/restore, command: [sh, -c, "test -d /data/base || restore /data"], volumeMounts: [{name: data, mountPath: /data}]}
      - {name: backup, image: "registry.test/shop/backup:3", restartPolicy: Always, envFrom: [{secretRef: {name: bucket}}, {configMapRef: {name: backup}, prefix: B_}]}
      containers:
      - name: store
        image: registry.test/shop/store:16.2
        ports:
        - {name: sql, containerPort: 5432}
        - {name: gossip, containerPort: 7946}
        - {name: gossip-udp, containerPort: 7946, protocol: UDP}
        env:
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
        - {name: PATH, value: /opt/store/bin}
        - {name: EMPTY, value: ""}
        resources:
          limits: {cpu: 2, memory: 4096Mi}
        startupProbe: {tcpSocket: {port: sql}, failureThreshold: 60}
        livenessProbe: {grpc: {port: 7946}}
        readinessProbe: {exec: {command: [store, ping]}}
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        securityContext: {capabilities: {drop: [ALL]}, seccompProfile: {type: Localhost, localhostProfile: store.json}}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: log, mountPath: /log}
        - {name: identity, mountPath: /identity}
      volumes:
      - name: identity
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
          - secret: {name: store, items: [{key: password, path: password, mode: 256}]}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}}
  - {metadata: {name: log}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Gi}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: "registry.test/agent:1", ports: [{containerPort: 9100}]}]
      volumes: [{name: root, hostPath: {path: /}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: 0 3 * * *
  suspend: false
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}, {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
      template: {spec: {restartPolicy: Never, containers: [{name: report, image: "registry.test/report:1"}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: "registry.test/migrate:1"}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: duplicates}
spec:
  selector: {matchLabels: {app: duplicates}}
  template:
    metadata: {labels: {app: duplicates}}
    spec:
      hostAliases: [{ip: 192.0.2.1, hostnames: [a.example.test]}, {ip: 192.0.2.1, hostnames: [b.example.test]}]
      imagePullSecrets: [{}, {name: a}]
      containers:
      - name: app
        image: registry.test/app:1
        env: [{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: $(A)b}]
        ports: [{containerPort: 80, name: http}, {containerPort: 80, name: web}]
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  sessionAffinity: ClientIP
  selector: {app: dns}
  ports:
  - {name: tcp, port: 53}
  - {name: udp, port: 53, protocol: UDP}
  - {name: metrics, port: 80, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: store}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Secret
metadata: {name: store}
stringData: {user: sample, password: sample-password, empty: ""}
data: {key: AAEC}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1024Mi}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits: [{type: Container, max: {cpu: 4}}, {type: PersistentVolumeClaim, max: {storage: 1Ti}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 0.5Gi}}}
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
  - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 1000}}}
  behavior: {scaleDown: {stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 0, selector: {matchLabels: {app.kubernetes.io/name: web}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  tls: [{hosts: [shop.example.test], secretName: web-tls}]
  rules:
  - host: shop.example.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
      - {path: /, pathType: Exact, backend: {service: {name: home, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: store}
spec:
  podSelector: {matchLabels: {app: store}}
  ingress:
  - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: web}}}, {namespaceSelector: {}, podSelector: {matchLabels: {app: backup}}}]
    ports: [{port: sql}]
  egress:
  - ports: [{port: 53}, {port: 53, protocol: UDP}]
  - to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.0/28]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules:
- {apiGroups: [""], resources: [configmaps, secrets, services, serviceaccounts], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [shop-operator], verbs: [get, update]}
- {apiGroups: [example.test], resources: [fleets], verbs: [get, list, watch]}
- {apiGroups: [example.test], resources: [fleets/status, fleets/finalizers], verbs: [update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {kind: Role, name: operator}
subjects:
- {kind: ServiceAccount, name: operator, namespace: a}
- {kind: ServiceAccount, name: operator, namespace: b}
- {kind: Group, name: operators}
---
apiVersion: example.test/v1
kind: Fleet
metadata: {name: workers}
spec:
  paused: false
  pools:
  - name: small
    replicas: 0
    template:
      spec:
        containers: [{name: worker, image: "registry.test/worker:1", env: [{name: A, value: a}], resources: {limits: {cpu: 1}}}]
  routes:
  - {match: {prefix: /a}, to: [{pool: small, weight: 1}]}
  - {match: {prefix: /b}, to: [{pool: small, weight: 2}]}
