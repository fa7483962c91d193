"""tcp:// rules: bytes to one place, under all that binds a request."""

import concurrent.futures
import contextlib
import json
import os
import socket
import subprocess

import pytest

from harness import PATIENCE, Refusal, Session, closed_port, run, wait_for
from harness.client import request_bytes
from harness.wire import Stream


class Server:
    """A bare socket. The test accepts each connection and speaks for it."""

    def __init__(self, name, stack):
        self.stack = stack
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(PATIENCE)
        self.port = self.listener.getsockname()[1]
        self.authority = f"{name}:{self.port}"
        self.url = f"tcp://{self.authority}"

    def rule(self, **settings):
        return {"host": self.url, **settings}

    def accept(self):
        sock = self.stack.enter_context(self.listener.accept()[0])
        sock.settimeout(PATIENCE)
        return Stream(sock)

    def pair(self, session):
        return session.connect(self.authority), self.accept()

    def is_untouched(self):
        self.listener.setblocking(False)
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return True
        finally:
            self.listener.settimeout(PATIENCE)
        return False


@pytest.fixture
def server(dns):
    with contextlib.ExitStack() as stack:
        def make(name, pinned=True):
            if pinned:
                dns.pinned[name] = "127.0.0.1"
            else:
                dns.set(name, "127.0.0.1")
            return Server(name, stack)
        yield make


def session_of(proxy, profile, **members):
    reply = proxy.control("POST", "/v1/sessions", {"profile": profile, **members})
    assert reply.status == 201, reply.text
    return Session(proxy, reply.json())


def refusal(session, place):
    with pytest.raises(Refusal) as refused:
        session.connect(place.authority)
    assert place.is_untouched()
    return refused.value.response


def assert_carries(client, far):
    client.send("ping")
    assert far.read_exactly(4) == b"ping"
    far.send("pong")
    assert client.read_exactly(4) == b"pong"


def assert_reset(*ends):
    assert [(end.read_to_end(), end.ending) for end in ends] == [(b"", "abrupt")] * len(ends)


def test_bytes_pass_whoever_speaks_or_closes_first(proxy, server):
    db = server("db.test")
    session = proxy.serve([db.rule(name="db")], limits={"silence_timeout": "1s"})
    up, down = os.urandom(70_000), os.urandom(90_000)

    client, far = db.pair(session)
    start, = proxy.audit("start")
    far.send(down)
    assert client.read_exactly(len(down)) == down
    far.sock.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b""
    client.send(up)
    client.sock.shutdown(socket.SHUT_WR)
    assert far.read_to_end() == up
    line, = proxy.wait_audit()
    assert [line[key] for key in ("method", "scheme", "port", "rule", "outcome", "request_id")] == [
        "CONNECT", "tcp", db.port, "db", "complete", start["request_id"]]
    assert (line["bytes_up"], line["bytes_down"]) == (len(up), len(down))

    pooled = db.pair(session)
    hasty = proxy.client()
    hasty.send(request_bytes("CONNECT", db.authority, db.authority, session.authorization) + up)
    hasty.sock.shutdown(socket.SHUT_WR)
    far = db.accept()
    assert far.read_to_end() == up
    far.send("last words")
    assert hasty.read_head().status == 200
    assert hasty.read_exactly(10) == b"last words"
    # Silence ends the half-closed connection, and so the older, idle one has outlasted it.
    assert_reset(hasty)
    assert_carries(*pooled)
    assert f"CONNECT {db.url} " in proxy.vaultctl("audit", "tail").stdout


