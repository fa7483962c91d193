# The credentials of job.yaml, and where each may be sent. Only the sidecar mounts this.
apiVersion: v1
kind: Secret
metadata:
  name: agent-credentials
stringData:
  credentials.yaml: |
    version: 1
    credentials:
      - name: github
        hosts: [api.github.com]
        secret: {file: github-token}
  github-token: replace-with-your-token
