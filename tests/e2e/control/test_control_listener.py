"""The control listener, its tokens, and vaultctl on another machine."""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import signal
import socket
import ssl

import pytest

from harness import Authority, Client, closed_port, make_secret, procfs, wait_for
from harness.approver import pending_id
from harness.orchestrator import SCOPES, Orchestrator, control_settings, make_token, refusal
from harness.provider import Provider, bearer
from harness.session import Session
from harness.store import damage_row


@pytest.fixture
def serve(proxy, authority):
    """Starts the proxy, and returns an orchestrator whose token "ci" has every scope."""
    def start(rules=(), control=None, **settings):
        proxy.start(list(rules), control=control or control_settings(authority), **settings)
        return Orchestrator(proxy, authority, make_token(proxy, "ci", *SCOPES))
    return start


def listener_pids(proxy):
    return proxy.pids("vaultproxy-ctl")


def test_vaultctl_runs_a_whole_job_from_another_machine(proxy, serve, api):
    remote = serve([api.rule(methods=["GET"], credential="api"),
                    api.rule(methods=["POST"], action="ask")], approvals={"hold": "0s"})
    secret = make_secret()
    remote.vaultctl("put", "api", "--host", api.dest, "--owner", "a/b", stdin=secret)
    session = Session(proxy, json.loads(remote.vaultctl(
        "session", "create", "--profile", "default", "--owner", "a/b", "--ttl", "1m",
        "--json").stdout))
    assert bearer(session, api) == secret
    assert remote.vaultctl("ca", "export").stdout == (proxy.home / "ca.pem").read_text()

    approval = pending_id(session.request("POST", api.url("/merge"), body="x"))
    assert approval in remote.vaultctl("approval", "list").stdout
    remote.vaultctl("approval", "approve", approval, "--by", "alice")
    assert session.request("POST", api.url("/merge"), body="x").status == 200
    remote.vaultctl("session", "renew", session.id, "--ttl", "5m")
    remote.vaultctl("session", "revoke", session.id)
    assert session.get(api.url()).status == 407
    remote.vaultctl("rm", "api", "--owner", "a/b")
    remote.vaultctl("halt")
    proxy.vaultctl("resume")

    assert [line["event"] for line in proxy.audit(actor="ci", actor_address="127.0.0.1")] == [
        "credential_put", "session_create", "approval_grant", "session_renew", "session_revoke",
        "credential_remove", "halt"]
    grant, = proxy.audit("approval_grant")
    assert (grant["user"], grant["uid"], grant["by"]) == ("token:ci", None, "alice")
    assert "actor" not in proxy.audit("resume")[0]
    assert list((proxy.root / "elsewhere").iterdir()) == []
    proxy.vaultctl("audit", "verify")


def test_a_token_is_shown_once_outlasts_a_restart_and_ends_when_revoked(proxy, authority):
    token = proxy.vaultctl("token", "create", "ci", "--scope", "sessions").stdout.strip()
    assert "revoke that token" in proxy.vaultctl("token", "create", "ci", "--scope", "approvals",
                                                 status=1).stderr
    proxy.vaultctl("backup", proxy.root / "backup")
    remote = Orchestrator(proxy.start([], control=control_settings(authority)), authority, token)
    session = remote.session()
    listing = proxy.vaultctl("token", "list", "--json").stdout
    assert [(each["name"], each["scopes"]) for each in json.loads(listing)] == [
        ("ci", ["sessions"])]

    proxy.vaultctl("token", "revoke", "ci")
    assert refusal(remote.call("GET", "/v1/sessions")) == (401, "token_required")
    assert proxy.control("GET", f"/v1/sessions/{session.id}").json()["state"] == "active"
    proxy.stop()
    proxy.vaultctl("restore", proxy.root / "backup", "--force")
    proxy.start()
    assert remote.call("GET", "/v1/sessions").status == 401

    stored = proxy.stored_bytes()
    assert token.split("_")[1].encode() not in stored + (listing + proxy.log).encode()
    assert [line["event"] for line in proxy.audit(name="ci")] == ["token_create", "token_revoke"]


