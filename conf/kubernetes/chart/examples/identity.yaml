# A Deployment that serves a port, and whose proxy exchanges the pod's identity for an access token.
# The Secret holds no secret, only this credentials.yaml:
#
#   version: 1
#   credentials:
#     - name: internal
#       kind: token-exchange
#       hosts: [api.example.com]
#       token_url: https://auth.example.com/token
#       token_file: /var/run/secrets/tokens/agent
image: {repository: registry.example.com/vaultproxy}
credentialsSecret: agent-credentials
serviceAccountName: agent
identityTokens:
  - {path: agent, audience: "https://auth.example.com"}

policy: |
  profiles:
    agent:
      rules:
        - {name: api, host: api.example.com, credential: internal}

sidecar: {transparent: false}

workload:
  kind: Deployment
  replicas: 2
  inboundPorts: [8000]
  container:
    image: registry.example.com/agent
    readinessProbe:
      httpGet: {path: /, port: 8000}
    volumeMounts:
      - {name: work, mountPath: /work}
  volumes:
    - {name: work, emptyDir: {}}
