# Three replicas on PostgreSQL. docs/deploy/kubernetes.md shows how to make the Secrets.
mode: gateway
image: {repository: registry.example.com/vaultproxy}
credentialsSecret: agent-credentials
# It holds database-ca.pem.
filesConfigMap: gateway-files
workers: 2
resources:
  requests: {cpu: "1", memory: 256Mi}
  limits: {memory: 3Gi}

policy: |
  profiles:
    agent:
      ttl: 8h
      rules:
        - name: github
          host: api.github.com
          methods: [GET, HEAD]
          credential: github

gateway:
  keySecret: gateway-key
  store:
    url: "postgresql://vaultproxy@db.example.com/vaultproxy?sslmode=verify-full&\
      sslrootcert=/etc/vaultproxy/files/database-ca.pem"
    passwordSecret: gateway-database
  control: {tlsSecret: gateway-control}
  networkPolicy:
    sandboxNamespaces: [sandboxes]
    orchestrators:
      - podSelector:
          matchLabels: {app: orchestrator}
    monitors:
      - namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: monitoring}
