"""Isolation: no session or owner can take the keeper, the gateway or the log's disk from others."""

import concurrent.futures
import contextlib
import json
import os
import secrets
import signal
import time

from harness import JSON, make_secret, procfs, request_bytes, wait_for
from harness.mcp import McpServer, TOOLS, call

SELF_SERVICE = "http://vaultproxy.invalid/ca.pem"


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: procfs.status(pid)["State"].startswith("T"))
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def accounted(proxy, session):
    """How many of the session's requests the log lists or counts."""
    return len(proxy.audit("request", session=session.id)) + sum(
        line["count"] for line in proxy.audit("denials", session=session.id))


def test_many_mcp_batches_do_not_go_before_another_sessions_write(proxy, api, origin):
    other, server = origin("other.test"), McpServer(api)
    server.tools[1]["description"] = "x" * 20_000
    hostile = proxy.serve([api.rule(mcp={"tools": TOOLS}), other.rule()])
    bystander = proxy.session().tunnel(other)
    assert server.listed(hostile) == ["search", "create"] and bystander.get().status == 200
    batch = json.dumps([call("create", n) for n in range(32)])
    clients = [hostile.tunnel(api) for _ in range(30)]

    with stopped(proxy.gateway_pid):
        for client in clients:
            client.send_request("POST", "/mcp", JSON, batch)
    wait_for(lambda: server.calls, "the first batch")
    assert bystander.request("POST", "/", body="x").status == 200

    assert [client.read_response().status for client in clients] == [200] * 30
    hosts = [line["host"] for line in proxy.audit("start")]
    assert hosts.index(other.host) < 20
    assert len(server.calls) == 30 and proxy.audit("gateway_exit") == []


def test_a_request_that_leaves_while_its_question_waits_is_not_sent(proxy, api):
    server = McpServer(api)
    session = proxy.serve([api.rule(mcp={"tools": TOOLS})])
    other = proxy.session()
    server.listed(session)
    clients = [session.tunnel(api) for _ in range(5)]

    with stopped(proxy.process.pid):
        for client in clients:
            client.send_request("POST", "/mcp", JSON, json.dumps(call("create")))
            client.close()
        time.sleep(1.5)  # The gateway waits a second for a client that has closed.

    assert server.refusal(other, call("search")) is None
    assert server.refusal(session, call("search")) is None
    assert server.calls == [call("search")] * 2


def test_a_keeper_that_was_paused_does_not_kill_the_gateway(proxy, api):
    session = proxy.serve([api.rule()])
    doomed, gateway = proxy.session(), proxy.gateway_pid

    with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as slow_gateway:
        slow_gateway.enter_context(stopped(gateway))
        revocation = pool.submit(doomed.revoke)
        proxy.wait_audit("session_revoke")
        with stopped(proxy.process.pid):
            slow_gateway.close()
            time.sleep(4)
        revocation.result()

    assert proxy.gateway_pid == gateway and "killing" not in proxy.log
    assert doomed.get(api.url()).verdict == (407, "session_revoked")
    assert session.get(api.url()).status == 200


def test_a_worker_that_is_busy_with_one_request_is_waited_for(proxy, api):
    denials = [api.rule(paths=[f"/**/a/**/{n}"], action="deny") for n in range(600)]
    hostile = proxy.serve([*denials, api.rule(paths=["/"])], limits={"head_timeout": "1h"})
    doomed, gateway = proxy.session(), proxy.gateway_pid
    tunnel, client = doomed.tunnel(api), hostile.tunnel(api)

    client.send(request_bytes("GET", "/a" * 8000, api.authority))
    doomed.revoke()

    assert tunnel.get().verdict == (407, "session_revoked") and api.requests == []
    assert proxy.gateway_pid == gateway and "killing" not in proxy.log


def test_reading_the_proxys_own_pages_is_paced_and_counted(proxy, api):
    session = proxy.serve([api.rule()], limits={"denial_rate": "5/s"})
    client = proxy.client()
    client.authority = "vaultproxy.invalid"

    verdicts = [client.get(SELF_SERVICE, session.authorization).verdict for _ in range(400)]

    assert set(verdicts) == {(200, None), (429, "rate_limited")}
    assert proxy.session().get(SELF_SERVICE).status == 200
    wait_for(lambda: accounted(proxy, session) == 400, "every request to be on the record")
    assert len(proxy.audit("request")) < 200


def test_a_low_disk_stops_the_heavy_writer_and_not_the_others(small_disk, api):
    proxy = small_disk
    heavy = proxy.serve([api.rule()])
    light, client, verdicts = proxy.session(), heavy.tunnel(api), []

    while verdicts.count((429, "log_share_spent")) < 200:
        assert len(verdicts) < 1500
        verdicts.append(client.request("GET", "/" + '"' * 2000).verdict)

    assert set(verdicts) == {(200, None), (429, "log_share_spent")}
    assert len(api.requests) == verdicts.count((200, None))
    for _ in range(20):
        assert light.request("POST", api.url(), body="x").status == 200
    assert proxy.session().get(api.url()).status == 200
    assert f"session {heavy.id} has used its share" in proxy.log

    log = proxy.home / "audit.jsonl"
    listed = proxy.audit("request", session=heavy.id, decision="allow")
    assert len(listed) == verdicts.count((200, None))
    proxy.wait_audit("denials", session=heavy.id)
    log.write_bytes(b"")
    wait_for(lambda: heavy.get(api.url()).status == 200, "the share to come back")


