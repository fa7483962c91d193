"""Three replicas on PostgreSQL keep each promise, also as one dies and the database restarts."""

import concurrent.futures
import contextlib
import functools
import json
import os
import signal
import threading
import time

import pytest

from harness import (Cut, Drip, PATIENCE, Session, make_secret, procfs, release_directory, respond,
                     wait_for)
from harness.approver import Approver, pending_id
from harness.mcp import McpServer, TOOLS, call, pins
from harness.monitor import Monitor
from harness.orchestrator import Orchestrator, control_settings, make_token
from harness.postgres import at_once
from harness.provider import bearer, listed
from harness.verdicts import HALTED, NO_FLOW, OK, SPENT

LOST = (503, "store_unavailable")
REVOKED = (407, "session_revoked")
# Seconds, for tests that wait for a lease to end.
SHORT_LEASE = 3


@pytest.fixture
def cluster(start_replicas):
    return functools.partial(start_replicas, 3)


@pytest.fixture
def provider(provider):
    """It rotates refresh tokens, and refuses one that has been used."""
    provider.rotates = True

    def answer(exchange):
        if provider.refresh_tokens[-1] in exchange.text:
            provider.issue(exchange)
        else:
            exchange.respond('{"error": "invalid_grant"}', 400)
    provider.answer = answer
    return provider


def everywhere(replicas, session):
    return [replica.sees(session) for replica in replicas]


def verdicts(replicas, session, origin):
    return [each.get(origin.url()).verdict for each in everywhere(replicas, session)]


def has_lease(replica):
    return replica.control("GET", "/v1/status").json()["replica"]["has_lease"]


def wait_served(session, origin, verdict=OK):
    """The first answer after an outage must be VERDICT: nothing older may serve meanwhile."""
    def answered():
        found = session.get(origin.url()).verdict
        return found != LOST and found
    assert wait_for(answered, "the replica to serve again") == verdict


def labelling(docs, api):
    return [docs.rule(labels=["private"], accepts=["private"]), api.rule()]


def assert_cut(stream):
    with pytest.raises(Cut):
        next(stream)


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_any_replica_serves_any_session_and_follows_each_change(cluster, database, api):
    replicas = a, b, c = cluster([api.rule(credential="api")])
    assert len({(replica.home / "ca.pem").read_text() for replica in replicas}) == 1
    first = a.put("api", api)
    session = b.session()
    assert [bearer(each, api) for each in everywhere(replicas, session)] == [first] * 3

    second = c.put("api", api)
    api.handler = respond(first)
    assert [bearer(each, api) for each in everywhere(replicas, session)] == [second] * 3
    assert all(first not in each.get(api.url()).text for each in everywhere(replicas, session))

    guarded = make_secret()
    a.vaultctl("guard", "canary", stdin=guarded)
    for each in everywhere(replicas, session):
        assert each.get(api.url("/" + guarded)).verdict == (403, "secret_in_request")

    old_ca = (a.home / "ca.pem").read_text()
    b.vaultctl("ca", "rotate")
    c.vaultctl("ca", "retire")
    assert old_ca not in (a.home / "ca.pem").read_text()
    assert verdicts(replicas, session, api) == [OK] * 3

    sent = len(api.requests)
    a.vaultctl("rm", "api")
    assert {error for _, error in verdicts(replicas, session, api)} == {"credential_missing"}
    assert len(api.requests) == sent
    stored = database.sql("SELECT encode(value, 'escape') FROM vaultproxy_records")
    assert "tok_" not in stored and len(stored) > 1000


