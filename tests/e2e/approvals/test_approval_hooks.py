"""Approval hooks: announcing approvals, and the operator's classifier."""

import base64
import hmac
import json
import threading

import pytest

from harness import PATIENCE, respond, wait_for
from harness.approver import Approver, pending_id


@pytest.fixture
def hook(origin, proxy):
    made = origin("hook.test")
    made.secret = proxy.put("hooks", made)
    return made


def event_in(hook, request):
    identity, stamp = (request.headers.get(f"webhook-{name}") for name in ("id", "timestamp"))
    mac = hmac.digest(hook.secret.encode(), f"{identity}.{stamp}.".encode() + request.body,
                      "sha256")
    assert request.headers.get("webhook-signature") == "v1," + base64.b64encode(mac).decode()
    return request.json()


def decides(decision):
    return respond(json.dumps({"decision": decision}))


def classified(proxy, hook, rules, **settings):
    approvals = {"hold": "0s", "classifier": hook.url(), "secret": "hooks"}
    return proxy.serve(rules, approvals=approvals, **settings)


def post(session, api, target="/", body="some text"):
    return session.request("POST", api.url(target), body=body)


def test_a_signed_webhook_announces_and_cannot_approve(proxy, api, hook):
    def fail_once(exchange):
        exchange.respond('{"decision": "allow"}', status=500 if len(hook.requests) == 1 else 200)
    hook.handler = fail_once
    session = proxy.serve([api.rule(action="ask")],
                          approvals={"hold": "0s", "webhook": hook.url("/new"), "secret": "hooks"})
    approval = pending_id(post(session, api))
    wait_for(lambda: len(hook.requests) == 2 and hook.requests[1].complete, "the second attempt")
    event = event_in(hook, hook.requests[1])
    assert (event["type"], event["data"]["id"]) == ("approval.pending", approval)
    assert "answered 500" in proxy.log and b"some text" not in hook.received
    hook.wait_closed()
    assert pending_id(post(session, api)) == approval
    proxy.stop()
    assert hook.targets == ["/new", "/new"] and api.connections == []


def test_a_command_announces_without_a_shell(proxy, api):
    told = proxy.root / "told"
    script = 'printf "%s\\n" "$1" "$2" "$VAULTPROXY_KEY_FILE" "$(cat)" > "$0.new"; mv "$0.new" "$0"'
    command = ["sh", "-c", script, str(told), "$HOME; *"]
    session = proxy.serve([api.rule(action="ask")], approvals={"hold": "0s", "command": command})
    approval = pending_id(post(session, api, "/$(id)"))
    wait_for(told.exists, "the command")
    literal, summary, key_file, document = told.read_text().splitlines()
    assert (literal, key_file) == ("$HOME; *", "")
    assert summary == f"{approval}: session {session.id} asks for POST on {api.authority}"
    assert json.loads(document)["url"] == api.url("/$(id)")


def test_announcements_that_fail_say_why_and_lose_nothing(proxy, api):
    approvals = {"hold": "0s", "command": ["/nonexistent"], "webhook": api.url(), "secret": "hooks"}
    session = proxy.serve([api.rule(action="ask")], approvals=approvals)
    approval = pending_id(post(session, api))
    proxy.wait_log("could not be started")
    proxy.wait_log(f"vaultctl put hooks --host {api.url('')}")
    Approver(proxy).approve(approval)
    assert post(session, api).status == 200


def test_the_classifier_allows_denies_or_asks(proxy, api, hook):
    session = classified(proxy, hook, [api.rule(action="auto")])
    hook.handler = decides("allow")
    assert post(session, api, "/allowed").status == 200
    event = event_in(hook, hook.requests[0])
    assert event["type"] == "approval.classify" and "some text" in event["data"]["preview"]
    assert proxy.audit("approval_classify", approval=event["data"]["id"], decision="allow")
    proxy.wait_audit(approval=event["data"]["id"], decision="allow")

    hook.handler = decides("deny")
    assert post(session, api, "/denied").verdict == (403, "approval_denied")
    hook.handler = decides("ask")
    approval = pending_id(post(session, api, "/asked"))
    hook.handler = decides("allow")
    assert pending_id(post(session, api, "/asked")) == approval
    assert len(hook.requests) == 3 and api.targets == ["/allowed"]


def test_a_client_that_left_while_the_classifier_thought_is_not_waiting(proxy, api, hook, approver):
    has_left = threading.Event()
    hook.handler = lambda exchange: has_left.wait(PATIENCE) and decides("ask")(exchange)
    session = proxy.serve([api.rule(action="auto")],
                          approvals={"classifier": hook.url(), "secret": "hooks"})
    client = session.tunnel(api)
    client.send_request("POST", "/", (), "text")
    wait_for(lambda: hook.requests, "the classifier's call")
    client.close()
    proxy.wait_audit(reason="client_closed")

    has_left.set()

    assert approver.show(approver.wait())["waiting"] is False


