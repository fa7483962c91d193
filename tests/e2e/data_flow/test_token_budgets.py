"""Budgets of tokens, and the sums and prices of `vaultctl usage`."""

import contextlib
import gzip
import json

import pytest

from harness import Cut
from harness.monitor import Monitor
from harness.orchestrator import Orchestrator, control_settings, make_token
from harness.store import unwritable_store
from harness.verdicts import OK, SPENT
from harness.wait import wait_for
from harness.websocket import FINAL, TEXT, agree, client_frame, frame, read_frame, shake

JSON = {"Content-Type": "application/json"}
USAGE = {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100,
         "prompt_tokens_details": {"cached_tokens": 20}}
COMPLETED = {"type": "response.completed",
             "response": {"model": "gpt-x", "usage": {"input_tokens": 70, "output_tokens": 30}}}
CHAT = "/v1/chat/completions"


def model(exchange):
    """Every reply uses 100 tokens. One for /slow starts, and then waits for the client to go."""
    if exchange.headers.get("Sec-WebSocket-Key"):
        agree(exchange)
        while True:
            exchange.body += read_frame(exchange.connection)[1]
            exchange.send(frame(FINAL | TEXT, json.dumps(COMPLETED).encode()))
    if exchange.target.endswith("/slow"):
        exchange.start(headers={"Content-Type": "text/event-stream"})
        event = {"choices": [{"delta": {"content": "word " * 200}}]}
        exchange.chunk(f"data: {json.dumps(event)}\n\n".encode())
        return exchange.hold()
    reply = COMPLETED["response"] if "responses" in exchange.target else {"usage": USAGE}
    exchange.respond(json.dumps({"model": "gpt-x", **reply}), headers=JSON)


def call(session, api, path=CHAT):
    return session.request("POST", api.url(path), JSON, '{"model": "gpt-x"}')


def admitted(session, api, path=CHAT):
    """How many calls go, each on a new connection, before the budget refuses one."""
    for count in range(10):
        if (verdict := call(session, api, path).verdict) != OK:
            assert verdict == SPENT
            return count
    return None


def tokens(session):
    return {each["rule"] or each["level"]: (each["used"]["tokens"], each["limits"]["tokens"])
            for each in session.show()["budgets"] if "tokens" in each["limits"]}


def test_every_level_stops_model_calls_and_nothing_else(proxy, api, docs, authority):
    api.handler = docs.handler = model
    counted = api.rule(usage="openai", websocket=True)
    preset = {"use": "openai", "host": api.dest, "credential": "none", "budget": {"tokens": 200}}
    proxy.start(
        [counted], workers=4, monitor="127.0.0.1:0", control=control_settings(authority),
        owners={"alice": {"budget": {"tokens": 150, "period": "1d"}},
                "bob": {"budget": {"tokens": 100}}},
        tenants={"acme": {"budget": {"tokens": "0.3k"}}},
        profiles={"capped": {"budget": {"tokens": 250}, "rules": [counted]},
                  "preset": {"rules": [preset]},
                  "plain": {"rules": [api.rule(), docs.rule()]},
                  "unread": {"rules": [api.rule(tls="passthrough")]}})

    parent = proxy.session("capped")
    child = proxy.session("capped", parent=parent.id)
    assert call(child, api).verdict == OK
    assert admitted(parent, api) == 2 and admitted(child, api) == 0
    assert len(api.requests) == 3 and tokens(parent) == {"profile": (300, 250)}
    assert "300/250" in proxy.vaultctl("session", "show", parent.id).stdout
    refusal = call(parent, api)
    assert "250 tokens, of which 300 are used" in refusal.text and "new session" in refusal.text
    assert refusal.headers.get("X-Should-Retry") == "false"
    assert refusal.headers.get("Retry-After") is None
    assert parent.get(api.url("/v1/models")).verdict == OK
    Monitor(proxy).wait_metrics({'tokens_total{kind="input"}': 150,
                                 'tokens_total{kind="cached"}': 60,
                                 'tokens_total{kind="output"}': 90})

    pooled = proxy.session("preset")
    assert call(pooled, api, "/v1/responses").verdict == OK
    assert admitted(pooled, api) == 1 and tokens(pooled) == {"openai": (200, 200)}

    # A rule with no `usage` is counted at a model's host, and only on a model's routes.
    plain = proxy.session("plain", owner="acme/ann")
    assert call(plain, api, "/v1/chat/%63ompletions").verdict == OK
    assert admitted(plain, api) == 2
    assert call(plain, api, "/v1/files").verdict == call(plain, docs).verdict == OK
    proxy.vaultctl("profile", "put", "own", "-", "--tenant", "acme",
                   stdin=json.dumps({"rules": [api.rule()]}))
    assert admitted(proxy.session("own", owner="acme/ben"), api) == 0
    before = len(api.requests)
    with pytest.raises((Cut, OSError)):
        call(proxy.session("unread", owner="acme/ann"), api)
    assert len(api.requests) == before
    proxy.wait_audit(profile="unread", reason="budget_exceeded")

    # One WebSocket is cut by its own reply, and an idle one at its next message.
    alice = proxy.session(owner="alice")
    with shake(alice, api) as idle, shake(alice, api) as busy:
        for _ in range(2):
            busy.send(client_frame('{"type": "response.create"}'))
            assert json.loads(read_frame(busy)[1]) == COMPLETED
        idle.send(client_frame('{"type": "response.create"}'))
        for client in busy, idle:
            with pytest.raises(Cut):
                read_frame(client)
    assert api.requests[-2].body == b""
    assert 86000 < int(call(alice, api).headers.get("Retry-After")) <= 86400

    bob = proxy.session(owner="bob")
    with bob.tunnel(api) as client:
        client.send_request("POST", "/slow", JSON, '{"stream": true}')
        next(client.pieces(client.read_head()))
        proxy.vaultctl("session", "revoke", bob.id)
    assert admitted(proxy.session(owner="bob"), api) == 0

    proxy.restart()
    assert admitted(alice, api) == admitted(parent, api) == 0
    assert tokens(alice) == {"owner": (200, 150)}
    proxy.vaultctl("budget", "reset", "--owner", "alice")
    assert admitted(alice, api) == 2
    summed = json.loads(proxy.vaultctl("usage", "--session", pooled.id, "--json").stdout)
    assert summed["total"]["total_tokens"] == 200 and "cost" not in summed["total"]
    auditor = Orchestrator(proxy, authority, make_token(proxy, "auditor", "audit"))
    assert json.loads(auditor.vaultctl("usage", "--session", pooled.id, "--json").stdout) == summed


