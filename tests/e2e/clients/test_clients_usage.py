"""The audit log's tokens are those that each provider's own SDK reports for the same reply."""

import json

import pytest

from harness import SOURCE
from harness.agents import stated_usage

pytestmark = pytest.mark.clients
MODULES = SOURCE / "build/sdks/node_modules"

# Each line of output has the model, and the input, output, cached and written tokens.
SCRIPT = """
const [modules, url] = process.argv.slice(1);
const say = (model, ...counts) => console.log(JSON.stringify([model, ...counts.map(n => n ?? 0)]));
const asked = {model: 'a', messages: [{role: 'user', content: 'hi'}], max_tokens: 99};
(async () => {
    const {messages} = new (require(`${modules}/@anthropic-ai/sdk`).Anthropic)(
        {apiKey: 'stand-in', baseURL: url});
    for (const {model, usage} of [await messages.create(asked),
                                  await messages.stream(asked).finalMessage()])
        say(model, usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens);

    const {chat, responses, embeddings} = new (require(`${modules}/openai`).OpenAI)(
        {apiKey: 'stand-in', baseURL: `${url}/v1`});
    const counted = {...asked, stream_options: {include_usage: true}};
    const input = {model: 'a', input: 'hi'};
    for (const {model, usage} of [await chat.completions.create(asked),
                                  await chat.completions.stream(counted).finalChatCompletion(),
                                  await embeddings.create(input)])
        say(model, usage.prompt_tokens, usage.completion_tokens,
            usage.prompt_tokens_details?.cached_tokens, 0);
    for (const {model, usage} of [await responses.create(input),
                                  await responses.stream(input).finalResponse()])
        say(model, usage.input_tokens, usage.output_tokens,
            usage.input_tokens_details.cached_tokens, 0);

    const {models} = new (require(`${modules}/@google/genai/dist/node/index.cjs`).GoogleGenAI)(
        {apiKey: 'stand-in', httpOptions: {baseUrl: url}});
    const contents = {model: 'a', contents: 'hi'};
    const replies = [await models.generateContent(contents)];
    for await (const part of await models.generateContentStream(contents))
        replies[1] = part;
    for (const {modelVersion, usageMetadata: usage} of replies)
        say(modelVersion, usage.promptTokenCount,
            usage.candidatesTokenCount + usage.thoughtsTokenCount,
            usage.cachedContentTokenCount, 0);
})();
"""


def test_the_log_agrees_with_the_sdks(proxy, api, conda_forge):
    api.handler = stated_usage.answer
    proxy.put("model", api, header="x-goog-api-key")
    session = proxy.serve([{"use": name, "host": api.dest, "credential": "model"}
                           for name in ("anthropic", "openai", "gemini")])

    done = session.run(conda_forge / "node", "-e", SCRIPT, MODULES, api.url(""), timeout=120)

    reported = [json.loads(line) for line in done.stdout.splitlines()]
    logged = [line["usage"] for line in proxy.wait_audit(count=9)]
    kinds = "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"
    assert sorted(reported) == sorted(
        [usage["model"], *(usage.get(kind, 0) for kind in kinds)] for usage in logged)
    assert not any("estimated" in usage for usage in logged)


# Each line of output has a stream's chunks, or an error's status, class and text.
BUDGETED_SCRIPT = """
const [modules, url] = process.argv.slice(1);
const say = (...values) => console.log(JSON.stringify(values));
const report = error => say(error.status, error.constructor.name, error.message);
const asked = {model: 'a', messages: [{role: 'user', content: 'hi'}], max_tokens: 99};
(async () => {
    const {chat} = new (require(`${modules}/openai`).OpenAI)(
        {apiKey: 'stand-in', baseURL: `${url}/v1`});
    const chunks = [];
    for await (const chunk of await chat.completions.create({...asked, stream: true}))
        chunks.push(chunk);
    say(...chunks);
    await chat.completions.create(asked).catch(report);
    const {messages} = new (require(`${modules}/@anthropic-ai/sdk`).Anthropic)(
        {apiKey: 'stand-in', baseURL: url});
    await messages.create(asked).catch(report);
})();
"""


def test_the_sdks_get_their_own_stream_and_report_a_spent_budget_at_once(proxy, api, conda_forge):
    api.handler = stated_usage.answer
    proxy.put("model", api)
    proxy.start(profiles={"default": {"budget": {"tokens": 100}, "rules": [
        {"use": name, "host": api.dest, "credential": "model"}
        for name in ("anthropic", "openai")]}})

    done = proxy.session().run(conda_forge / "node", "-e", BUDGETED_SCRIPT, MODULES, api.url(""),
                               timeout=120)

    chunks, *errors = map(json.loads, done.stdout.splitlines())
    assert chunks == stated_usage.CHAT_EVENTS[:1]
    sent, = api.requests
    assert json.loads(sent.body)["stream_options"] == {"include_usage": True}
    assert len(errors) == 2
    for status, kind, text in errors:
        assert (status, kind) == (429, "RateLimitError")
        assert "budget_exceeded" in text or "100 tokens, of which 123 are used" in text
    proxy.stop()
    counted, *refused = proxy.audit("request")
    assert counted["usage"]["total_tokens"] == 123 and "estimated" not in counted["usage"]
    assert [line["reason"] for line in refused] == ["budget_exceeded"] * 2