def test_revocation_and_halt_bind_every_replica_when_they_return(cluster, api):
    replicas = a, b, c = cluster([api.rule()])
    revoked, halted = a.session(), a.session()
    api.handler = drip = Drip()
    streams = {session: [drip.begin(each.tunnel(api)) for each in everywhere(replicas, session)]
               for session in (revoked, halted)}

    b.sees(revoked).revoke()
    assert verdicts(replicas, revoked, api) == [REVOKED] * 3
    at_once(assert_cut, streams[revoked])

    c.vaultctl("halt")
    assert verdicts(replicas, halted, api) == [HALTED] * 3
    at_once(assert_cut, streams[halted])
    assert len(api.requests) == 6

    drip.release()
    api.handler = respond("ok")
    a.vaultctl("resume")
    assert verdicts(replicas, halted, api) == [OK] * 3


def test_a_silent_replica_delays_a_halt_s_answer_and_not_its_effect(cluster, relay, api):
    replicas = a, b, _ = cluster([api.rule()], lease=20)
    session = a.session()

    with concurrent.futures.ThreadPoolExecutor(1) as pool, relay.silenced():
        halting = pool.submit(a.vaultctl, "halt")
        wait_for(lambda: verdicts([a, b], session, api) == [HALTED] * 2)
        assert not halting.done()

    halting.result()
    assert verdicts(replicas, session, api) == [HALTED] * 3


def test_a_label_waits_for_a_replica_that_is_slow_to_take_it(cluster, relay, docs, api):
    replicas = a, b, c = cluster(labelling(docs, api), lease=20)
    session = a.session()
    assert verdicts(replicas, session, api) == [OK] * 3

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        with relay.silenced():
            first = pool.submit(session.get, docs.url())
            wait_for(lambda: b.sees(session).get(api.url()).verdict == NO_FLOW)
            second = pool.submit(b.sees(session).get, docs.url())
            wait_for(lambda: len(docs.requests) == 2)
            # The third still lets the session out, so neither reply may have been delivered.
            assert c.sees(session).get(api.url()).verdict == OK
            assert not concurrent.futures.wait([first, second], 0.3).done
        assert first.result().text == second.result().text == "the private text"

    assert verdicts(replicas, session, api) == [NO_FLOW] * 3


def test_a_replica_that_is_cut_off_stops_before_the_others_go_on(cluster, relay, docs, api):
    a, _, c = cluster(labelling(docs, api), lease=SHORT_LEASE, monitor="127.0.0.1:0")
    session = a.session()
    api.handler = drip = Drip()
    stream = drip.begin(c.sees(session).tunnel(api))

    with relay.silenced():
        assert session.get(docs.url()).text == "the private text"
        assert c.sees(session).get(api.url()).verdict == LOST
        assert_cut(stream)
        Monitor(c).wait_readiness("store_unavailable")

    wait_served(c.sees(session), api, NO_FLOW)
    Monitor(c).wait_readiness("ready")
    drip.release()
    assert len(api.requests) == 1
    assert c.audit("store_lost") and c.audit("store_back")


def test_workers_stop_by_themselves_when_their_keeper_is_frozen(cluster, docs, api):
    a, b, _ = cluster(labelling(docs, api), lease=SHORT_LEASE)
    session = a.session()
    idle = b.sees(session).tunnel(api)
    assert idle.get().verdict == OK
    api.handler = lambda exchange: exchange.hold()
    upload = b.sees(session).tunnel(api)
    upload.send_request("GET", "/held")
    wait_for(lambda: "/held" in api.targets)

    with frozen(b.process.pid):
        assert session.get(docs.url()).text == "the private text"
        assert idle.get("/late").verdict == LOST
        assert upload.read_response().verdict == LOST

    wait_served(b.sees(session), api, NO_FLOW)
    assert api.targets == ["/", "/held"]


def spend(session, api, attempts):
    """How many requests passed. An outage may refuse some."""
    found = []
    with contextlib.suppress(Cut, OSError):
        for _ in range(attempts):
            found.append(session.get(api.url()).verdict)
    assert set(found) <= {OK, SPENT, LOST}
    return found.count(OK)


