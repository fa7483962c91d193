# Responses, chat and embeddings. A prompt often quotes a token, which is masked so that the turn
# goes on.
params: {fetching: false, credential: openai, host: api.openai.com, prefix: /v1/,
  include_usage: true}
put: {host: [api.openai.com], env: OPENAI_API_KEY}
files:
  .codex/auth.json: '{"OPENAI_API_KEY": "vaultproxy-stand-in"}'
  # Codex otherwise offers the model a hosted search in every request.
  .codex/config.toml unless fetching: web_search = "disabled"
rules:
  # A GET opens a WebSocket, each of whose messages is judged as a POST's body is.
  - name: responses
    host: <host>
    methods: [GET, POST]
    websocket: true
    paths: [<prefix>responses, <prefix>responses/compact, <prefix>responses/input_tokens]
    credential: <credential>
    secrets: redact
    patterns: log
    usage: openai
    # A URL that the provider fetches carries data past every rule.
    forbid unless fetching:
      json:
        "tools[*].type":
          other_than: [function, custom, namespace, tool_search, local_shell, shell, apply_patch]
        "tools[*].tools[*].type": {other_than: [function, custom]}
        "tools[*].environment.type": {other_than: [local]}
        "input[*].tools[*].type": {other_than: [function, custom, namespace, tool_search]}
        "input[*].tools[*].tools[*].type": {other_than: [function, custom]}
        # A stored prompt brings its own tools.
        prompt: {present: true}
        "input[*].content[*].file_url": {present: true}
        "input[*].output[*].file_url": {present: true}
        "input[*].content[*].image_url": {glob: ["http*", "*://*"]}
        "input[*].output[*].image_url": {glob: ["http*", "*://*"]}
  - name: chat
    host: <host>
    methods: [POST]
    paths: [<prefix>chat/completions, <prefix>embeddings]
    credential: <credential>
    secrets: redact
    patterns: log
    usage: openai
    include_usage: <include_usage>
    forbid unless fetching:
      json:
        "tools[*].type": {other_than: [function, custom]}
        web_search_options: {present: true}
        model: {glob: "*search*"}
        "messages[*].content[*].image_url.url": {glob: ["http*", "*://*"]}
  - name: models
    host: <host>
    methods: [GET]
    paths: [<prefix>models, <prefix>models/*]
    credential: <credential>
    send: {body: none, max_url: 512}
