"""A rule's `usage`: what a model's reply states is logged and charged, however it is asked for."""

import gzip
import json

from harness import JSON, http2
from harness.agents import stated_usage as replies
from harness.origin import respond
from harness.websocket import UPGRADE, agree, client_frame, read_frame

MESSAGE = {"model": "claude-x", "input_tokens": 25, "output_tokens": 70, "cached_tokens": 400,
           "cache_write_tokens": 30, "total_tokens": 525}
CHAT = {"model": "gpt-x", "input_tokens": 90, "output_tokens": 33, "cached_tokens": 64,
        "total_tokens": 123}
RESPONSE = {"model": "gpt-y", "input_tokens": 50, "output_tokens": 21, "cached_tokens": 16,
            "total_tokens": 71}
CONTENT = {"model": "gemini-x", "input_tokens": 12, "output_tokens": 107, "cached_tokens": 5,
           "total_tokens": 119}
STREAM = {"stream": True}


def presets(api, credential):
    return [{"use": name, "host": api.dest, "credential": credential}
            for name in ("anthropic", "openai", "gemini")]


def usages(proxy):
    """Yields the `usage` of each request's line in turn, and waits for it."""
    for count in range(1, 100):
        yield proxy.wait_audit(count=count)[count - 1].get("usage")


def converse(exchange):
    agree(exchange)
    while True:
        stalls = b"stall" in read_frame(exchange.connection)[1]
        for data in replies.RESPONSE_EVENTS[:1 if stalls else 2]:
            text = json.dumps(data).encode()
            exchange.send(b"\x81\x7e" + len(text).to_bytes(2, "big") + text)


def test_each_api_is_counted_and_no_way_of_asking_is_free(proxy, api):
    proxy.put("model", api)
    session = proxy.serve(presets(api, "model"))
    logged = usages(proxy)

    def call(path, asked, **headers):
        reply = session.request("POST", api.url(path), JSON | headers, json.dumps(asked))
        assert json.loads(api.requests[-1].body) == asked
        return reply, next(logged)

    api.handler = replies.answer
    for path, asked, expected in [
        ("/v1/messages", {}, MESSAGE), ("/v1/messages", STREAM, MESSAGE),
        ("/v1/messages/count_tokens", {}, None),
        ("/v1/chat/completions", {}, CHAT),
        ("/v1/chat/completions", STREAM | {"stream_options": {"include_usage": True}}, CHAT),
        ("/v1/responses", {}, RESPONSE), ("/v1/responses", STREAM, RESPONSE),
        ("/v1beta/models/a:generateContent", {}, CONTENT),
        ("/v1beta/models/a:streamGenerateContent", {}, CONTENT),
        ("/v1beta/models/a:streamGenerateContent?alt=sse", {}, CONTENT),
    ]:
        reply, usage = call(path, asked)
        assert (reply.status, usage) == (200, expected), path

    reply, usage = call("/v1/messages", {}, Range="bytes=0-9")
    assert (reply.json(), usage) == (replies.MESSAGE, MESSAGE)
    reply, usage = call("/v1/chat/completions", STREAM | {"user": "x" * 3000})
    assert reply.text == replies.event(replies.CHAT_EVENTS[0]) + "data: [DONE]\n\n"
    assert usage["estimated"] and usage["input_tokens"] > 1000 and usage["output_tokens"] > 20

    api.handler = respond(json.dumps(replies.RESPONSE_EVENTS[0]["response"]), headers=JSON)
    _, usage = call("/v1/responses", {"background": True, "max_output_tokens": 900})
    assert usage["estimated"] and usage["output_tokens"] == 900
    api.handler = respond(json.dumps(replies.MESSAGE), status=529, headers=JSON)
    assert call("/v1/messages", {})[1] is None

    # Each event arrives although the origin sends no more, and then the client leaves.
    sent = "".join(map(replies.event, replies.MESSAGE_EVENTS[:3])).encode()
    api.handler = lambda it: (it.start(headers=replies.EVENTS), it.chunk(sent), it.hold())
    client = http2.H2Client(session, api)
    for resets in True, False:
        reply = client.begin("POST", "/v1/messages", {"content-type": "application/json"}, False)
        client.send_data(reply.number, json.dumps(STREAM).encode())
        client.send_end(reply.number)
        client.until(lambda: reply.body == sent)
        if resets:
            client.h2.reset_stream(reply.number)
            client.flush()
        else:
            client.stream.close()
        usage = next(logged)
        assert usage["estimated"] and usage["cached_tokens"] == 400 and usage["output_tokens"] > 20

    api.handler = converse
    for last in "plain", "stall":
        with session.tunnel(api) as client:
            assert client.request("GET", "/v1/responses", UPGRADE).status == 101
            for text in "plain", last:
                client.send(client_frame(json.dumps({"type": "response.create", "input": text})))
                for _ in range(1 if text == "stall" else 2):
                    read_frame(client)
        usage = next(logged)
        if last == "plain":
            assert usage == {key: 2 * value for key, value in RESPONSE.items()} | {"model": "gpt-y"}
        else:
            assert usage["estimated"] and usage["total_tokens"] > RESPONSE["total_tokens"]


