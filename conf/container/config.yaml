# The policy of compose.yaml. Reference: man 5 vaultproxy.yaml
listen: 0.0.0.0:8080
advertise: vaultproxy:8080
audit: {output: stdout}

profiles:
  agent:
    ttl: 8h
    rules:
      - name: github
        host: api.github.com
        methods: [GET, HEAD]
        credential: github
