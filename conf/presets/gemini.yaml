# Generating and embedding. A prompt often quotes a token, which is masked so that the turn goes on.
params: {fetching: false, credential: gemini, host: generativelanguage.googleapis.com}
put: {host: [generativelanguage.googleapis.com], header: x-goog-api-key, env: GEMINI_API_KEY}
rules:
  - name: generate
    host: <host>
    methods: [POST]
    paths:
      - /v1*/models/*:generateContent
      - /v1*/models/*:streamGenerateContent
      - /v1*/models/*:countTokens
      - /v1*/models/*:embedContent
      - /v1*/models/*:batchEmbedContents
    credential: <credential>
    secrets: redact
    patterns: log
    usage: gemini
    # A URL that the provider fetches carries data past every rule. The API also takes these names
    # in snake case, which is refused as ambiguous.
    forbid unless fetching:
      json:
        "tools[*].urlContext": {present: true}
        "tools[*].googleSearch": {present: true}
        "tools[*].googleSearchRetrieval": {present: true}
        "tools[*].googleMaps": {present: true}
        "tools[*].mcpServers": {present: true}
        "tools[*].enterpriseWebSearch": {present: true}
        "tools[*].exaAiSearch": {present: true}
        "tools[*].parallelAiSearch": {present: true}
        "tools[*].retrieval": {present: true}
        "contents[*].parts[*].fileData": {present: true}
        "contents[*].parts[*].functionResponse.parts[*].fileData": {present: true}
        "systemInstruction.parts[*].fileData": {present: true}
        "systemInstruction.parts[*].functionResponse.parts[*].fileData": {present: true}
        "content.parts[*].fileData": {present: true}
        "requests[*].content.parts[*].fileData": {present: true}
        # Each of these wraps a request that the tests above would not see.
        generateContentRequest: {present: true}
        cachedContent: {present: true}
  - name: models
    host: <host>
    methods: [GET]
    paths: [/v1*/models, /v1*/models/*]
    credential: <credential>
    send: {body: none, max_url: 512}
