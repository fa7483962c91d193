# A stock Job and one label. docs/deploy/kubernetes.md shows how the label gets it a proxy.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {vaultproxy/profile: agent}
    spec:
      restartPolicy: Never
      containers:
        - name: workload
          image: docker.io/curlimages/curl
          command: [curl, --fail-with-body, --no-progress-meter, "https://api.github.com/user"]
          env:
            # For a tool that will not start without a token. The value is worth nothing.
            - {name: GH_TOKEN, value: vaultproxy-stand-in-github}
