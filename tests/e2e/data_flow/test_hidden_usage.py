"""Under a budget of tokens, neither hanging up nor asking for no usage lowers the count."""

import gzip
import json
import queue
import socket
import struct
import threading
import time

import pytest

from harness import JSON, aws, http2
from harness.agents import stated_usage as replies
from harness.origin import respond
from harness.session import Session
from harness.verdicts import OK
from harness.wait import PATIENCE, wait_for
from harness.websocket import CLOSE, FINAL, PING, agree, client_frame, frame, read_frame, shake
from harness.wire import Cut

BUDGET = {"tokens": "100M"}
CHAT = "/v1/chat/completions"
STREAM = '{"stream": true}'
ASKED = '{"stream_options":{"include_usage":true},"stream": true}'
FIRST, USAGE = map(replies.event, replies.CHAT_EVENTS)
DONE = "data: [DONE]\n\n"
STATED = {"model": "gpt-x", "input_tokens": 90, "output_tokens": 33, "cached_tokens": 64,
          "total_tokens": 123}
LONGEST_OUTPUT, CONTEXT_WINDOW = 131072, 1050000
CREATE = client_frame('{"type": "response.create"}')
PONG = 10


class Model:
    """Stops in each call until the test lets it go on, and then writes much before its usage."""

    def __init__(self):
        self.stopped = queue.Queue()

    def stop(self):
        self.stopped.put(gate := threading.Event())
        gate.wait(PATIENCE)

    def wait(self):
        """Returns the function that lets the next call go on."""
        return self.stopped.get(timeout=PATIENCE).set

    def __call__(self, exchange):
        if exchange.headers.get("Sec-WebSocket-Key"):
            return self.converse(exchange)
        if "early" in exchange.target:
            self.stop()
        exchange.start(headers=replies.EVENTS)
        exchange.chunk(FIRST)
        if "early" not in exchange.target:
            self.stop()
        for _ in range(8):
            exchange.chunk(":" + "x" * 50000 + "\n\n")
        exchange.chunk(USAGE + DONE)
        exchange.finish()

    def converse(self, exchange):
        exchange.frames = []
        agree(exchange)
        exchange.frames.append(read_frame(exchange.connection)[0])
        self.stop()
        for data in replies.RESPONSE_EVENTS:
            exchange.send(frame(FINAL | PING, b"there?"))
            exchange.frames.append(read_frame(exchange.connection))
            say(exchange, data)
        exchange.frames.append(read_frame(exchange.connection)[0])


def say(exchange, data):
    text = json.dumps(data).encode()
    exchange.send(b"\x81" + (bytes([len(text)]) if len(text) < 126 else
                             b"\x7e" + len(text).to_bytes(2, "big")) + text)


@pytest.fixture
def far(authority, dns):
    with http2.h2_origin(authority, dns, "far.test") as origin:
        yield origin


def create(proxy, profile="default"):
    """The control API is far quicker than vaultctl, which has to be started."""
    return Session(proxy, proxy.control("POST", "/v1/sessions", {"profile": profile}).json())


def charged(session):
    shown = session.proxy.control("GET", f"/v1/sessions/{session.id}").json()
    return shown["budgets"][0]["used"]["tokens"]


def begin(session, api, target=CHAT, body=STREAM):
    client = session.tunnel(api)
    client.send_request("POST", target, JSON, body)
    return client


def begin_h2(client, target=CHAT):
    reply = client.begin("POST", target, {"content-type": "application/json"}, False)
    client.send_data(reply.number, STREAM)
    client.send_end(reply.number)
    return reply