def test_run_ends_with_the_total(user, api):
    api.handler = model
    user.write_policy([api.rule(usage="openai")], prices={"gpt-x": {"input": 100, "output": 500}})
    done = user.sh(f"curl -sS -d '{{}}' {api.url(CHAT)}")
    assert "tokens: 100 (50 input, 20 cached, 30 output), cost: 0.022\n" in done.stderr


def test_replicas_share_one_count(start_replicas, api):
    a, b = start_replicas(2, [api.rule(usage="openai")], owners={"*": {"budget": {"tokens": 350}}})
    session = a.session(owner="alice")
    there = b.sees(session)

    # A charge that the store refuses is stored later, although no other call follows it.
    with contextlib.ExitStack() as stack:
        api.handler = lambda it: (stack.enter_context(unwritable_store(a)), model(it))
        assert call(session, api).verdict == OK
        a.wait_log("a budget was not stored")
        assert tokens(there)["owner"][0] < 100
    wait_for(lambda: tokens(there) == {"owner": (100, 350)})

    api.handler = model
    assert call(session, api).verdict == OK
    a.stop()
    assert admitted(there, api) == 2
    assert tokens(there) == {"owner": (400, 350)}


def line(seq, day, owner, model, **usage):
    return json.dumps({"seq": seq, "ts": f"2026-03-0{day}T10:00:00.000Z", "event": "request",
                       "session": "s-" + owner, "owner": owner,
                       "usage": {"model": model, **usage}}, separators=(",", ":")) + "\n"


def test_usage_sums_files_exactly_and_never_prices_the_unknown_at_zero(proxy, tmp_path):
    proxy.write_policy([], prices={"gpt*": {"input": 99, "output": 99},
                                   "gpt-x*": {"input": 0.1, "output": 0.2},
                                   "claude": {"input": 3, "output": 15, "cached": 0.3}})
    old, new = tmp_path / "audit.jsonl.1.gz", tmp_path / "audit.jsonl"
    inside = dict(input_tokens=3, output_tokens=1, cached_tokens=2, total_tokens=4)
    beside = dict(input_tokens=1000, output_tokens=100, cached_tokens=10000, total_tokens=11100)
    old.write_bytes(gzip.compress(line(1, 1, "ann", "gpt-x-1", **inside).encode()))
    new.write_text(line(2, 2, "ann", "claude", **beside) + line(3, 2, "ben", "\x1b[2J", **inside))

    def usage(*options, **settings):
        return proxy.vaultctl("usage", *options, old, new, **settings)

    groups = json.loads(usage("--json").stdout)["groups"]
    assert [(each["day"], each["owner"], each["input_tokens"], each["cached_tokens"], each["cost"])
            for each in groups] == [("2026-03-01", "ann", 1, 2, "0.0000005"),
                                    ("2026-03-02", "ann", 1000, 10000, "0.0075"),
                                    ("2026-03-02", "ben", 1, 2, None)]
    table = usage("--by", "Model", "--since", "2026-03-02T00:00:00Z").stdout
    assert "\x1b" not in table and "gpt" not in table
    assert " ".join(table.split()).endswith("total 2 1001 10002 0 101 11104 0.0075 + unpriced")
    assert "owner, session, model or day" in usage("--by", "week", status=2).stderr