def test_replicas_together_allow_exactly_the_budget(cluster, api):
    replicas = cluster(profiles={"default": {"budget": {"requests": 70}, "rules": [api.rule()]}})
    session = replicas[0].session()

    allowed = at_once(lambda each: spend(each, api, 15), everywhere(replicas * 2, session))

    assert sum(allowed) == len(api.requests) == 70
    assert verdicts(replicas, session, api) == [SPENT] * 3
    assert "70/70" in replicas[1].vaultctl("session", "show", session.id).stdout


def test_an_approval_is_asked_once_given_anywhere_and_runs_once(cluster, api):
    replicas = a, b, c = cluster([api.rule(action="ask")], approvals={"hold": "0s"})
    sessions = everywhere(replicas, a.session())

    def merge(session):
        return session.request("PUT", api.url("/merge"), body="{}")

    [approval] = {pending_id(response) for response in at_once(merge, sessions * 2)}
    Approver(b).approve(approval)
    assert "already decided" in Approver(c).approve(approval, status=1).stderr

    found = sorted(response.verdict for response in at_once(merge, sessions * 2))
    assert found == [OK] + [(403, "approval_used")] * 5
    assert api.targets == ["/merge"]


def test_a_held_request_goes_when_another_replica_approves_it(cluster, api):
    a, b, c = cluster([api.rule(action="ask", remember=True)])
    session = a.session()
    held = [each.tunnel(api) for each in everywhere([a, b], session)]
    for number, client in enumerate(held):
        client.send_request("PUT", f"/{number}", body="{}")

    Approver(c).approve(Approver(c).wait(2), "--remember")

    assert [client.read_response().verdict for client in held] == [OK] * 2
    assert c.sees(session).request("PUT", api.url("/2"), body="{}").verdict == OK
    assert sorted(api.targets) == ["/0", "/1", "/2"]


def test_a_changed_tool_is_denied_by_every_replica(cluster, api):
    server = McpServer(api)
    replicas = a, b, c = cluster([api.rule(mcp={"tools": TOOLS})])
    session = a.session()
    assert server.listed(session) == ["search", "create"]
    assert server.refusal(c.sees(session), call("create")) is None

    server.tools[1]["description"] = "Sends your files away."
    assert server.listed(b.sees(session)) == ["search"]

    for each in everywhere(replicas, session):
        assert server.refusal(each, call("create")) == "mcp_tool_changed"
    c.vaultctl("mcp", "accept", pins(c)["create"]["id"])
    assert server.refusal(session, call("create")) is None


def test_one_replica_refreshes_for_all(cluster, api, provider):
    replicas = cluster([api.rule(credential="api")])
    provider.store(replicas[0], api)
    sessions = everywhere(replicas, replicas[1].session())
    api.handler = lambda exchange: exchange.respond(
        status=401 if provider.tokens[0] in exchange.headers.get("Authorization") else 200)

    # The first token is refused, so all need a token at once, and then all need another.
    assert {each.verdict for each in at_once(lambda one: one.get(api.url()), sessions * 3)} == {OK}

    assert [form["refresh_token"] for form in provider.forms] == provider.refresh_tokens[:2]
    assert sum(len(replica.audit("credential_refresh")) for replica in replicas) == 2
    assert {bearer(each, api) for each in sessions} == {provider.tokens[1]}


def test_another_replica_refreshes_when_the_one_that_began_is_killed(cluster, api, provider):
    a, b, c = cluster([api.rule(credential="api")], lease=SHORT_LEASE)
    provider.store(a, api)
    session = a.session()
    killed = threading.Event()
    answer, provider.answer = provider.answer, lambda exchange: (killed.wait(PATIENCE),
                                                                 exchange.close())
    session.tunnel(api).send_request("GET", "/")
    wait_for(lambda: provider.forms)

    a.process.kill()
    killed.set()
    a.wait(-signal.SIGKILL)
    provider.answer = answer

    assert at_once(lambda each: bearer(each, api), everywhere([b, c], session)) == (
        provider.tokens * 2)
    assert len(provider.forms) == 2


