# The Messages API. A prompt often quotes a token, which is masked so that the turn goes on.
params:
  fetching: false
  credential: anthropic
  host: api.anthropic.com
  # Those that the client runs, or that only search the request's own tools.
  tools: [custom, bash_20241022, bash_20250124, text_editor_20241022, text_editor_20250124,
    text_editor_20250429, text_editor_20250728, computer_20241022, computer_20250124,
    computer_20251124, computer_toolset_20260801, memory_20250818, tool_search_tool_bm25,
    tool_search_tool_bm25_20251119, tool_search_tool_regex, tool_search_tool_regex_20251119,
    wait_20261101]
put: {host: [api.anthropic.com], header: x-api-key, env: ANTHROPIC_API_KEY}
env: {CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"}
files:
  # Claude Code's first-run dialogue calls hosts that are not allowed here. It also asks whether to
  # use a key, which it knows by the last 20 characters.
  .claude.json: '{"hasCompletedOnboarding": true,
    "customApiKeyResponses": {"approved": ["y-stand-in-anthropic"], "rejected": []}}'
rules:
  - name: messages
    host: <host>
    methods: [POST]
    paths: [/v1/messages, /v1/messages/count_tokens]
    credential: <credential>
    secrets: redact
    patterns: log
    usage: anthropic
    # A URL that the provider fetches carries data past every rule.
    forbid unless fetching:
      json:
        # A tool whose type is null is a custom one.
        "tools[*].type": {other_than: [<tools>, "null"]}
        "messages[*].content[*].tool.definition.type": {other_than: [<tools>, "null"]}
        "messages[*].content[*].tool_changes[*].tool.definition.type": {other_than: [<tools>, "null"]}
        mcp_servers: {present: true}
        "messages[*].content[*].source.url": {present: true}
        "messages[*].content[*].source.content[*].source.url": {present: true}
        "messages[*].content[*].content[*].source.url": {present: true}
        "messages[*].content[*].content[*].source.content[*].source.url": {present: true}
        "messages[*].content[*].content[*].content[*].source.url": {present: true}
  - name: models
    host: <host>
    methods: [GET]
    paths: [/v1/models, /v1/models/*]
    credential: <credential>
    send: {body: none, max_url: 512}
