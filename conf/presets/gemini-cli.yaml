# Google's Gemini CLI.
agent:
  command: gemini
  title: Gemini CLI
  credentials: [gemini]
  logins: [gemini]
  shows: [.gemini/GEMINI.md, .gemini/settings.json, .gemini/agents, .gemini/commands,
    .gemini/policies, .gemini/skills, .agents/skills]
params: {fetching: false, credential: gemini}
files:
  # Gemini CLI ignores system-wide settings that root does not own, and a sandbox has no root. With
  # no type of login selected, it takes the one that the credential's variables name. Its fetch tool
  # asks Google to fetch, unless it is direct.
  .gemini/settings.json: '{"privacy": {"usageStatisticsEnabled": false},
    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
    "security": {"auth": {"selectedType": ""}, "folderTrust": {"enabled": false},
    "toolSandboxing": false}, "tools": {"sandbox": false}, "experimental": {"directWebFetch": true}}'
rules:
  - {use: gemini, fetching: <fetching>, credential: <credential>}
  # A subscription's API takes the public one's request as a member, so these are gemini's tests.
  - name: code-assist
    host: cloudcode-pa.googleapis.com
    methods: [POST]
    paths: [/v1internal:generateContent, /v1internal:streamGenerateContent, /v1internal:countTokens]
    credential: <credential>
    secrets: redact
    patterns: log
    usage: gemini
    forbid unless fetching:
      json:
        "request.tools[*].urlContext": {present: true}
        "request.tools[*].googleSearch": {present: true}
        "request.tools[*].googleSearchRetrieval": {present: true}
        "request.tools[*].googleMaps": {present: true}
        "request.tools[*].mcpServers": {present: true}
        "request.tools[*].enterpriseWebSearch": {present: true}
        "request.tools[*].exaAiSearch": {present: true}
        "request.tools[*].parallelAiSearch": {present: true}
        "request.tools[*].retrieval": {present: true}
        "request.contents[*].parts[*].fileData": {present: true}
        "request.contents[*].parts[*].functionResponse.parts[*].fileData": {present: true}
        "request.systemInstruction.parts[*].fileData": {present: true}
        "request.systemInstruction.parts[*].functionResponse.parts[*].fileData": {present: true}
        "request.content.parts[*].fileData": {present: true}
        "request.requests[*].content.parts[*].fileData": {present: true}
        request.generateContentRequest: {present: true}
        request.cachedContent: {present: true}
  # The account's plan, quota and administrator's settings.
  - name: account
    host: cloudcode-pa.googleapis.com
    methods: [POST]
    paths: [/v1internal:loadCodeAssist, /v1internal:retrieveUserQuota, /v1internal:listExperiments,
      /v1internal:fetchAdminControls]
    credential: <credential>
    send: {body: 4KiB, query: []}
  # Gemini CLI asks for the account's address at each start, and only shows it.
  - {name: userinfo, host: www.googleapis.com, paths: [/oauth2/v2/userinfo],
     action: deny, quiet: true}
  # A login from inside would leave real tokens in the sandbox.
  - {name: login, host: oauth2.googleapis.com, paths: [/token], action: deny}
  - name: metrics
    host: cloudcode-pa.googleapis.com
    paths: [/v1internal:recordCodeAssistMetrics]
    action: deny
    quiet: true
  - {name: telemetry, host: play.googleapis.com, paths: [/log], action: deny, quiet: true}
