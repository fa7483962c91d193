# GitHub's Copilot CLI.
agent:
  command: copilot
  title: Copilot CLI
  credentials: [copilot]
  logins: [copilot]
  shows: [.copilot/copilot-instructions.md, .copilot/settings.json, .copilot/agents,
    .copilot/instructions, .copilot/skills, .agents/skills]
params:
  fetching: false
  credential: copilot
  host: [api.githubcopilot.com, api.individual.githubcopilot.com, api.business.githubcopilot.com,
    api.enterprise.githubcopilot.com]
put:
  host: [api.github.com, api.githubcopilot.com, api.individual.githubcopilot.com,
    api.business.githubcopilot.com, api.enterprise.githubcopilot.com]
  env: COPILOT_GITHUB_TOKEN
env: {COPILOT_AUTO_UPDATE: "false"}
files:
  .copilot/settings.json: '{"disabledMcpServers": ["github-mcp-server"], "memory": false,
    "customAgents": {"defaultLocalOnly": true}}'
rules:
  # Not /copilot_internal/v2/token, which answers with a token.
  - name: account
    host: api.github.com
    methods: [GET]
    paths: [/copilot_internal/user, /copilot_internal/managed_settings,
      /copilot_internal/content_exclusion, /copilot_internal/team_customizations]
    credential: <credential>
    send: {body: none, max_url: 2KiB}
  # GitHub's MCP server would read every repository that the token can, whatever `repos` says.
  - {name: mcp, host: <host>, paths: [/mcp, /mcp/**], action: deny, quiet: true}
  # Choosing a model automatically answers with a token. The rest is kept at GitHub, for
  # repositories that `repos` does not name too.
  - name: hosted
    host: <host>
    paths: [/auto, /models/session, /models/session/**, /agents/**]
    action: deny
    quiet: true
  # Copilot serves each model in its maker's dialect.
  - {use: openai, host: <host>, prefix: /, fetching: <fetching>, credential: <credential>,
    include_usage: false}
  - {use: anthropic, host: <host>, fetching: <fetching>, credential: <credential>}
  - name: extras
    host: api.github.com
    paths: [/repos/github/copilot-cli/releases, /repos/*/*/copilot_internal/**]
    action: deny
    quiet: true
  - name: telemetry
    host: [telemetry.individual.githubcopilot.com, telemetry.business.githubcopilot.com,
      telemetry.enterprise.githubcopilot.com]
    action: deny
    quiet: true
