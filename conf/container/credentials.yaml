# The credentials of compose.yaml, and where each may be sent.
version: 1
credentials:
  - name: github
    hosts: [api.github.com]
    secret: {env: GITHUB_TOKEN}