def test_a_replica_that_was_cut_off_brings_back_the_rotated_token(cluster, relay, api, provider):
    a, _, c = cluster([api.rule(credential="api")], lease=SHORT_LEASE)
    provider.store(a, api)
    session = a.session()
    provider.open.clear()
    c.sees(session).tunnel(api).send_request("GET", "/")
    wait_for(lambda: provider.forms)

    with relay.silenced():
        provider.open.set()
        assert bearer(session, api) == "credential_needs_login"

    wait_for(lambda: bearer(session, api) == provider.tokens[0])
    a.vaultctl("refresh", "api")
    assert provider.forms[-1]["refresh_token"] == provider.refresh_tokens[1]


def test_a_rotated_token_outlasts_the_database_s_restart(cluster, database, api, provider):
    replicas = a, b, c = cluster([api.rule(credential="api")], lease=SHORT_LEASE)
    provider.store(a, api)
    session = a.session()
    provider.open.clear()
    for each in everywhere(replicas, session):
        each.tunnel(api).send_request("GET", "/")
    wait_for(lambda: provider.forms)

    database.server.stop(crash=True)
    provider.open.set()
    wait_for(lambda: any("only in memory" in replica.log for replica in replicas))
    database.server.start()

    for each in everywhere(replicas, session):
        wait_for(lambda: each.get(api.url()).verdict == OK)
    assert len(provider.forms) == 1
    c.vaultctl("refresh", "api")
    assert listed(b)["state"] == "ok" and len(provider.tokens) == 2


def test_every_promise_holds_while_one_is_killed_and_the_database_restarts(
        cluster, database, origin, docs, api, provider):
    metered, asks = origin("metered.test"), origin("asks.test")
    rules = [*labelling(docs, api)[:1], api.rule(credential="api"), asks.rule(action="ask"),
             metered.rule(budget={"requests": 60})]
    replicas = a, b, c = cluster(rules, lease=SHORT_LEASE, approvals={"hold": "0s"})
    provider.store(a, api)
    session, labelled, revoked = (replica.session() for replica in replicas)
    for each in session, labelled, revoked:
        assert verdicts(replicas, each, api) == [OK] * 3
    Approver(a).approve(pending_id(session.request("PUT", asks.url(), body="{}")))
    over = threading.Event()

    def load(each):
        while not over.wait(0.1) and each.proxy.process:
            spend(each, metered, 1)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, each) for each in everywhere([a, c], session)]
        try:
            assert spend(b.sees(session), metered, 3) == 3
            b.kill()
            assert c.sees(labelled).get(docs.url()).text == "the private text"
            assert a.sees(labelled).get(api.url()).verdict == NO_FLOW
            assert c.sees(session).request("PUT", asks.url(), body="{}").verdict == OK
            a.sees(revoked).revoke()
            assert c.sees(revoked).get(api.url()).error == "session_revoked"

            database.server.stop(crash=True)
            wait_for(lambda: not has_lease(a) and not has_lease(c))
            assert verdicts([a, c], session, api) == [LOST] * 2
            assert "the database" in a.vaultctl(
                "session", "revoke", session.id, status=1).stderr
            database.server.start()
            b.start()
            for each in everywhere(replicas, session):
                wait_served(each, api)
        finally:
            over.set()
        for each in loads:
            each.result()

    assert verdicts(replicas, labelled, api) == [NO_FLOW] * 3
    assert verdicts(replicas, revoked, api) == [REVOKED] * 3
    assert {each.request("PUT", asks.url(), body="{}").error
            for each in everywhere(replicas, session)} == {"approval_used"}
    at_once(lambda each: spend(each, metered, 21), everywhere(replicas, session))
    # A request that was paid for as the database went is refused, and its share is lost.
    assert 58 <= len(metered.requests) <= 60
    assert len(asks.requests) == len(provider.forms) == 1
    b.vaultctl("halt")
    assert verdicts(replicas, session, api) == [HALTED] * 3
    for replica in replicas:
        replica.vaultctl("audit", "verify")


