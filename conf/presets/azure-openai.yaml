# Call the models of one resource. Every customer has a host below openai.azure.com, so it is named.
needs: {host: NAME.openai.azure.com}
params: {fetching: false, credential: azure-openai, include_usage: true}
put: {header: api-key, env: AZURE_OPENAI_API_KEY}
rules:
  - name: responses
    extends: openai/responses
    paths: [/openai/responses, /openai/v1/responses, /openai/v1/responses/compact]
  - name: chat
    extends: openai/chat
    paths: [/openai/v1/chat/completions, /openai/v1/embeddings,
      /openai/deployments/*/chat/completions, /openai/deployments/*/embeddings]
    # A data source is a server of the caller's choice, which Azure then queries.
    forbid unless fetching:
      json:
        data_sources: {present: true}
  - {name: models, extends: openai/models, paths: [/openai/models, /openai/v1/models]}