def reset(client):
    client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def test_a_call_is_read_to_its_end_however_its_client_leaves(proxy, api, docs):
    api.handler = model = Model()
    proxy.put("model", api)
    rules = [api.rule(usage="openai", include_usage=True, websocket=True, credential="model")]
    redacting = [rules[0] | {"secrets": "redact"}]
    proxy.start(workers=1, limits={"session_connections": 3}, profiles={
        "default": {"budget": BUDGET, "rules": rules + [docs.rule()]},
        "redacting": {"budget": BUDGET, "rules": redacting}})
    session = create(proxy)
    lines = []

    def logged():
        lines.append(proxy.wait_audit(count=len(lines) + 1, host=api.host,
                                      decision="allow")[len(lines)])
        return lines[-1]

    def check_stated():
        line = logged()
        assert (line["usage"], line["reason"]) == (STATED, "client_closed")
        assert api.requests[-1].body.decode() == ASKED

    for target in CHAT, CHAT + "?early":
        for leave in reset, lambda client: client.close():
            client = begin(session, api, target)
            go_on = model.wait()
            leave(client)
            go_on()
            check_stated()
        client = http2.H2Client(session, api)
        for resets in True, False:
            reply = begin_h2(client, target)
            go_on = model.wait()
            if resets:
                client.h2.reset_stream(reply.number)
                client.flush()
            else:
                client.stream.close()
            go_on()
            check_stated()
    wait_for(lambda: charged(session) == 8 * 123)

    # The Close frame comes in one write with the call, and reaches the origin only after its end.
    for caller in session, create(proxy, "redacting"):
        for closes in True, False:
            with shake(caller, api) as client:
                client.send(CREATE + client_frame(b"", FINAL | CLOSE) * closes)
                go_on = model.wait()
                assert not closes or read_frame(client) == (FINAL | CLOSE, b"\x03\xe8")
            go_on()
            assert logged()["usage"] == {"model": "gpt-y", "input_tokens": 50, "output_tokens": 21,
                                         "cached_tokens": 16, "total_tokens": 71}
            api.requests[-1].connection.finished.wait(PATIENCE)
            assert api.requests[-1].frames[1:] == (
                [(FINAL | PONG, b"there?")] * 2 + [FINAL | CLOSE] * closes)

    # Such calls use up the session's limit, and a revocation cuts them at the most they can cost.
    api.handler = lambda exchange: (model.stopped.put(threading.Event()), exchange.hold())
    piling = create(proxy)
    client = http2.H2Client(piling, api)
    for _ in range(3):
        reply = begin_h2(client)
        model.wait()
        client.h2.reset_stream(reply.number)
    refusal = client.wait(begin_h2(client))
    assert b"too_many_connections" in refusal.body
    proxy.control("DELETE", f"/v1/sessions/{piling.id}")
    for _ in range(3):
        line = logged()
        assert (line["reason"], line["usage"]["estimated"]) == ("session_revoked", True)
        assert line["usage"]["total_tokens"] == len(ASKED) + LONGEST_OUTPUT

    piling = create(proxy)
    for _ in range(3):
        client = begin(piling, api)
        model.wait()
        reset(client)
    assert piling.get(docs.url()).error == "too_many_connections"

    # No sandbox can cause a halt or a shutdown, so those get the fair estimate.
    proxy.vaultctl("halt")
    proxy.vaultctl("resume")
    client = http2.H2Client(session, api)
    reply = begin_h2(client)
    model.wait()
    client.h2.reset_stream(reply.number)
    assert client.get("/%").status == 400
    client.stream.close()
    drained = begin(session, api)
    model.wait()
    proxy.process.terminate()
    proxy.wait_audit(reason="shutting_down")
    reset(drained)
    proxy.wait()
    for reason in ["halted"] * 3 + ["shutting_down", "client_closed"]:
        line = logged()
        assert line["reason"] == reason and len(ASKED) / 3 < line["usage"]["total_tokens"] < 9000
    api.wait_closed()


def test_timeouts_end_a_call_only_when_the_origin_is_silent(proxy, api, far):
    def handler(exchange):
        if exchange.headers.get("Sec-WebSocket-Key"):
            agree(exchange)
            read_frame(exchange.connection)
            while True:
                time.sleep(0.1)
                exchange.send(frame(FINAL | PING))
        if "mute" in exchange.target:
            return exchange.hold()
        exchange.start(headers=replies.EVENTS)
        exchange.chunk(FIRST)
        if "silent" in exchange.target:
            return exchange.hold()
        exchange.chunk(":" + "x" * (1 << 20) + "\n\n" + USAGE + DONE)
        exchange.finish()

    api.handler = far.handler = handler
    proxy.start([each.rule(usage="openai", websocket=True, budget=BUDGET) for each in (api, far)],
                limits={"silence_timeout": "700ms"})
    session = create(proxy)
    with begin(session, api, "/mute"):
        wait_for(lambda: api.requests and api.requests[0].complete)
    stalled = http2.H2Client(session, far)
    begin_h2(stalled, "/stalled")
    silent = begin(session, api, "/silent")
    next(silent.pieces(silent.read_head()))
    reset(silent)
    with shake(session, api) as client:
        client.send(CREATE + client_frame(b"", FINAL | CLOSE))
        read_frame(client)

    line, = proxy.wait_audit(path="/stalled")
    assert (line["reason"], line["usage"]) == ("client_timeout", STATED)
    for path in "/mute", "/silent", "/ws":
        line, = proxy.wait_audit(path=path)
        assert (line["reason"], line["usage"]["output_tokens"]) == (
            "upstream_timeout", LONGEST_OUTPUT)
    stalled.stream.close()


