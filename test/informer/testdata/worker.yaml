# A Job's small pod.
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
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: wwwwww-hhhhhhhhhh, uid: 0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a, controller: true, blockOwnerDeletion: true}
spec:
  nodeName: node-nnnn.zone-a.compute.internal
  serviceAccountName: wwwwww
  restartPolicy: Never
  containers:
  - name: worker
    image: registry.example/batch/wwwwww:hhhhhhhhhh
    command: [/bin/worker, --queue=wwwwww]
    env:
    - {name: QUEUE_URL, value: "amqp://queue.messaging.svc:5672/wwwwww"}
    - {name: CONCURRENCY, value: "4"}
    resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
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
  - name: worker
    image: registry.example/batch/wwwwww:hhhhhhhhhh
    imageID: registry.example/batch/wwwwww@sha256:dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd
    containerID: containerd://0
    ready: true
    started: true
    state: {running: {}}
    allocatedResources: {cpu: "1", memory: 1Gi}
    resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
    user: {linux: {uid: 1000, gid: 1000, supplementalGroups: [1000]}}
    volumeMounts:
    - {name: kube-api-access-ttttt, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true, recursiveReadOnly: Disabled}