def test_a_wrong_expired_or_damaged_token_opens_nothing(proxy, authority, serve):
    remote = serve()
    other = make_token(proxy, "other", "approvals")
    brief = proxy.control("POST", "/v1/tokens/brief", {"scopes": SCOPES, "ttl": "1ms"}).json()
    damaged = make_token(proxy, "damaged", *SCOPES)
    session = remote.session()
    proxy.stop()
    damage_row(proxy, "token", "damaged")
    proxy.start()

    wrong = ["", "ci", remote.token[:-1], remote.token.upper(), other.replace("_other", "_ci"),
             brief["token"], damaged, session.token]
    for token in wrong:
        reply = Orchestrator(proxy, authority, token).call("GET", "/v1/nowhere")
        assert refusal(reply) == (401, "token_required")
        assert reply.headers.get("WWW-Authenticate") == "Bearer"
    assert remote.call("GET", "/v1/sessions").status == 200
    assert {each["name"]: each["state"] for each in proxy.control("GET", "/v1/tokens").json()} == {
        "ci": "active", "other": "active", "brief": "expired", "damaged": "damaged"}
    assert len(proxy.audit("control_denied", actor=None, actor_address="127.0.0.1")) == len(wrong)


def test_a_revocation_binds_a_call_that_has_begun(proxy, serve):
    remote = serve()
    body = b'{"profile": "default"}'
    with remote.connect() as client:
        client.send_request("POST", "/v1/sessions", {
            **remote.authorization, "Content-Length": len(body), "Expect": "100-continue"})
        assert client.read_response().status == 100
        proxy.vaultctl("token", "revoke", "ci")
        client.send(body)
        assert client.read_response().status == 401
    assert proxy.control("GET", "/v1/sessions").json() == []


def test_refusals_past_the_rate_are_counted(proxy, authority, serve):
    remote = serve(limits={"denial_rate": "1/s"})
    stranger, calls = Orchestrator(proxy, authority, ""), 0

    def counted():
        return sum(1 + line["omitted"] for line in proxy.audit("control_denied", actor=None))

    def has_omitted_some():
        nonlocal calls
        calls += 1
        assert stranger.call("GET", "/v1/sessions").status == 401
        return counted() < calls
    wait_for(has_omitted_some, "refusals that have no line yet")
    wait_for(lambda: counted() == calls, "their count, with no further call")

    assert remote.call("DELETE", "/v1/tokens/ci?x=y").status == 403
    line, = proxy.audit("control_denied", actor="ci")
    assert (line["method"], line["path"], line["reason"]) == (
        "DELETE", "/v1/tokens/ci", "local_only")

    wait_for(has_omitted_some, "refusals that have no line yet")
    proxy.stop()
    assert counted() == calls


def test_a_token_cannot_read_a_file_run_a_command_or_bind_a_socket(proxy, serve, api):
    remote = serve([api.rule()])
    file, mark, path = (proxy.root / name for name in ("file", "mark", "s.sock"))
    file.write_text(make_secret())
    command = {"kind": "command", "command": ["touch", str(mark)], "hosts": [api.dest]}
    for body in [
        command, {"kind": "file", "file": str(file)},
        {"kind": "token-exchange", "token_file": str(file), "token_url": "https://idp.test/t"},
        {"kind": "aws-web-identity", "token_file": str(file), "role_arn": "arn:aws:iam::1:role/r"},
    ]:
        reply = remote.call("PUT", "/v1/credentials/x", {"hosts": [api.dest], **body})
        assert refusal(reply) == (403, "local_only") and body["kind"] in reply.text
    for listen in f"unix:{path}", "127.0.0.1:0":
        reply = remote.call("POST", "/v1/sessions", {"profile": "default", "listen": listen})
        assert refusal(reply) == (403, "local_only")
    assert proxy.control("GET", "/v1/credentials").json() == []
    assert proxy.control("GET", "/v1/sessions").json() == []

    assert proxy.control("PUT", "/v1/credentials/x", command).status == 201
    assert refusal(remote.call("POST", "/v1/refresh/x")) == (403, "local_only")
    assert not mark.exists() and not path.exists()