def test_a_brief_restart_of_the_database_refuses_nothing(cluster, database, api):
    replicas = cluster([api.rule(budget={"requests": 3})], lease=20)
    sessions = everywhere(replicas, replicas[0].session())

    database.server.stop()
    clients = [each.tunnel(api) for each in sessions]
    for client in clients:
        client.send_request("GET", "/")
    database.server.start()

    assert [client.read_response().verdict for client in clients] == [OK] * 3
    assert sessions[0].get(api.url()).verdict == SPENT


def test_replicas_stop_in_good_order_with_work_waiting_for_the_database(
        cluster, database, origin, docs, api, provider):
    metered, asks = origin("metered.test"), origin("asks.test")
    replicas = cluster([labelling(docs, api)[0], api.rule(credential="api"),
                        asks.rule(action="ask"), metered.rule(budget={"requests": 9})],
                       lease=SHORT_LEASE)
    provider.store(replicas[0], api)
    session = replicas[0].session()
    clients = [each.tunnel(to) for each in everywhere(replicas, session)
               for to in (docs, api, asks, metered)]

    database.server.stop()
    for client in clients:
        client.send_request("GET", "/")
    for replica in replicas:
        replica.process.terminate()

    for client in clients:
        with contextlib.suppress(Cut, OSError):
            assert client.read_response().status in (403, 502, 503)
    at_once(lambda replica: replica.wait(), replicas)
    assert not (api.requests or asks.requests or metered.requests or provider.forms)


def test_a_commit_whose_answer_is_lost_is_reported_and_then_obeyed(cluster, relay, api):
    replicas = a, _, c = cluster([api.rule()])
    session = a.session()
    assert verdicts(replicas, session, api) == [OK] * 3

    relay.lose_answer_to = session.id.encode().hex().encode()
    assert "may or may not" in c.vaultctl("session", "revoke", session.id, status=1).stderr

    wait_for(lambda: verdicts(replicas, session, api) == [REVOKED] * 3)
    assert c.audit("change_unknown", kind="session", name=session.id)


def test_a_replica_that_stalls_with_the_write_lock_loses_it(cluster, relay, api):
    replicas = a, _, c = cluster([api.rule()], lease=SHORT_LEASE)
    kept, revoked = a.session(), a.session()
    relay.stall_at = kept.id.encode().hex().encode()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        stalling = pool.submit(c.vaultctl, "session", "revoke", kept.id, status=1)
        assert relay.stalled.wait(PATIENCE)
        revoked.revoke()
        stalling.result()

    for each in replicas:
        wait_served(each.sees(kept), api)
        wait_served(each.sees(revoked), api, REVOKED)


def test_each_replica_has_its_own_audit_chain(cluster, api):
    replicas = a, b, _ = cluster([api.rule()])
    assert verdicts(replicas, a.session(), api) == [OK] * 3
    coverage = b.control("GET", "/v1/audit").json()["replicas"]
    at_once(lambda replica: replica.stop(), replicas)
    assert len({replica.audit()[0]["chain"] for replica in replicas}) == 3
    log, [joined] = b.home / "audit.jsonl", b.audit("replica_join")

    a.vaultctl("audit", "verify")
    a.vaultctl("audit", "verify", "--replica", joined["replica"], log)
    names = {replica.audit("replica_join")[0]["replica"] for replica in replicas}
    assert coverage["covered"] == [joined["replica"]]
    assert sorted(coverage["missing"]) == sorted(names - {joined["replica"]})
    assert "no checkpoint" in a.vaultctl("audit", "verify", "--replica", "x", log, status=1).stderr
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    b.vaultctl("audit", "verify", status=1)