def test_a_tenant_gains_no_share_of_a_low_disk_from_new_sessions(small_disk, api):
    proxy = small_disk.start([api.rule()], tenants={"acme": {}})
    client = proxy.session(owner="acme/1").tunnel(api)

    assert any(client.request("GET", "/" + '"' * 2000).status == 429 for _ in range(1500))

    assert proxy.session(owner="acme/2").get(api.url()).verdict == (429, "log_share_spent")
    assert proxy.session(owner="acme2").get(api.url()).status == 200
    assert "tenant acme has used its share" in proxy.log


def test_one_owners_listing_changes_no_other_owners_pins(proxy, api):
    server = McpServer(api)
    proxy.start([api.rule(mcp={"tools": TOOLS})])
    ann, bob, eve = (proxy.session(owner=owner) for owner in ["ann", "bob", "eve"])
    nobody = proxy.session()
    assert server.listed(ann) == server.listed(bob) == server.listed(nobody) == ["search", "create"]

    annotations = server.tools[0].pop("annotations")
    assert server.listed(ann) == server.listed(nobody) == ["create"]
    assert server.listed(eve) == ["search", "create"]
    server.tools[0]["annotations"] = annotations

    assert server.refusal(proxy.session(owner="ann"), call("search")) == "mcp_tool_changed"
    assert server.calls == []
    for session in bob, proxy.session(owner="dan"):
        assert server.listed(session) == ["search", "create"]
        assert server.refusal(session, call("search")) is None
    pins = json.loads(proxy.vaultctl("mcp", "list", "--json").stdout)
    changed = {pin["owner"]: pin["id"] for pin in pins if pin["state"] == "changed"}
    assert set(changed) == {"ann", None}
    proxy.vaultctl("mcp", "reject", changed["ann"])
    assert server.refusal(ann, call("search")) is None
    assert server.refusal(nobody, call("search")) == "mcp_tool_changed"


def put_oauth(proxy, name, owner, api, url, **members):
    reply = proxy.control("PUT", f"/v1/credentials/{name}?owner={owner}", {
        "kind": "client-credentials", "hosts": [api.dest], "token_url": url, "client_id": "app",
        "client_secret": make_secret(), **members})
    assert reply.status in (200, 201), reply.body


def test_a_token_endpoint_is_closed_only_to_those_who_can_use_its_credential(proxy, api, origin):
    site = origin("site.test")
    proxy.start([site.rule()], profiles={
        "borrower": {"rules": [site.rule(), api.rule(credential="lent")]}})
    put_oauth(proxy, "own", "ann", api, site.url("/own"))
    put_oauth(proxy, "lent", "ann", api, site.url("/lent"), shared=True)
    ann, bob = proxy.session(owner="ann"), proxy.session(owner="bob")
    borrower = proxy.session("borrower", owner="bob")

    def closed(session):
        return [path for path in ["/own", "/lent", "/new"]
                if session.get(site.url(path)).error == "token_endpoint"]

    for _ in range(2):
        assert [closed(each) for each in (ann, bob, borrower)] == [["/own", "/lent"], [], ["/lent"]]
        proxy.restart()
    put_oauth(proxy, "own", "ann", api, site.url("/new"))
    assert closed(ann) == ["/lent", "/new"]
    proxy.vaultctl("rm", "own", "--owner", "ann")
    assert closed(ann) == ["/lent"]


def test_many_long_token_urls_are_all_closed_by_a_new_gateway(proxy, api):
    session = proxy.start([api.rule()]).session(owner="ann")
    urls = [api.url(f"/{n}/" + "%61" * 600) for n in range(600)]
    for n, url in enumerate(urls):
        put_oauth(proxy, f"c{n}", "ann", api, url)

    proxy.restart()

    assert {session.get(url).error for url in urls[::20]} == {"token_endpoint"}
    assert api.requests == [] and session.get(api.url("/1/a")).status == 200


def test_a_secret_in_a_path_reaches_the_origin_and_no_record(proxy, api):
    session = proxy.serve([api.rule(methods=["GET"], labels=["read"], accepts=["read"]),
                           api.rule(methods=["POST"], action="ask", accepts=["read"])],
                          approvals={"hold": "1ms"})
    shapes = ["/bot123456789:{}/sendMessage", "/file/bot123456789:{}/a.png",
              "/services/T0123/B0123/{}", "/api/v10/webhooks/123456789012345678/{}/messages",
              "/trigger/door/with/key/{}", "/open-apis/bot/v2/hook/{}", "/hooks/catch/123/{}/"]
    secret = "AA" + secrets.token_hex(16)

    for shape in shapes:
        assert session.get(api.url(shape.format(secret))).status == 200
        assert session.request("POST", api.url(shape.format(secret)), body="x").status == 403
    assert session.request("PUT", api.url(f"/bot123456789%3A{secret}")).status == 403
    ordinary = ["/repos/o/r/commits/" + secrets.token_hex(20), "/v2/a/blobs/sha256:" + "ab12" * 16,
                "/api/v1/services/a-rather-long-name-of-a-service-2", "/hooks/123456789012345678"]
    for path in ordinary:
        assert session.get(api.url(path)).status == 200

    masked = [shape.format("***") for shape in shapes]
    assert api.targets == [shape.format(secret) for shape in shapes] + ordinary
    lines = proxy.wait_audit(count=len(api.targets), method="GET")
    assert [line["path"] for line in lines] == masked + ordinary
    approvals = proxy.control("GET", "/v1/approvals").json()
    assert len(approvals) == len(shapes) and proxy.audit("label_add")
    assert secret not in json.dumps([proxy.audit(), approvals]) + proxy.log
