# Call a model, with an API key or with an AWS credential. The region is named, since
# bedrock-runtime.*.amazonaws.com would also match somebody's bucket at S3.
params: {region: us-east-1, fetching: false, credential: bedrock}
put:
  host: [bedrock-runtime.us-east-1.amazonaws.com, bedrock.us-east-1.amazonaws.com]
  env: AWS_BEARER_TOKEN_BEDROCK
# With only an API key, the SDKs would first look for a role at the metadata service.
env: {AWS_EC2_METADATA_DISABLED: "true"}
rules:
  # The body is in the model maker's dialect. A model's ARN has an encoded slash.
  - name: invoke
    extends: anthropic/messages
    host: bedrock-runtime.<region>.amazonaws.com
    paths: [/model/**/invoke, /model/**/invoke-with-response-stream, /model/**/count-tokens]
    usage: bedrock
    forbid unless fetching:
      json:
        "messages[*].content[*].image.source.s3Location": {present: true}
        "messages[*].content[*].document.source.s3Location": {present: true}
        "messages[*].content[*].video.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].image.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].document.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].video.source.s3Location": {present: true}
        "messages[*].content[*].audio.source.s3Location": {present: true}
        "toolConfig.tools[*].systemTool": {present: true}
        "messages[*].content[*].image_url.url": {glob: ["http*", "*://*"]}
        singleEmbeddingParams.text.source.s3Location: {present: true}
        singleEmbeddingParams.image.source.s3Location: {present: true}
        singleEmbeddingParams.audio.source.s3Location: {present: true}
        singleEmbeddingParams.video.source.s3Location: {present: true}
        mediaSource.s3Location: {present: true}
        image.mediaSource.s3Location: {present: true}
        text_image.mediaSource.s3Location: {present: true}
  - name: converse
    host: bedrock-runtime.<region>.amazonaws.com
    methods: [POST]
    paths: [/model/**/converse, /model/**/converse-stream]
    credential: <credential>
    secrets: redact
    patterns: log
    usage: bedrock
    # A bucket's owner sees which key was asked for, and a system tool searches the web.
    forbid unless fetching:
      json:
        "messages[*].content[*].image.source.s3Location": {present: true}
        "messages[*].content[*].document.source.s3Location": {present: true}
        "messages[*].content[*].video.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].image.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].document.source.s3Location": {present: true}
        "messages[*].content[*].toolResult.content[*].video.source.s3Location": {present: true}
        "messages[*].content[*].audio.source.s3Location": {present: true}
        "toolConfig.tools[*].systemTool": {present: true}
        "additionalModelRequestFields.mcp_servers": {present: true}
        "additionalModelRequestFields.tools[*].type": {other_than: [custom]}
  - name: models
    host: bedrock.<region>.amazonaws.com
    methods: [GET]
    paths: [/foundation-models, /inference-profiles]
    credential: <credential>
    send: {body: none, max_url: 2KiB}