def test_a_classifier_that_fails_means_ask(proxy, api, hook):
    session = classified(proxy, hook, [api.rule(action="auto")])
    failures = [respond('{"decision": "allow"}', status=500), respond("allow"), decides("Allow"),
                decides(True), respond('{"decision": "deny", "decision": "allow"}'),
                lambda exchange: exchange.close()]
    for number, hook.handler in enumerate(failures):
        pending_id(post(session, api, f"/{number}"))
    lines = proxy.audit("approval_classify", decision="ask")
    assert len(lines) == len(failures) and all(line["detail"] for line in lines)
    hook.handler = decides("allow")
    proxy.vaultctl("rm", "hooks")
    pending_id(post(session, api, "/unsigned"))
    assert api.connections == []


def test_the_classifier_decides_only_what_auto_asks_and_it_can_see(proxy, api, hook):
    hook.handler = decides("allow")
    rules = [api.rule(paths=["/deny"], action="deny"), api.rule(paths=["/ask"], action="ask"),
             api.rule(action="auto")]
    session = classified(proxy, hook, rules,
                         global_={"ask": [{"host": api.dest, "paths": ["/global"]}]})
    assert post(session, api, "/deny").verdict == (403, "rule_deny")
    pending_id(post(session, api, "/ask"))
    pending_id(post(session, api, "/global"))
    pending_id(post(session, api, "/large", "word " * 20000))
    assert session.get(api.url("/read")).status == 200
    assert hook.connections == [] and api.targets == ["/read"]


def test_the_classifier_is_not_asked_about_a_flow(proxy, api, hook):
    hook.handler = decides("allow")
    profile = {"labels": ["private"], "flows": {"private": "ask"},
               "rules": [api.rule(action="auto")]}
    classified(proxy, hook, [api.rule()], profiles={"labelled": profile})
    session = proxy.session("labelled")
    pending_id(post(session, api))
    pending_id(session.get(api.url()))
    assert hook.connections == [] and api.connections == []


def test_a_silent_classifier_gets_few_calls_and_then_a_person_is_asked(proxy, api, hook):
    hook.handler = lambda exchange: exchange.hold()
    session = classified(proxy, hook, [api.rule(action="auto")])
    waiting = [session.tunnel(api) for _ in range(8)]
    for number, client in enumerate(waiting):
        client.send_request("POST", f"/{number}", (), "text")
    wait_for(lambda: len(hook.requests) == len(waiting), "the classifier's calls")
    pending_id(post(session, api, "/one-more"))
    proxy.wait_log("too many calls")
    for client in waiting:
        pending_id(client.read_response())
    assert len(proxy.audit("approval_classify", decision="ask")) == len(waiting)
    assert len(hook.requests) == len(waiting) and api.connections == []


def test_an_allowance_that_comes_after_revocation_sends_nothing(proxy, api, hook):
    revoked = threading.Event()

    def allow_late(exchange):
        revoked.wait(PATIENCE)
        decides("allow")(exchange)
    hook.handler = allow_late
    session = classified(proxy, hook, [api.rule(action="auto")])
    session.tunnel(api).send_request("POST", "/", (), "text")
    wait_for(lambda: hook.requests, "the classifier's call")
    session.revoke()
    revoked.set()
    proxy.wait_audit("approval_classify", decision="allow")
    proxy.stop()
    assert api.connections == []


def test_the_proxy_stops_while_a_webhook_is_silent(proxy, api, hook):
    hook.handler = lambda exchange: exchange.hold()
    session = proxy.serve([api.rule(action="ask")],
                          approvals={"hold": "0s", "webhook": hook.url(), "secret": "hooks"})
    pending_id(post(session, api))
    wait_for(lambda: hook.requests, "the announcement")
    proxy.stop()
    hook.wait_closed()


@pytest.mark.parametrize("approvals, complaint", [
    ({"webhook": "https://hook.test/"}, "give its name as 'secret'"),
    ({"secret": "other"}, "nothing to sign"),
    ({"classifier": "https://me:pw@hook.test/", "secret": "other"}, "no user name"),
    ({"webhook": "https://hook.test/", "secret": "hooks"}, "no rule may use 'hooks'"),
    ({"command": "notify-send hello"}, "write it as a list"),
    ({"command": ["bin/notify"]}, "absolute path"),
])
def test_bad_settings_are_refused(make_proxy, approvals, complaint):
    proxy = make_proxy()
    proxy.write_policy([{"host": "hook.test", "credential": "hooks"}], approvals=approvals)
    assert complaint in proxy.vaultproxy("check", status=1).stderr