def test_nothing_else_opens_tcp(proxy, server):
    db, near, inside = server("db.test"), server("db.test"), server("inside.test", pinned=False)
    denied, asked, unseen = server("denied.test"), server("asked.test"), server("unseen.test")
    with closed_port() as closed:
        profiles = {
            "wild": {"rules": [{"host": [f"**:{db.port}", f"http://**:{db.port}"]}]},
            "https": {"rules": [{"host": db.authority}]},
            "learn": {"mode": "learn", "rules": []}, "unlisted": {"unlisted": "ask", "rules": []},
            "near": {"rules": [near.rule()]},
            "closed": {"rules": [db.rule(action="deny"), db.rule()]},
            "login": {"rules": [{"host": f"postgres://{db.authority}", "credential": "db"}]}}
        rules = [each.rule() for each in (db, inside, denied, asked, unseen)]
        rules.append({"host": f"tcp://db.test:{closed}"})
        proxy.start(rules, profiles=profiles, global_={
            "deny": [{"host": "denied.test"}, {"host": "https://unseen.test", "paths": ["/a"]}],
            "ask": [{"host": "asked.test", "methods": ["POST"]}]})
        session = session_of(proxy, "default")
        with pytest.raises(Refusal) as down:
            session.connect(f"db.test:{closed}")
        assert down.value.response.verdict == (502, "upstream_unreachable")

    for name in "wild", "https", "learn", "unlisted", "near":
        other = session_of(proxy, name)
        client = other.connect(db.authority)
        client.send("PING\r\n\r\n")
        assert client.read_head().status == 400 and db.is_untouched(), name
        child = session_of(proxy, "default", parent=other.id)
        assert refusal(child, db).error == "host_not_allowed", name
    child = session_of(proxy, "default", parent=session_of(proxy, "login").id)
    assert refusal(child, db).error == "host_not_allowed"
    assert_carries(*db.pair(session_of(proxy, "default", parent=session.id)))
    assert session.get(f"http://{db.authority}/").error == "host_not_allowed"
    assert refusal(session_of(proxy, "closed"), db).error == "rule_deny"
    assert [refusal(session, each).error for each in (denied, asked, unseen)] == ["global_deny"] * 3
    guarded = refusal(session, inside)
    assert guarded.error == "address_not_allowed"
    assert 'private: {"inside.test": [RANGE]}' in guarded.json()["message"]

    proxy.reload(rules, upstream={"private": {"inside.test": ["127.0.0.1"]}},
                 global_={"allow": [{"host": [db.authority, f"**:{db.port}", inside.url]}]})
    assert refusal(session, db).error == "global_not_allowed"
    assert_carries(*inside.pair(session))

    def put(rule):
        return proxy.control("PUT", "/v1/profiles/own?tenant=acme", {"rules": [rule]})

    assert "passthrough: true" in put(db.rule()).json()["message"]
    for ceiling, reason in (db.authority, "global_not_allowed"), (db.url, "address_not_allowed"):
        proxy.reload(rules, tenants={"acme": {"passthrough": True, "ceiling": [{"host": ceiling}]}})
        assert put(db.rule()).status < 300
        assert refusal(session_of(proxy, "own", owner="acme/ci"), db).error == reason


def test_labels_budgets_and_every_way_of_ending_bind_a_connection(proxy, server):
    db, cache, small, slow = (server(f"{name}.test") for name in ("db", "cache", "small", "slow"))
    rules = [db.rule(labels=["rows"], accepts=["rows"]), cache.rule(),
             small.rule(budget={"upload": 10, "download": 10, "requests": 2}),
             slow.rule(budget={"rate": "1/h"})]
    proxy.start(rules, workers=2)

    session = session_of(proxy, "default")
    others = [end for _ in range(4) for end in cache.pair(session)]
    client, far = db.pair(session)
    assert proxy.control("GET", f"/v1/sessions/{session.id}").json()["labels"] != []
    assert_reset(*others)
    assert refusal(session, cache).error == "flow_not_allowed"
    assert_carries(client, far)
    session.revoke()
    assert_reset(client, far)
    assert proxy.wait_audit(reason="session_revoked")[0]["outcome"] == "cut"

    session = session_of(proxy, "default")
    for way in 1, -1:
        sender, receiver = small.pair(session)[::way]
        sender.send("0123456789")
        assert receiver.read_exactly(10) == b"0123456789"
        sender.send("!")
        assert_reset(receiver)
    assert refusal(session, small).error == "budget_exceeded"
    assert sorted((line["bytes_up"], line["bytes_down"]) for line in proxy.wait_audit(
        count=2, host="small.test", outcome="cut")) == [(0, 10), (10, 0)]
    ends = slow.pair(session)
    assert refusal(session, slow).error == "rate_limited"

    proxy.control("POST", "/v1/halt", {})
    assert_reset(*ends)
    assert refusal(session, cache).error == "halted"
    proxy.control("POST", "/v1/resume", {})
    ends = cache.pair(session)
    proxy.reload(rules, workers=2, global_={"deny": [{"host": "cache.test"}]})
    assert_reset(*ends)
    assert_reset(*db.pair(session_of(proxy, "default", ttl="1s")))
    proxy.wait_audit(reason="session_expired", outcome="cut")


def test_a_person_approves_one_connection_while_its_client_waits(proxy, server, approver, api):
    db, wide = server("db.test"), server("wide.test")
    asking = {"name": "same", "action": "ask", "remember": True}
    session = proxy.serve([api.rule(**asking), db.rule(**asking), wide.rule()],
                          global_={"ask": [{"host": "wide.test"}]})

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.get, api.url())
        approver.approve(approver.wait(), "--remember")
        assert waiting.result().status == 200

        waiting = pool.submit(session.connect, db.authority)
        card = approver.show(approver.wait())
        assert (card["method"], card["url"], card["preview_cut"]) == ("CONNECT", db.url, True)
        assert "one connection" in card["cause"] and session.token not in json.dumps(card)
        assert db.is_untouched()
        approver.approve(card["id"])
        assert_carries(waiting.result(), db.accept())

        waiting = pool.submit(session.connect, db.authority)
        approver.approve(approver.wait(), "--remember")
        assert_carries(waiting.result(), db.accept())
        assert_carries(*db.pair(session))

        waiting = pool.submit(refusal, session, wide)
        proxy.control("POST", f"/v1/approvals/{approver.wait()}/deny", {})
        assert waiting.result().error == "approval_denied"