def test_usage_is_asked_for_and_what_is_not_stated_is_charged_in_full(proxy, api, far, approver):
    keys = aws.store_keys(proxy, api)
    preset = {"use": "openai", "host": api.dest, "credential": "none"}
    asking = api.rule(usage="openai", include_usage=True)
    proxy.start(approvals={"hold": "50ms"}, profiles={
        "default": {"budget": BUDGET, "rules": [preset]},
        "unlimited": {"rules": [preset]},
        "unasked": {"budget": BUDGET, "rules": [preset | {"include_usage": False}]},
        "own": {"budget": BUDGET, "rules": [
            asking | {"paths": ["/signed/*"], "credential": "aws"},
            asking | {"paths": ["/held/*"], "action": "ask"}, asking,
            far.rule(usage="openai")]}})
    session, own = create(proxy), create(proxy, "own")
    count = iter(range(1, 100))

    def call(body, path=CHAT, caller=session, **headers):
        try:
            reply = caller.request("POST", api.url(path), JSON | headers, body)
        except Cut:
            reply = None
        return reply, proxy.wait_audit(count=next(count))[-1]

    api.handler = replies.answer
    for body, sent in [
        (STREAM, ASKED),
        ('{"stream": true, "stream_\\u006fptions": {"include_usage": false, "a": 1.0}}',
         '{"stream": true, "stream_\\u006fptions": {"include_usage": true, "a": 1.0}}'),
    ]:
        reply, line = call(body)
        assert (api.requests[-1].body.decode(), reply.text) == (sent, FIRST + DONE)
        assert (line["usage"], line["added_include_usage"]) == (STATED, True)
    reply, line = call(ASKED)
    assert reply.text == FIRST + USAGE + DONE and "added_include_usage" not in line
    assert charged(session) == 3 * 123

    # The request is coded; the reply has a length, and then a coding.
    coded = {"Content-Encoding": "gzip"}
    whole = (FIRST + USAGE + DONE).encode()
    for api.handler in (respond(whole, headers=replies.EVENTS),
                        respond(gzip.compress(whole), headers=replies.EVENTS | coded)):
        reply, line = call(gzip.compress(STREAM.encode()), "/v1/completions", own, **coded)
        assert (api.requests[-1].body.decode(), reply.text) == (ASKED, FIRST + DONE)
        assert line["usage"] == STATED

    api.handler = replies.answer
    before = len(api.requests)
    reply, _ = call('{"stream": false, "str\\u0065am": true}', caller=own)
    assert reply.error == "ambiguous_request" and "give each once" in reply.text
    approval = call(STREAM, "/held/completions", own)[0].json()["approval"]
    assert ASKED in proxy.vaultctl("approval", "show", approval).stdout
    assert len(api.requests) == before
    approver.approve(approval)
    assert call(STREAM, "/held/completions", own)[1]["usage"] == STATED
    for more in {}, {"x_amz_content_sha256": "0" * 64}:
        _, line = call(STREAM, "/signed/completions", own, **aws.signed("bedrock", **more))
        assert line["usage"] == STATED and aws.verify(api.requests[-1], api, keys)

    for profile, least, most in [("unlimited", 1, 9000), ("unasked", LONGEST_OUTPUT, 132000)]:
        reply, line = call(STREAM, caller=create(proxy, profile))
        assert (reply.verdict, api.requests[-1].body.decode()) == (OK, STREAM)
        assert line["usage"]["estimated"] and least < line["usage"]["total_tokens"] < most

    api.handler = respond(json.dumps(replies.RESPONSE_EVENTS[0]["response"]), headers=JSON)
    body = '{"background": true, "max_output_tokens": 900, "previous_response_id": "r"}'
    assert call(body, "/v1/responses")[1]["usage"]["total_tokens"] == (
        spent := CONTEXT_WINDOW + 900)
    for api.handler in (lambda it: (it.start(headers=replies.EVENTS), it.chunk(FIRST), it.close()),
                        lambda it: it.send(b"not HTTP\r\n\r\n")):
        assert call(STREAM)[1]["usage"]["total_tokens"] == len(ASKED) + LONGEST_OUTPUT
        spent += len(ASKED) + LONGEST_OUTPUT
    for api.handler in respond("{}", status=400), respond(status=503), lambda it: it.close():
        _, line = call(STREAM)
        assert line["added_include_usage"] and "usage" not in line
    assert charged(session) == 3 * 123 + spent

    # Cancelling a response runs no model, but a query might hold a prompt.
    api.handler = respond("{}")
    assert "usage" not in call("", "/v1/responses/r/cancel", own)[1]
    assert call("", "/v1/responses?input=a", own)[1]["usage"]["total_tokens"] == LONGEST_OUTPUT

    # One request can make an origin drop the others on its connection.
    def drop(exchange):
        if exchange.target == "/first":
            exchange.peer.until(lambda: sum(it.ended for it in exchange.peer.messages.values()) > 1)
        exchange.close()

    far.handler = drop
    assert own.request("POST", far.url("/alone"), JSON, STREAM).error == "upstream_closed"
    assert "usage" not in proxy.wait_audit(path="/alone")[0]
    with begin(own, far, "/first"):
        wait_for(lambda: len(far.requests) == 2)
        own.request("POST", far.url("/second"), JSON, STREAM)
    for path in "/first", "/second":
        assert proxy.wait_audit(path=path)[0]["usage"]["output_tokens"] == LONGEST_OUTPUT

    # An event is passed on while the origin says no more.
    api.handler = lambda it: (it.start(headers=replies.EVENTS), it.chunk(FIRST), it.hold())
    with begin(own, api) as client:
        assert next(client.pieces(client.read_head())).decode() == FIRST
        proxy.control("DELETE", f"/v1/sessions/{own.id}")
