# Call a model in OpenAI's dialect or Anthropic's. Nothing of the keys or the account's settings.
params: {fetching: false, credential: openrouter, host: openrouter.ai}
put: {host: [openrouter.ai], env: OPENROUTER_API_KEY}
rules:
  # A plugin, a stored preset or a model's name can each turn on a search of the web.
  - name: chat
    extends: openai/chat
    paths: [/api/v1/chat/completions, /api/v1/embeddings]
    # Its streams state their usage unasked.
    include_usage: false
    forbid unless fetching:
      json:
        plugins: {present: true}
        preset: {present: true}
        model: {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "models[*]": {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "messages[*].content[*].file.file_data": {glob: ["http*", "*://*"]}
        "messages[*].content[*].video_url.url": {glob: ["http*", "*://*"]}
        "input[*].content[*].image_url.url": {glob: ["http*", "*://*"]}
  - name: responses
    extends: openai/responses
    paths: [/api/v1/responses]
    forbid unless fetching:
      json:
        plugins: {present: true}
        preset: {present: true}
        model: {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "models[*]": {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "input[*].content[*].file_data": {glob: ["http*", "*://*"]}
        "input[*].content[*].video_url": {glob: ["http*", "*://*"]}
  - name: messages
    extends: anthropic/messages
    paths: [/api/v1/messages]
    forbid unless fetching:
      json:
        plugins: {present: true}
        preset: {present: true}
        model: {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "models[*]": {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
        "fallbacks[*].model": {glob: ["*:online*", "*@preset*", "*search*", "perplexity/*"]}
  - {name: models, extends: openai/models, paths: [/api/v1/models, /api/v1/models/**]}