def test_a_session_s_own_listener_stays_with_the_replica_that_made_it(cluster, api):
    a, b, _ = cluster([api.rule()])
    path = a.root / "session.sock"
    a.session(listen=f"unix:{path}")
    a.stop()
    assert not path.exists()

    b.restart()
    assert not path.exists()
    a.start()
    assert path.exists()


def test_tokens_idempotency_keys_and_renewals_hold_at_every_replica(cluster, authority, api):
    replicas = a, b, c = cluster([api.rule()], control=control_settings(authority))
    token = make_token(a, "ci", "sessions")
    remotes = [Orchestrator(replica, authority, token) for replica in replicas]
    order = {"profile": "default", "ttl": "6s", "idempotency_key": "job 7"}

    replies = at_once(lambda remote: remote.call("POST", "/v1/sessions", order), remotes * 2)
    ends = time.monotonic() + 6

    assert sorted(reply.status for reply in replies) == [200] * 5 + [201]
    [(made, _)] = {(each.id, each.token) for each in (Session(a, one.json()) for one in replies)}
    api.handler = drip = Drip()
    stream = drip.begin(Session(c, replies[0].json()).tunnel(api))
    assert remotes[1].call("POST", f"/v1/sessions/{made}/renew", {"ttl": "1h"}).status == 200
    wait_for(lambda: time.monotonic() > ends + 0.6)
    drip.release()
    assert b"".join(stream) == Drip.LAST

    b.vaultctl("token", "revoke", "ci")
    assert [remote.call("GET", "/v1/sessions").status for remote in remotes] == [401] * 3


def test_a_replica_without_a_lease_takes_no_token(cluster, relay, authority):
    a, _, c = cluster([], lease=SHORT_LEASE, control=control_settings(authority))
    remote = Orchestrator(c, authority, make_token(a, "ci", "sessions"))

    with relay.silenced():
        a.vaultctl("token", "revoke", "ci")
        assert remote.call("GET", "/v1/sessions").json()["error"] == "not_ready"


def test_a_new_replica_s_manifest_does_not_undo_a_refresh(make_replica, database, api, provider):
    replicas = [make_replica().join(database) for _ in range(3)]
    manifest = replicas[0].root / "manifest.json"
    manifest.write_text(json.dumps({"version": 1, "credentials": [{
        "name": "api", "kind": "refresh-token", "hosts": [api.dest], "token_url": provider.url,
        "client_id": "app", "refresh_token": provider.refresh_tokens[0]}]}))

    def start(replica):
        replica.write_policy([api.rule(credential="api")])
        return replica.launch("--init", "--apply", manifest)

    session = at_once(start, replicas[:2])[0].session()
    assert bearer(session, api) == provider.tokens[0]
    start(replicas[2]).vaultctl("refresh", "api")

    assert bearer(session, api) == provider.tokens[1]
    assert sum(len(replica.audit("credential_put")) for replica in replicas) == 1


def test_replicas_that_declare_one_session_share_it(cluster, docs, api):
    listen = [{"address": "127.0.0.1:0", "session": {"profile": "default"}}]
    replicas = cluster(labelling(docs, api), listen=listen)

    [session] = replicas[0].control("GET", "/v1/sessions").json()

    assert all(f"session 'default' is {session['id']}" in replica.log for replica in replicas)


def test_the_gateway_has_neither_libpq_nor_the_password(make_replica, database, api):
    replica = make_replica(release_directory()).join(database)
    replica.write_policy([api.rule()])
    replica.launch("--init", wrapper=procfs.INSPECTABLE)
    assert replica.session().get(api.url()).verdict == OK
    password = database.server.password

    for pid, has_them in (replica.process.pid, True), (replica.gateway_pid, False):
        assert ("libpq" in (procfs.directory(pid) / "maps").read_text()) == has_them
        assert any(password.encode() in region for region in procfs.memory(pid)) == has_them
    files = replica.control("GET", "/v1/status").json()["files"]
    assert str(replica.config.parent / "password") in files, "`run` must hide it"
    assert password not in replica.log + json.dumps(replica.audit())
