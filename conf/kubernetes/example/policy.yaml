# What the Job may reach.
profiles:
  agent:
    budget: {requests: 50000, upload: 200MiB}
    rules:
      - name: whoami
        host: api.github.com
        methods: [GET]
        paths: [/user]
        credential: github
        accepts: [private]
      - name: read-repository
        host: api.github.com
        methods: [GET, HEAD]
        paths: [/repos/acme/app, /repos/acme/app/**]
        credential: github
        labels: [private]
        accepts: [private]
      - name: open-pull-requests
        host: api.github.com
        methods: [POST]
        paths: [/repos/acme/app/pulls]
        credential: github
        accepts: [private]
        budget: {requests: 2}
      # Open until the pod first reads the repository.
      - name: packages
        host: http://deb.debian.org
        methods: [GET, HEAD]
