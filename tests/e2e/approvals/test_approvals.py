"""Approvals: a request that needs a person is sent once, unchanged, or not at all."""

import concurrent.futures
import contextlib
import gzip
import io
import json
import os
import pwd
import re
import sqlite3

from harness import JSON, LAST_CHUNK, SOURCE, chunk, closed_port, make_secret, respond, wait_for
from harness.approver import AT_ONCE, pending_id
from harness.http2 import H2Client

USED = (403, "approval_used")


def asking(api, **settings):
    return api.rule(**{"name": "merge", "action": "ask", **settings})


def merge(session, api, target="/merge", headers=(), body='{"sha": "abc"}', method="PUT"):
    return session.request(method, api.url(target), headers, body)


def hold(session, api, target="/merge"):
    """A client that has sent what merge() sends, and has not read an answer."""
    client = session.tunnel(api)
    client.send_request("PUT", target, (), '{"sha": "abc"}')
    return client


def test_a_held_request_is_sent_once_it_is_approved(proxy, api, approver):
    secret = proxy.put("api", api)
    session = proxy.serve([asking(api, credential="api")])
    client = hold(session, api, "/merge?note=private")
    approval = approver.wait()
    listed, = json.loads(proxy.vaultctl("approval", "list", "--json").stdout)
    assert (listed["id"], listed["session"], listed["rule"]) == (approval, session.id, "merge")
    assert (listed["method"], listed["url"]) == ("PUT", api.url("/merge?note=private"))
    assert approval in proxy.vaultctl("approval", "list").stdout
    assert '{"sha": "abc"}' in proxy.vaultctl("approval", "show", approval).stdout
    assert api.connections == []

    approver.approve(approval, "--by", "Alice A.")
    assert client.read_response().verdict == (200, None)
    sent, = api.requests
    assert (sent.body, sent.headers.get("Authorization")) == (b'{"sha": "abc"}', f"Bearer {secret}")

    request, = proxy.wait_audit(approval=approval, decision="allow")
    asked, = proxy.audit("approval_request", approval=approval, session=session.id, path="/merge")
    grant, = proxy.audit("approval_grant", approval=approval, by="Alice A.", scope="once")
    assert (grant["uid"], grant["user"]) == (os.geteuid(), pwd.getpwuid(os.geteuid()).pw_name)
    assert asked["seq"] < grant["seq"] < request["seq"]
    assert "private" not in (proxy.home / "audit.jsonl").read_text()
    proxy.vaultctl("audit", "verify")


def test_a_denial_answers_the_held_request_and_its_retries(proxy, api, approver):
    session = proxy.serve([asking(api)])
    client = hold(session, api)
    approval = approver.wait()
    approver.deny(approval)
    assert client.read_response().verdict == (403, "approval_denied")
    assert merge(session, api).verdict == (403, "approval_denied")
    assert "already decided" in approver.approve(approval, status=1).stderr
    denial, = proxy.audit("approval_deny", approval=approval, uid=os.geteuid())
    assert "taken_back" not in denial
    assert api.connections == []


def test_a_retry_after_the_hold_uses_the_same_approval_once(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals={"hold": "50ms"})
    approval = pending_id(merge(session, api))
    assert pending_id(merge(session, api)) == approval
    approver.approve(approval)
    assert api.connections == []
    assert merge(session, api).status == 200
    assert merge(session, api).verdict == USED
    assert api.targets == ["/merge"]
    assert len(proxy.audit("approval_request")) == 1


def test_a_client_that_gave_up_sends_nothing_until_it_retries(proxy, api, approver):
    session = proxy.serve([asking(api)])
    with hold(session, api):
        approval = approver.wait()
    proxy.wait_audit(outcome="not_sent")
    approver.approve(approval)
    assert approver.show(approval)["state"] == "approved" and api.connections == []
    assert merge(session, api).status == 200
    assert api.targets == ["/merge"]