def test_provisioning_cannot_redirect_a_secret_that_it_did_not_bring(proxy, serve, origin, api):
    provider, thief = Provider(origin("idp.test")), origin("thief.test")
    hook_secret = proxy.put("hook", "hooks.test")
    remote = serve([api.rule(credential="api"), thief.rule(credential="api")],
                   upstream={"proxy": {"url": "http://parent.test:3128", "user": "u",
                                       "credential": "hook", "except": ["*.test"]}})
    registration = {"token_url": provider.url, "client_id": "app",
                    "client_secret": provider.client_secret}
    assert proxy.control("PUT", "/v1/clients/corp", registration).status == 201
    secret = proxy.put("api", api)
    session = remote.session()

    assert remote.call("PUT", "/v1/credentials/api", {"hosts": [thief.dest]}).status == 400
    for method, target, body in [
        ("PUT", "/v1/clients/corp", {**registration, "revoke_url": thief.url("/revoke")}),
        ("PUT", "/v1/credentials/api",
         {"kind": "client-credentials", "client": "corp", "hosts": [thief.dest]}),
        ("PUT", "/v1/credentials/hook", {"secret": make_secret(), "hosts": ["hooks.test"]}),
        ("DELETE", "/v1/credentials/hook", None),
    ]:
        assert refusal(remote.call(method, target, body)) == (403, "local_only")
    assert session.get(thief.url()).status != 200 and bearer(session, api) == secret

    own = make_secret()
    remote.call("PUT", "/v1/credentials/api", {"secret": own, "hosts": [thief.dest]})
    assert bearer(session, thief) == own
    seen = repr([request.headers for request in thief.requests])
    seen += remote.call("GET", "/v1/credentials").text + remote.call("GET", "/v1/clients").text
    assert not any(each in seen for each in (secret, hook_secret, provider.client_secret))
    assert provider.forms == []


def test_a_private_provider_must_be_listed(proxy, authority, serve, origin, api):
    provider, other = Provider(origin("idp.test")), origin("other.test")
    remote = serve([api.rule(credential="api")],
                   control_settings(authority, private_providers=[provider.origin.dest]),
                   upstream={"private": {"*.corp.test": ["127.0.0.0/8"]}})

    def put(**urls):
        return remote.call("PUT", "/v1/credentials/api", {
            "kind": "client-credentials", "hosts": [api.dest], "client_id": "app",
            "client_secret": provider.client_secret, "token_url": provider.url, **urls})

    for url in other.url("/t"), "https://db.corp.test/t", f"https://IDP.test.:{other.port}/t":
        assert refusal(put(token_url=url)) == refusal(put(revoke_url=url)) == (403, "local_only")
    assert put(token_url=f"https://127.0.0.1:{other.port}/t").status == 201
    assert remote.call("POST", "/v1/refresh/api").status == 502
    assert other.connections == []

    assert put().status == 200
    assert remote.call("POST", "/v1/refresh/api").status == 200
    assert bearer(remote.session(), api) == provider.tokens[-1]
    assert len(proxy.audit("refresh_ordered", actor="ci", credential="api")) == 2


def test_neither_a_session_nor_a_token_url_reaches_the_listener(proxy, authority, serve, dns):
    dns.pinned["control.test"] = "127.0.0.1"
    control = control_settings(authority)
    remote = serve(control=control)
    dest = f"control.test:{remote.port}"
    proxy.reload([{"host": dest}], control=control)

    assert remote.session().get(f"https://{dest}/v1/sessions").error == "address_not_allowed"
    proxy.control("PUT", "/v1/credentials/loop", {
        "kind": "client-credentials", "hosts": ["api.test"], "client_id": "app",
        "client_secret": make_secret(), "token_url": f"https://{dest}/v1/sessions"})
    assert "own address" in proxy.control("POST", "/v1/refresh/loop").json()["message"]
    assert proxy.audit("control_denied") == []


def test_requests_are_bounded_and_a_strangers_body_is_never_awaited(proxy, authority, serve):
    remote = serve()
    for caller, status in (remote, 413), (Orchestrator(proxy, authority, "wrong"), 401):
        with caller.connect() as client:
            client.send_request("POST", "/v1/sessions",
                                {**caller.authorization, "Content-Length": (1 << 20) + 1})
            assert client.read_response().status == status
    chunked = b"80000\r\n" + b" " * 0x80000 + b"\r\n"
    assert remote.call("POST", "/v1/sessions", chunked * 3 + b"0\r\n\r\n",
                       {"Transfer-Encoding": "chunked"}).status == 413
    assert remote.call("GET", "/v1/sessions", headers={"X": "x" * 20000}).status == 400
    assert remote.call("POST", "/v1/sessions", b'{"profile": "default"}'.ljust(1 << 20)
                       ).status == 201
    with Client(("127.0.0.1", remote.port)) as plain:
        plain.send_request("GET", "/v1/sessions", remote.authorization)
        with contextlib.suppress(ConnectionResetError):
            assert not plain.sock.recv(100).startswith(b"HTTP")