def test_an_approval_covers_only_the_labels_that_were_held(proxy, server, approver):
    first, second, out = (server(f"{name}.test") for name in ("first", "second", "out"))
    rules = [out.rule(), first.rule(labels=["a"], accepts=["a", "b"]),
             second.rule(labels=["b"], accepts=["a", "b"])]
    proxy.start([], profiles={"default": {"rules": rules, "flows": {"a": "ask", "b": "ask"}}})
    session = session_of(proxy, "default")
    ends = out.pair(session)

    first.pair(session)
    assert_reset(*ends)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(out.pair, session)
        approver.approve(approver.wait())
        ends = waiting.result()
    assert_carries(*ends)
    second.pair(session)
    assert_reset(*ends)


def test_a_parent_proxy_carries_it_with_a_greeting_behind_its_answer(proxy, server):
    db, parent = server("db.test"), server("parent.test")
    session = proxy.serve([db.rule()], upstream={"proxy": {
        "url": f"http://{parent.authority}", "except": ["https://db.test"]}})

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.connect, db.authority)
        far = parent.accept()
        assert far.read_until(b"\r\n\r\n").startswith(f"CONNECT {db.authority} ".encode())
        far.send("HTTP/1.1 200 OK\r\n\r\n220 ready\r\n")
        client = waiting.result()

    assert client.read_until(b"\r\n") == b"220 ready\r\n"
    assert_carries(client, far)
    assert db.is_untouched()


def test_a_revocation_at_one_replica_cuts_a_connection_at_another(start_replicas, server):
    db = server("db.test")
    first, second = start_replicas(2, [db.rule()])
    session = session_of(first, "default")
    wait_for(lambda: second.control("GET", f"/v1/sessions/{session.id}").status == 200)
    ends = db.pair(Session(second, session.info))
    assert_carries(*ends)

    session.revoke()

    assert_reset(*ends)


def test_redis_cli_works_and_the_commands_know_the_rule(proxy, dns, tmp_path):
    dns.pinned["cache.test"] = "127.0.0.1"
    with closed_port() as port:
        url = f"tcp://cache.test:{port}"
    rule = {"host": url, "name": "cache", "labels": ["kept"], "accepts": ["kept"],
            "budget": {"upload": "1MiB"}}
    session = proxy.serve([rule])
    way, log = tmp_path / "way", tmp_path / "redis.log"
    commands = [
        ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--logfile", log],
        ["socat", f"UNIX-LISTEN:{way},fork", f"PROXY:127.0.0.1:cache.test:{port},"
         f"proxyport={proxy.address[1]},proxyauth={session.id}:{session.token}"]]
    with contextlib.ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=tmp_path)).terminate)
        wait_for(lambda: way.exists() and log.exists() and "Ready to accept" in log.read_text())
        assert run(["redis-cli", "-s", way], stdin="SET a b\nGET a\n", env={}).stdout == "OK\nb\n"
        assert run(["redis-cli", "-p", port, "GET", "a"], env={}).stdout == "b\n"
    proxy.wait_audit(scheme="tcp", outcome="complete")

    described, = session.get("http://vaultproxy.invalid/").json()["rules"]
    assert (described["hosts"], described["passthrough"]) == ([url], True)
    explain = ["explain", "--profile", "default"]
    assert proxy.vaultproxy(*explain, url).stdout.startswith("allow\n  rule: cache")
    labelled = proxy.vaultproxy(*explain, "CONNECT", url, "--label", "kept", "more", status=1)
    assert "does not accept the label 'more'" in labelled.stdout
    assert "host_not_allowed" in proxy.vaultproxy(*explain, "tcp://cache.test:1", status=1).stdout
    row, = (line.split() for line in proxy.vaultproxy("check", "--flows").stdout.splitlines()
            if url in line)
    assert row[2:] == "any none none none 1MiB up unread tunnel".split()
    draft = proxy.vaultproxy("suggest").stdout
    assert draft.endswith(f'    rules:\n      - host: "{url}"\n')
    proxy.config.write_text(draft)
    assert "0 changed, 0 unknown, 1 unchanged" in proxy.vaultproxy("replay").stdout
    proxy.write_policy([{"host": f"cache.test:{port}"}])
    assert f"CONNECT {url}\n" in proxy.vaultproxy("replay", "--strict", status=1).stdout
    proxy.write_policy([{"host": f"*.test:{port}"}, rule])
    assert "gets round rule" in proxy.vaultproxy("check").stderr
    assert "postgres://" in proxy.vaultctl("put", "a", "--host", url, stdin="x" * 20,
                                           status=None).stderr


def test_the_summary_of_run_shows_connections_and_a_cure(user, origin, server):
    web, inside = origin("web.test", tls=False), server("inside.test", pinned=False)
    user.write_policy([{"host": f"tcp://{web.authority}"}, inside.rule()])

    done = user.run("curl", "--silent", "--proxytunnel", f"http://{inside.authority}/", web.url())

    assert done.stdout == "ok" and f"tcp://{web.authority}" in done.stderr
    assert f"CONNECT {inside.url}: address_not_allowed" in done.stderr
    assert 'private: {"inside.test": [RANGE]}' in done.stderr
