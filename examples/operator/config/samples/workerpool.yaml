apiVersion: evenkeel.example/v1
kind: WorkerPool
metadata:
  name: greeters
spec:
  replicas: 3
  config:
    GREETING: hello
  template:
    spec:
      containers:
      - name: work
        image: busybox:1
        command: [sh, -c, 'echo "$GREETING"; sleep 20']
        envFrom:
        - configMapRef:
            name: greeters