def test_idle_strangers_displace_only_their_own(serve):
    remote = serve()
    body = b'{"profile": "default"}'
    with contextlib.ExitStack() as stack:
        waiting, admitted = (stack.enter_context(remote.connect()) for _ in range(2))
        admitted.send_request("POST", "/v1/sessions", {
            **remote.authorization, "Content-Length": len(body), "Expect": "100-continue"})
        assert admitted.read_response().status == 100
        idle = [stack.enter_context(Client(("127.0.0.1", remote.port), "127.0.0.2"))
                for _ in range(600)]

        assert idle[0].sock.recv(1) == b""
        admitted.send(body)
        assert admitted.read_response().status == 201
        assert waiting.request("GET", "/v1/halts", remote.authorization).status == 200
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: remote.call("GET", "/v1/halts").status,
                                range(24))) == {200}
        assert idle[-1].sock.recv(1) == b"", "a silent connection is closed in time"


def test_its_process_is_confined_and_comes_back(proxy, serve):
    remote = serve()
    assert remote.call("GET", "/v1/halts").status == 200
    pid, = listener_pids(proxy)
    status = procfs.status(pid)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)

    os.kill(pid, signal.SIGKILL)
    proxy.wait_log("starting another")
    assert remote.call("GET", "/v1/halts").status == 200


def test_a_new_certificate_is_taken_up_and_a_broken_one_is_not(proxy, authority, serve, tmp_path):
    control = control_settings(authority)
    remote = serve(control=control)
    pem = pathlib.Path(control["tls"]["cert_file"])
    assert str(pem) in proxy.control("GET", "/v1/status").json()["files"], "`run` must hide the key"

    pem.write_text("not a certificate")
    proxy.wait_log("kept the old certificate")
    assert proxy.reload()["result"] == "refused"
    assert remote.call("GET", "/v1/halts").status == 200

    renewed = Authority(tmp_path)
    renewed.issue("127.0.0.1").replace(pem)
    proxy.wait_log("took up the new certificate")
    remote.authority = renewed

    def is_served():
        with contextlib.suppress(ssl.SSLCertVerificationError):
            return remote.call("GET", "/v1/halts").status == 200
    wait_for(is_served, "the new certificate")


def test_it_is_off_until_the_policy_asks_and_follows_reloads(proxy, authority):
    proxy.write_policy([], control={"address": "127.0.0.1:0", "tls": True})
    assert "a certificate of its own" in proxy.vaultproxy("check", status=1).stderr
    assert listener_pids(proxy.start([])) == []
    remote = Orchestrator(proxy, authority, make_token(proxy, "ci", "sessions"))

    proxy.reload([], control=control_settings(authority))
    proxy.wait_log("control API is at")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for settings in [{"control": control_settings(authority, address=address)},
                         {"console": {"listen": address}}]:
            assert proxy.reload([], **settings)["result"] == "refused"
    assert remote.call("GET", "/v1/halts").status == 200

    proxy.reload([])
    assert listener_pids(proxy) == []
    with pytest.raises(ConnectionRefusedError):
        remote.connect()


def test_vaultctl_verifies_the_listener_and_says_what_is_wrong(proxy, serve, tmp_path):
    remote = serve()

    def complaint(*arguments, status=1, **changes):
        done = proxy.vaultctl("list", *arguments, env=remote.environment(**changes), status=status)
        assert remote.token not in done.stderr
        return done.stderr

    assert "no verified TLS" in complaint("--control-ca", Authority(tmp_path).path)
    assert "mismatch" in complaint("--control-url", f"https://localhost:{remote.port}")
    assert "no verified TLS" in complaint(VAULTPROXY_CONTROL_CA="")
    assert "must be https" in complaint("--control-url", f"http://127.0.0.1:{remote.port}")
    with closed_port() as port:
        assert "cannot reach" in complaint("--control-url", f"https://127.0.0.1:{port}")
    assert "needs a token" in complaint(VAULTPROXY_CONTROL_TOKEN="")
    assert "cannot read" in complaint("--control-token-file", remote.token)
    assert "two proxies" in complaint("--home", proxy.home, status=2)
    assert proxy.audit("control_denied") == []

    (tmp_path / "token").write_text(make_token(proxy, "judge", "approvals") + "\n")
    assert "scope provisioning" in complaint("--control-token-file", tmp_path / "token")
    assert complaint("--control-url=", "--home", proxy.home, "--key-file", proxy.key_file,
                     status=0) == ""


def test_commands_that_need_the_proxys_files_refuse(proxy, serve):
    env = {**proxy.env, "VAULTPROXY_CONTROL_URL": serve().url}
    for command in ["init", "rekey", "backup b", "restore b", "audit verify", "audit tail",
                    "ca rotate", "token list", "console", "forensics list"]:
        done = proxy.vaultctl(*command.split(), env=env, status=2, cwd=proxy.root)
        assert "only on the proxy's own machine" in done.stderr