def test_coded_calls_use_up_a_budget_in_a_session_with_no_secret(proxy, api):
    session = proxy.serve([api.rule(usage="anthropic", budget={"tokens": 2000})])
    logged = usages(proxy)
    coded = JSON | {"Content-Encoding": "gzip"}

    api.handler = respond(gzip.compress(json.dumps(replies.MESSAGE).encode()), headers=coded)
    for offer in "gzip, compress", "identity":
        reply = session.request("POST", api.url("/"), {"Accept-Encoding": offer}, "{}")
        assert (reply.json(), next(logged)) == (replies.MESSAGE, MESSAGE)
        assert "compress" not in api.requests[-1].headers.get("Accept-Encoding")
    assert (session.get(api.url("/")).status, next(logged)) == (200, None)

    api.handler = respond("{}")
    session.request("POST", api.url("/"), coded, gzip.compress(b'{"input":"%s"}' % (b"a" * 2988)))
    assert next(logged)["input_tokens"] == 3000
    assert session.request("POST", api.url("/"), JSON, "{}").verdict == (429, "budget_exceeded")
    assert len(api.requests) == 4


def test_masking_hides_no_count(proxy, api):
    hidden = "input_tokens_details"
    proxy.put("model", api, hidden)
    session = proxy.serve([
        api.rule(usage="openai", credential="model", budget={"tokens": 90000}, **more)
        for more in ({"paths": ["/masked"], "mask": ["usage"]}, {"websocket": True})])
    logged = usages(proxy)
    whole = json.dumps(replies.RESPONSE_EVENTS[1]["response"]).encode()
    coded = JSON | {"Content-Encoding": "gzip"}

    for path in "/", "/masked":
        for api.handler in (respond(whole, headers=JSON),
                            respond(gzip.compress(whole), headers=coded)):
            reply = session.request("POST", api.url(path), JSON, "{}")
            assert (reply.status, next(logged)) == (200, RESPONSE)
            assert hidden not in reply.text and "gpt-y" in reply.text

    api.handler = converse
    with session.tunnel(api) as client:
        assert client.request("GET", "/", UPGRADE).status == 101
        client.send(client_frame(json.dumps({"type": "response.create"})))
        assert all(hidden.encode() not in read_frame(client)[1] for _ in range(2))
    assert next(logged) == RESPONSE

    # A checksum keeps the body in its coding, where the meter could not read it.
    api.handler = respond(gzip.compress(whole), headers=coded | {"Content-Digest": "a=:AA==:"})
    reply = session.request("POST", api.url("/"), JSON, "{}")
    assert reply.status == 502 and "Accept-Encoding" in reply.text and next(logged)["estimated"]


def test_every_preset_that_sends_prompts_counts_them(proxy):
    uses = [{"use": name} for name in (
        "anthropic", "openai", "gemini", "openrouter", "bedrock", "claude", "codex", "copilot",
        "gemini-cli", "opencode")]
    uses += [{"use": "azure-openai", "host": "a.test"}, {"use": "vertex", "project": "a"}]
    proxy.write_policy(profiles={use["use"]: {"rules": [use]} for use in uses})

    checked = json.loads(proxy.vaultproxy("check", "--expand", "--json").stdout)

    for use in uses:
        rules = checked["expanded"][use["use"]]["rules"]
        prompting = [rule for rule in rules if rule.get("secrets") == "redact"]
        assert prompting and [rule for rule in rules if "usage" in rule] == prompting, use