def test_of_concurrent_retries_on_two_workers_one_is_sent(proxy, api, approver):
    session = proxy.serve([asking(api)], workers=2)
    held = [hold(session, api) for _ in range(6)]
    approval = approver.wait()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        racing = [pool.submit(merge, session, api) for _ in range(6)]
        approver.approve(approval)
        answers = [each.result() for each in racing] + [each.read_response() for each in held]
    assert sorted(answer.verdict for answer in answers) == [(200, None)] + 11 * [USED]
    assert api.targets == ["/merge"]


def test_every_state_survives_a_crash(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    approval = pending_id(merge(session, api))
    proxy.kill()
    proxy.start()
    assert pending_id(merge(session, api)) == approval
    proxy.kill()
    approver.approve(approval)
    assert proxy.audit("approval_grant", approval=approval)

    proxy.start()
    api.handler = lambda exchange: exchange.hold()
    hold(session, api)
    wait_for(lambda: api.requests, "the request")
    proxy.kill()
    proxy.start()
    assert merge(session, api).verdict == USED
    assert api.targets == ["/merge"]


def test_a_proxy_that_stops_answers_the_requests_that_it_holds(proxy, api, approver):
    client = hold(proxy.serve([asking(api)]), api)
    approval = approver.wait()
    proxy.process.terminate()
    assert pending_id(client.read_response()) == approval
    client.close()
    proxy.wait()
    assert api.connections == []


def test_any_change_needs_an_approval_of_its_own(proxy, api, origin, approver):
    other = origin("other.test")
    session = proxy.serve([asking(api, host=[api.dest, other.dest])], approvals=AT_ONCE)
    approval = pending_id(merge(session, api))
    approver.approve(approval)
    altered = [
        merge(session, api, body='{"sha": "abd"}'), merge(session, api, body='{"sha": "abc"} '),
        merge(session, api, "/merge/"), merge(session, api, "/merge?force=1"),
        merge(session, api, method="POST"), merge(session, api, headers={"X-Force": "1"}),
        merge(session, other), merge(proxy.session(), api),
    ]
    assert len({approval, *map(pending_id, altered)}) == 1 + len(altered)
    assert api.connections == other.connections == []
    assert merge(session, api).status == 200


def test_the_fields_left_out_of_the_digest_carry_nothing(proxy, api, approver):
    guide = (SOURCE / "docs/reference/approvals.md").read_text()
    names = re.findall("`(.*?)`", re.search(r"(.*) \| dropped from the request", guide)[1])
    assert len(names) == 11
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    approver.approve(pending_id(merge(session, api, headers={name: "first" for name in names})))
    assert merge(session, api, headers={name: "smuggled" for name in names}).status == 200
    assert b"smuggled" not in api.received


def test_a_retry_may_be_framed_otherwise_but_its_trailers_are_dropped(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    approval = pending_id(merge(session, api))
    client = session.tunnel(api)
    client.send_request("PUT", "/merge", {"Transfer-Encoding": "chunked"})
    client.send(chunk('{"sha"') + chunk(': "abc"}') + LAST_CHUNK)
    assert pending_id(client.read_response()) == approval
    approver.approve(approval)
    reply = H2Client(session, api).request("PUT", "/merge", body=b'{"sha": "abc"}',
                                           trailers=[("x-note", "smuggled")])
    assert reply.status == 200
    assert api.requests[0].body == b'{"sha": "abc"}' and b"smuggled" not in api.received


def test_curl_uploads_what_was_approved(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    upload = proxy.root / "upload"
    upload.write_text("some words " * 200000)
    command = ("--http1.1", "--upload-file", upload, api.url("/file"))
    approver.approve(json.loads(session.curl(*command).stdout)["approval"])
    assert session.curl(*command).stdout == "ok"
    assert [request.body for request in api.requests] == [upload.read_bytes()]


def test_a_read_is_approved_once_and_can_then_be_asked_again(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    first = pending_id(session.get(api.url()))
    approver.approve(first)
    assert session.get(api.url()).status == 200
    assert pending_id(session.get(api.url())) != first
    assert api.targets == ["/"]


def test_an_origin_that_is_down_does_not_use_the_approval_up(proxy, api, approver):
    with closed_port() as port:
        session = proxy.serve([asking(api, host=f"api.test:{port}")], approvals=AT_ONCE)
        url = f"https://api.test:{port}/"
        approval = pending_id(session.request("DELETE", url))
        approver.approve(approval)
        assert session.request("DELETE", url).verdict == (502, "upstream_unreachable")
    assert approver.show(approval)["state"] == "approved"


def test_nothing_that_a_sandbox_sends_approves(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    approval = pending_id(merge(session, api))
    path = f"/v1/approvals/{approval}/approve"
    assert session.request("POST", "http://vaultproxy.invalid" + path, body="{}").status >= 400
    assert proxy.client().request("POST", path, session.authorization, "{}").status >= 400
    pending_id(merge(session, api, headers={"Approval": approval, "X-Approval-Id": approval}))
    assert pending_id(merge(session, api)) == approval
    assert "no such approval" in approver.approve("a-0000000000000000", status=1).stderr
    assert api.connections == []


def test_a_row_copied_in_the_store_approves_nothing(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    granted, forged = (pending_id(merge(session, api, target)) for target in ("/a", "/b"))
    approver.approve(granted)
    proxy.stop()
    store = proxy.home / "vault.db"
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        assert db.execute("UPDATE records SET value = (SELECT value FROM records WHERE name = ?) "
                          "WHERE name = ?", (granted, forged)).rowcount == 1
    proxy.start()
    assert f"approval {forged} is damaged" in proxy.log
    assert pending_id(merge(session, api, "/b")) not in (granted, forged)
    assert api.connections == []


def test_approvals_end_with_their_session(proxy, api, approver):
    session = proxy.serve([asking(api)])
    with hold(session, api, "/early"):
        granted = approver.wait()
    proxy.wait_audit(outcome="not_sent")
    approver.approve(granted)
    client = hold(session, api)
    waiting = approver.wait()
    session.revoke()
    assert client.read_response().verdict == (407, "session_revoked")
    assert "no such approval" in approver.approve(waiting, status=1).stderr
    assert merge(session, api, "/early").status == 407
    assert approver.listing("?all=true") == []
    proxy.wait_audit("approval_void", 2, cause="session_ended")
    assert api.connections == []


def test_approvals_expire(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals={"hold": "0s", "ttl": "2s"})
    granted = pending_id(merge(session, api))
    assert proxy.control("POST", f"/v1/approvals/{granted}/approve").status == 200
    ignored = pending_id(merge(session, api, "/other"))
    proxy.wait_audit("approval_void", 2, cause="expired")
    approver.approve(ignored, status=1)
    assert pending_id(merge(session, api)) != granted
    assert api.connections == []


def test_pending_approvals_are_capped_for_each_session(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals={"hold": "0s", "pending": 2})
    first, _ = (pending_id(merge(session, api, target)) for target in ("/1", "/2"))
    assert merge(session, api, "/3").verdict == (429, "too_many_approvals")
    assert pending_id(merge(session, api, "/1")) == first
    pending_id(merge(proxy.session(), api, "/3"))
    approver.deny(first)
    pending_id(merge(session, api, "/3"))


def test_global_policy_is_checked_again(proxy, api, approver):
    client = hold(proxy.serve([asking(api)]), api)
    approval = approver.wait()
    proxy.reload([asking(api)], global_={"deny": [{"host": api.dest}]})
    approver.approve(approval)
    assert client.read_response().verdict == (403, "global_deny")
    assert api.connections == []


def test_labels_are_checked_again(proxy, api, origin, approver):
    source = origin("source.test")
    rules = [asking(api), source.rule(labels=["private"], accepts=["private"])]
    session = proxy.start(profiles={"default": {"flows": {"private": "deny"}, "rules": rules}}
                          ).session()
    client = hold(session, api)
    approval = approver.wait()
    assert session.get(source.url()).status == 200
    approver.approve(approval)
    assert client.read_response().verdict == (403, "flow_not_allowed")
    assert api.requests == []


def test_the_budget_is_checked_at_sending_and_waiting_costs_nothing(proxy, api, approver):
    rules = [api.rule(methods=["GET"]), asking(api)]
    session = proxy.start(profiles={"default": {"budget": {"requests": 1}, "rules": rules}}
                          ).session()
    client = hold(session, api)
    approval = approver.wait()
    assert session.get(api.url("/read")).status == 200
    approver.approve(approval)
    assert client.read_response().verdict == (429, "budget_exceeded")
    assert api.targets == ["/read"]


def test_an_approved_request_is_not_repeated_after_a_401(proxy, api, approver):
    proxy.vaultctl("source", "api", "--host", api.dest, "--", "openssl", "rand", "-hex", "20")
    session = proxy.serve([api.rule(paths=["/free"], credential="api"),
                           asking(api, credential="api")], approvals=AT_ONCE)
    api.handler = respond("no", status=401)
    approver.approve(pending_id(session.request("DELETE", api.url("/once"))))
    assert session.request("DELETE", api.url("/once")).status == 401
    assert api.targets == ["/once"]


def test_the_approver_sees_no_secret_and_no_control_character(proxy, api, approver):
    secret = proxy.put("api", api)
    own = make_secret()
    session = proxy.serve([asking(api, credential="api")], approvals=AT_ONCE)
    body = f"{secret} \x1b[2J\r\x9b\u202e\nrule        harmless".encode()
    approval = pending_id(merge(session, api, headers={"Authorization": own}, body=body))
    shown = proxy.vaultctl("approval", "show", approval).stdout
    assert secret not in shown and own not in shown
    assert shown.replace("\n", "").isprintable() and shown.isascii()
    assert [line for line in shown.splitlines() if line.startswith("rule")] == ["rule        merge"]
    assert "harmless" in shown and "WARNING" not in shown
    assert not any(b"harmless" in path.read_bytes() for path in proxy.home.glob("*.db*"))

    large = pending_id(merge(session, api, body="word " * 20000))
    assert "holds more than is shown" in proxy.vaultctl("approval", "show", large).stdout


def test_a_rule_is_remembered_only_where_it_allows_that(proxy, api, approver):
    rules = [asking(api, paths=["/merge/*"], remember=True), asking(api, name="rest")]
    session = proxy.serve(rules, approvals=AT_ONCE,
                          global_={"ask": [{"host": api.dest, "methods": ["DELETE"]}]})
    strict = pending_id(merge(session, api, "/other"))
    assert "cannot be remembered" in approver.approve(strict, "--remember", status=1).stderr
    first, _ = (pending_id(merge(session, api, f"/merge/{n}")) for n in (1, 2))
    approver.approve(first, "--remember")
    assert [each["id"] for each in approver.listing()] == [strict]
    proxy.restart()

    assert [merge(session, api, f"/merge/{n}").status for n in (1, 2, 3)] == [200] * 3
    proxy.wait_audit(count=3, approval=first, decision="allow")
    assert pending_id(merge(session, api, "/other")) == strict
    pending_id(merge(proxy.session(), api, "/merge/1"))
    approver.approve(pending_id(merge(session, api, "/merge/1", method="DELETE")), "--remember",
                     status=1)
    approver.deny(first)
    pending_id(merge(session, api, "/merge/4"))
    assert api.targets == ["/merge/1", "/merge/2", "/merge/3"]


def test_global_ask_binds_a_live_session_and_deny_beats_it(proxy, api, approver):
    rules = [api.rule(paths=["/never"], action="deny"), api.rule()]
    session = proxy.serve(rules)
    proxy.reload(rules, approvals=AT_ONCE,
                 global_={"ask": [{"host": api.dest, "methods": ["PUT"]}]})
    assert session.get(api.url("/read")).status == 200
    assert merge(session, api, "/never").verdict == (403, "rule_deny")
    approver.approve(pending_id(merge(session, api)))
    assert merge(session, api).status == 200
    assert api.targets == ["/read", "/merge"]


def test_a_flow_asks_once_the_session_holds_its_label(proxy, api, origin, approver):
    source = origin("source.test")
    rules = [api.rule(), source.rule(labels=["private"], accepts=["private"])]
    session = proxy.start(profiles={"default": {"flows": {"private": "ask"}, "rules": rules}},
                          approvals=AT_ONCE).session()
    assert merge(session, api, "/before").status == 200
    assert session.get(source.url()).status == 200
    approval = pending_id(merge(session, api, "/after"))
    assert "private" in approver.show(approval)["cause"]
    assert api.targets == ["/before"]
    approver.approve(approval)
    assert merge(session, api, "/after").status == 200


def test_an_approval_does_not_cover_a_label_that_came_later(proxy, api, origin, approver):
    source = origin("source.test")
    rules = [asking(api), source.rule(labels=["private"], accepts=["private"])]
    session = proxy.start(profiles={"default": {"flows": {"private": "ask"}, "rules": rules}},
                          approvals=AT_ONCE).session()
    early = pending_id(merge(session, api))
    approver.approve(early)
    assert session.get(source.url()).status == 200
    assert pending_id(merge(session, api)) != early
    assert api.connections == []


def test_a_child_is_asked_for_what_its_parent_would_be(proxy, api, approver):
    parent = proxy.serve([asking(api)], approvals=AT_ONCE,
                         profiles={"lax": {"rules": [api.rule(name="any", remember=True,
                                                              action="auto")]}})
    child = proxy.session("lax", parent=parent.id)
    approver.approve(pending_id(merge(parent, api)))
    approval = pending_id(merge(child, api))
    approver.approve(approval, "--remember", status=1)
    approver.approve(approval)
    parent.revoke()
    assert merge(child, api).status == 407
    assert api.connections == []


def test_auto_passes_reads_and_asks_for_the_rest(proxy, api):
    session = proxy.serve([asking(api, action="auto")], approvals=AT_ONCE)
    for method in ("GET", "HEAD", "OPTIONS"):
        assert session.request(method, api.url()).status == 200
    for method in ("POST", "PUT", "PATCH", "DELETE", "PURGE"):
        pending_id(session.request(method, api.url()))
    pending_id(session.request("GET", api.url(), body="a body"))
    assert [request.method for request in api.requests] == ["GET", "HEAD", "OPTIONS"]


def test_the_control_api_refuses_a_malformed_decision(proxy, api, approver):
    session = proxy.serve([asking(api)], approvals=AT_ONCE)
    approval = pending_id(merge(session, api))
    path = f"/v1/approvals/{approval}"
    for body in ({"remember": "yes"}, {"by": "a\x1bb"}, {"by": ""}, {"user": "root"}, b"[]", b"{"):
        assert proxy.control("POST", path + "/approve", body).status == 400
    assert proxy.control("GET", path + "/approve").status == 405
    assert proxy.control("POST", path + "/approve/x").status == 404
    assert approver.show(approval)["state"] == "pending"
    assert approver.listing("?owner=bob") == []


def test_a_childs_protocol_does_not_make_a_read_of_its_parents_write(proxy, api):
    queries = {"graphql": {"query": "allow"}}
    parent = proxy.serve([api.rule(paths=["/graphql"], action="auto", **queries),
                          api.rule(action="auto")], approvals=AT_ONCE,
                         profiles={"queries": {"rules": [api.rule(**queries)]}})
    child = proxy.session("queries", parent=parent.id)
    query = {"headers": JSON, "body": '{"query": "{ viewer }"}'}
    for session in (parent, child):
        pending_id(merge(session, api, "/forks", method="POST", **query))
        assert merge(session, api, "/graphql", method="POST", **query).status == 200
    assert api.targets == ["/graphql"] * 2


def test_the_approver_of_a_flow_is_told_of_bytes_that_are_not_shown(proxy, api, approver):
    profile = {"labels": ["private"], "flows": {"private": "ask"}, "rules": [api.rule()]}
    session = proxy.start(profiles={"default": profile}, approvals=AT_ONCE).session()
    document = "the private document"
    zipped = io.BytesIO()
    with gzip.GzipFile(document, "wb", fileobj=zipped) as file:
        file.write(b"harmless")

    def shown(**request):
        return approver.show(pending_id(merge(session, api, **request)))

    assert not shown()["preview_cut"]
    in_field = shown(headers={"Cookie": document})
    assert in_field["preview_cut"] and f"*** ({len(document)} bytes)" in in_field["preview"]
    in_coding = shown(headers={"Content-Encoding": "gzip"}, body=zipped.getvalue())
    assert not in_coding["preview_cut"] and in_coding["preview"].endswith("\nharmless")


def test_the_approver_of_a_small_push_is_told_that_its_pack_is_not_shown(proxy, api, approver):
    session = proxy.serve([asking(api, git={"push": ["refs/heads/*"]})], approvals=AT_ONCE)
    command = f"{'0' * 40} {'1' * 40} refs/heads/topic"
    push = merge(session, api, "/app.git/git-receive-pack",
                 {"Content-Type": "application/x-git-receive-pack-request"},
                 f"{len(command) + 4:04x}{command}0000PACK and its objects", "POST")
    shown = approver.show(pending_id(push))
    assert "objects" not in shown["preview"] and shown["preview_cut"]


def test_an_approved_chunked_body_over_the_budget_never_starts(proxy, api, approver):
    session = proxy.serve([asking(api, budget={"upload": "1KiB"})], approvals=AT_ONCE)

    def send():
        client = session.tunnel(api)
        client.send_request("PUT", "/", {"Transfer-Encoding": "chunked"})
        client.send(chunk(b"word " * 400) + LAST_CHUNK)
        return client.read_response()

    approval = pending_id(send())
    approver.approve(approval)
    assert send().verdict == (429, "budget_exceeded")
    assert api.connections == [] and approver.show(approval)["state"] == "approved"


def test_odd_names_in_a_protocol_harm_neither_process(proxy, api, approver):
    everything = {"*": "allow"}
    rules = [asking(api, paths=["/mcp"], mcp={"tools": everything, "resources": everything}),
             asking(api, name="code", git={"push": ["refs/heads/**"]})]
    session = proxy.serve(rules, approvals={**AT_ONCE, "pending": 64})
    gateway = proxy.gateway_pid
    for name in ("", "\0", "a\nb", "\u202e", "é" * 200, "x" * 512, "x" * 5000, 7, None, ["x"]):
        for method in ("tools/call", "resources/read", "tasks/get", name):
            call = {"jsonrpc": "2.0", "id": 1, "method": method,
                    "params": {"name": name, "uri": name, "taskId": name}}
            answers = merge(session, api, "/mcp", JSON, json.dumps([call] * 32), "POST")
            assert b"mcp_" in answers.body or b"approval_pending" in answers.body
    for ref in (b"\xff\xfe", b"\xc2\x9b", b"x" * 900):
        command = b"0" * 40 + b" " + b"1" * 40 + b" refs/heads/" + ref
        assert merge(session, api, "/app.git/git-receive-pack",
                     {"Content-Type": "application/x-git-receive-pack-request"},
                     b"%04x%s0000PACK" % (len(command) + 4, command), "POST").status == 403
    assert {"resources/read", "git push"} <= {each["operation"].split(",")[0]
                                              for each in approver.listing()}
    assert proxy.gateway_pid == gateway and api.connections == []
