# A Deployment's pod with one container.
apiVersion: v1
kind: Pod
metadata:
  name: wwwwww-hhhhhhhhhh-rrrrr
  generateName: wwwwww-hhhhhhhhhh-
  labels:
    app.kubernetes.io/name: wwwwww
    app.kubernetes.io/instance: wwwwww-production
    app.kubernetes.io/managed-by: Helm
    pod-template-hash: hhhhhhhhhh
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9090"
    checksum/config: dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: wwwwww-hhhhhhhhhh, uid: 0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a, controller: true, blockOwnerDeletion: true}
spec:
  nodeName: node-nnnn.zone-a.compute.internal
  serviceAccountName: wwwwww
  containers:
  - name: app
    image: registry.example/shop/wwwwww:hhhhhhhhhh
    args: [--config=/etc/wwwwww/config.yaml, --log-format=json]
    ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
    env:
    - {name: SERVICE_NAME, value: wwwwww}
    - {name: LOG_LEVEL, value: info}
    - {name: DATABASE_HOST, value: wwwwww-db.databases.svc.cluster.local}
    - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: wwwwww-db, key: password}}}
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    readinessProbe: {httpGet: {path: /readyz, port: http}}
    livenessProbe: {httpGet: {path: /healthz, port: http}}
    securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
    volumeMounts:
    - {name: config, mountPath: /etc/wwwwww}
  volumes:
  - {name: config, configMap: {name: wwwwww-config}}
status:
  phase: Running
  startTime: "2026-01-01T00:00:00Z"
  hostIP: 10.100.188.188
  hostIPs: [{ip: 10.100.188.188}]
  podIP: 10.199.199.199
  podIPs: [{ip: 10.199.199.199}]
  conditions:
  - {type: PodReadyToStartContainers, status: "True", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: Initialized, status: "True", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: Ready, status: "True", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: ContainersReady, status: "True", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: PodScheduled, status: "True", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  containerStatuses:
  - name: app
    image: registry.example/shop/wwwwww:hhhhhhhhhh
    imageID: registry.example/shop/wwwwww@sha256:dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd
    containerID: containerd://0
    ready: true
    started: true
    state: {running: {}}
    allocatedResources: {cpu: 250m, memory: 256Mi}
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
    user: {linux: {uid: 1000, gid: 1000, supplementalGroups: [1000]}}
    volumeMounts:
    - {name: config, mountPath: /etc/wwwwww}
    - {name: kube-api-access-ttttt, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true, recursiveReadOnly: Disabled}
