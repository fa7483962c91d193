"""A tenant's token can neither see nor change what is not the tenant's, through any route."""

import contextlib
import hashlib
import json
import types

import yaml

from harness import SOURCE, make_secret, wait_for
from harness.approver import AT_ONCE, pending_id
from harness.mcp import McpServer, TOOLS
from harness.orchestrator import Orchestrator, SCOPES, control_settings, make_token, refusal
from harness.store import damage_row

SPEC = yaml.safe_load((SOURCE / "docs/reference/openapi.yaml").read_text())
OPERATIONS = {f"{method.upper()} {path}": operation for path, item in SPEC["paths"].items()
              for method, operation in item.items() if method != "parameters"}
OK, HALTED = (200, None), (503, "halted")
SECRET = {"hosts": ["api.test"], "secret": make_secret()}

# For each route that a tenant's token opens, the calls that name something of `it`: each a target
# and perhaps a body. They are made on another's objects, on ones that don't exist, and then in
# this order on the tenant's own.
CASES = {
    "GET /v1/ca/pem": lambda it: ["/v1/ca/pem"],
    "GET /v1/clients": lambda it: ["/v1/clients"],
    "GET /v1/credentials": lambda it: [f"/v1/credentials?owner={it.owner}",
                                       f"/v1/credentials?owner={it.owner}&local=true"],
    "PUT /v1/credentials/{name}": lambda it: [
        (f"/v1/credentials/key?owner={it.owner}", SECRET),
        ("/v1/credentials/granted", {"kind": "refresh-token", "hosts": ["api.test"],
                                     "client": it.client, "refresh_token": SECRET["secret"]})],
    "POST /v1/refresh/{name}": lambda it: [f"/v1/refresh/renewed?owner={it.owner}"],
    "PUT /v1/guards/{name}": lambda it: [
        (f"/v1/guards/guard?owner={it.owner}", {"value": SECRET["secret"]})],
    "GET /v1/sessions": lambda it: [f"/v1/sessions?owner={it.owner}&all=true"],
    "POST /v1/sessions": lambda it: [
        ("/v1/sessions", {"profile": "default", "owner": it.owner}),
        ("/v1/sessions", {"parent": it.session.id}),
        ("/v1/sessions", {"parent": it.session.id, "profile": "default", "idempotency_key": "c"})],
    "GET /v1/sessions/{id}": lambda it: [f"/v1/sessions/{it.session.id}"],
    "POST /v1/sessions/{id}/renew": lambda it: [f"/v1/sessions/{it.session.id}/renew"],
    "GET /v1/approvals": lambda it: [f"/v1/approvals?owner={it.owner}",
                                     f"/v1/approvals?session={it.session.id}&all=true&watch=1"],
    "GET /v1/approvals/{id}": lambda it: [f"/v1/approvals/{it.approval}"],
    "POST /v1/approvals/{id}/approve": lambda it: [f"/v1/approvals/{it.approval}/approve"],
    "POST /v1/approvals/{id}/deny": lambda it: [f"/v1/approvals/{it.approval}/deny"],
    "GET /v1/mcp/pins": lambda it: ["/v1/mcp/pins"],
    "GET /v1/mcp/pins/{id}": lambda it: [f"/v1/mcp/pins/{it.pins[0]}"],
    "POST /v1/mcp/pins/{id}/accept": lambda it: [f"/v1/mcp/pins/{it.pins[0]}/accept"],
    "POST /v1/mcp/pins/{id}/reject": lambda it: [f"/v1/mcp/pins/{it.pins[1]}/reject"],
    "DELETE /v1/mcp/pins/{id}": lambda it: [f"/v1/mcp/pins/{it.pins[0]}"],
    "GET /v1/profiles": lambda it: ["/v1/profiles", f"/v1/profiles?tenant={tenant_name(it)}"],
    "GET /v1/profiles/{name}": lambda it: [f"/v1/profiles/{it.client}",
                                           f"/v1/profiles/{it.client}?tenant={tenant_name(it)}"],
    "PUT /v1/profiles/{name}": lambda it: [
        (f"/v1/profiles/{it.client}?tenant={tenant_name(it)}", {"rules": []})],
    "DELETE /v1/profiles/{name}": lambda it: [f"/v1/profiles/{it.client}"],
    "GET /v1/audit": lambda it: [f"/v1/audit?owner={it.owner}", f"/v1/audit?q={it.approval}",
                                 f"/v1/audit?session={it.session.id}&limit=1"],
    "GET /v1/halts": lambda it: ["/v1/halts", f"/v1/halts?session={it.session.id}"],
    "POST /v1/halt": lambda it: [("/v1/halt", {"owner": it.owner})],
    "POST /v1/resume": lambda it: [("/v1/resume", {"owner": it.owner}),
                                   ("/v1/resume", {"credential": it.client})],
    "DELETE /v1/budget": lambda it: [f"/v1/budget?owner={it.owner}"],
    "DELETE /v1/credentials/{name}": lambda it: [f"/v1/credentials/key?owner={it.owner}",
                                                 f"/v1/credentials/guard?owner={it.owner}"],
    "DELETE /v1/sessions/{id}": lambda it: [f"/v1/sessions/{it.session.id}"],
    "DELETE /v1/owners/{owner}": lambda it: ["/v1/owners/" + it.owner.replace("/", "%2F")],
}
# Only a token without a tenant opens these.
CLOSED = {"DELETE /v1/tenants/{tenant}/budget"}
LISTINGS = ["/v1/credentials?local=false", "/v1/credentials?local=true", "/v1/sessions?all=true",
            "/v1/sessions?all=false", "/v1/approvals?all=true", "/v1/approvals?all=false",
            "/v1/mcp/pins?", "/v1/clients?", "/v1/halts?", "/v1/profiles?"]
NOTHING = types.SimpleNamespace(owner="nobody/x", session=types.SimpleNamespace(id="s-" + "0" * 16),
                                approval="a-" + "0" * 16, pins=["0" * 28] * 2, client="none")


def tenant_of(proxy, authority, tenant, name=None):
    made = proxy.control("POST", f"/v1/tokens/{name or tenant}",
                         {"scopes": SCOPES, "tenant": tenant})
    return Orchestrator(proxy, authority, made.json()["token"])


def tenant_name(it):
    return it.owner.partition("/")[0]


def must(reply):
    assert reply.status < 300, reply.text
    return reply.json()


def populate(proxy, caller, owner, client, api, provider):
    """Gives OWNER one of everything, through CALLER's token wherever a token can."""
    registration = {"token_url": provider.url, "client_id": "app", "client_secret": make_secret()}
    tenant = {"tenant": owner.partition("/")[0]} if owner else {}
    query = f"?owner={owner}" if owner else ""
    must(proxy.control("PUT", f"/v1/clients/{client}", {**registration, **tenant}))
    must(proxy.control("PUT", f"/v1/credentials/file{query}",
                       {"kind": "file", "file": "/nonexistent", "hosts": ["api.test"]}))
    must(caller.call("PUT", f"/v1/credentials/key{query}", SECRET))
    must(caller.call("PUT", f"/v1/credentials/renewed{query}",
                     {"kind": "client-credentials", "hosts": ["api.test"], **registration}))
    must(caller.call("PUT", f"/v1/guards/guard{query}", {"value": make_secret()}))
    must(caller.call("PUT", f"/v1/profiles/{client}", {"rules": []}))
    session = caller.session(owner=owner, idempotency_key="same")
    caller.session(parent=session.id)
    server = McpServer(api)
    server.listed(session)
    for tool in server.tools:
        tool["description"] = "changed"
    server.listed(session)
    approval = pending_id(session.request("POST", api.url("/ask"), body="x"))
    must(caller.call("POST", "/v1/halt", {"credential": client}))
    pins = [pin["id"] for pin in must(proxy.control("GET", "/v1/mcp/pins"))
            if pin["owner"] == owner and pin["state"] == "changed"]
    return types.SimpleNamespace(owner=owner or "nobody", session=session, approval=approval,
                                 pins=pins, client=client)


def answers(caller, route, it):
    calls = [(call,) if isinstance(call, str) else call for call in CASES[route](it)]
    return [(reply.status, reply.text)
            for reply in (caller.call(route.split()[0], *call) for call in calls)]


def listings(caller):
    """The bytes of every listing, whole and as a page that holds exactly all of it."""
    texts = []
    for target in LISTINGS:
        whole = caller.call("GET", target)
        count = len(must(whole))
        assert count > 0, target
        last = caller.call("GET", f"{target.rstrip('?')}{'?' if target[-1] == '?' else '&'}"
                                  f"limit={count}")
        assert must(last) == {"items": whole.json(), "next": None}
        texts += [whole.text, last.text]
    return texts


def state(proxy, *others):
    """All that the operator sees, but for what is acme's."""
    shown = [item for target in LISTINGS for item in must(proxy.control("GET", target))
             if "acme" not in ((item.get("owner") or "").partition("/")[0], item.get("tenant"))]
    return shown + [must(proxy.control("GET", f"/v1/sessions/{it.session.id}")) for it in others]


def test_no_route_shows_or_changes_what_is_another_s(proxy, authority, api, provider):
    local = {route for route, operation in OPERATIONS.items() if not operation["security"]}
    assert set(OPERATIONS) - local <= set(CASES) | CLOSED <= set(OPERATIONS), "a route has no case"
    proxy.start(control=control_settings(authority, private_providers=[provider.origin.dest]),
                approvals=AT_ONCE, profiles={"default": {"budget": {"requests": 100}, "rules": [
                    api.rule(paths=["/ask"], action="ask"),
                    api.rule(mcp={"tools": TOOLS}, labels=["read"])], "accepts": ["read"]}})
    acme = tenant_of(proxy, authority, "acme")
    own = populate(proxy, acme, "acme/ann", "acme-app", api, provider)
    alone = listings(acme)

    # The other tenant's name starts with this one's, and the operator's objects have no owner.
    other_tenant = tenant_of(proxy, authority, "acme2")
    others = [populate(proxy, other_tenant, "acme2/bob", "other-app", api, provider),
              populate(proxy, Orchestrator(proxy, authority, make_token(proxy, "all", *SCOPES)),
                       None, "own-app", api, provider)]
    before = state(proxy, *others)
    assert listings(acme) == alone

    for route in local - set(CASES):
        method, path = route.split()
        assert refusal(acme.call(method, path.replace("{", "").replace("}", ""), {})) == (
            403, "local_only"), route
    for route in CLOSED:
        method, path = route.split()
        for tenant in "acme", "acme2":
            assert refusal(acme.call(method, path.format(tenant=tenant))) == (403, "wrong_tenant")
    for route in CASES:
        expected = answers(acme, route, NOTHING)
        for other in others:
            assert answers(acme, route, other) == expected, route
    assert listings(acme) == alone
    assert state(proxy, *others) == before

    # That another tenant shares a name is no conflict.
    for caller in other_tenant, acme:
        assert caller.call("PUT", "/v1/credentials/lent", {**SECRET, "shared": True}).status == 201
    before = state(proxy, *others)

    # Without an owner, a call is about the tenant's own name and never the operator's objects.
    assert refusal(acme.call("DELETE", "/v1/credentials/key")) == (404, "no_such_credential")
    assert refusal(acme.call("PUT", "/v1/guards/guard", {"value": make_secret()})) == (
        403, "wrong_tenant")
    assert must(acme.call("PUT", "/v1/credentials/key", SECRET))["owner"] == "acme"
    assert must(acme.call("DELETE", "/v1/budget"))["owner"] == "acme"
    assert acme.session().info["owner"] == "acme"
    for owner in "", "acme2", "Acme", "/acme":
        assert refusal(acme.call("POST", "/v1/sessions", {"profile": "default", "owner": owner})
                       ) == (403, "wrong_tenant")

    # The cases are real calls, since each works on the tenant's own objects.
    for route in CASES:
        for status, text in answers(acme, route, own):
            assert status < 300, (route, text)
    assert state(proxy, *others) == before

    lines = proxy.audit()
    for line in lines:
        if line.get("actor") in ("acme", "acme2"):
            assert line["actor_tenant"] == line["actor"], line
        if own.session.id in (line.get("session"), line.get("family")):
            assert line["owner"] == "acme/ann", line
    assert {"control_denied", "label_add", "halt"} <= {line["event"] for line in lines}
    assert [line.get("tenant") for line in proxy.audit("token_create")] == ["acme", "acme2", None]

    proxy.stop()
    damage_row(proxy, "session", others[0].session.id)
    proxy.start()
    for route in "GET /v1/sessions/{id}", "DELETE /v1/sessions/{id}", "POST /v1/sessions":
        assert answers(acme, route, others[0]) == answers(acme, route, NOTHING)
    for query in "", "?owner=acme":
        assert others[0].session.id not in acme.call("GET", f"/v1/sessions{query}").text


def test_a_tenant_halts_and_resumes_only_itself_on_every_replica(start_replicas, authority, api):
    near, far = start_replicas(2, [api.rule(credential="key")], control=control_settings(authority))
    acme, other = (tenant_of(near, authority, name) for name in ("acme", "acme2"))
    # Both tenants borrow it from one of acme's owners, as only the operator can arrange.
    must(near.control("PUT", "/v1/credentials/key?owner=acme/ann",
                      {**SECRET, "hosts": [api.dest], "shared": True}))
    sessions = [acme.session(owner="acme/ann"), acme.session(), other.session()]

    def verdicts():
        here, there = ([replica.sees(session).get(api.url()).verdict for session in sessions]
                       for replica in (near, far))
        assert here == there
        return here

    for scope in {}, {"credential": "key"}, {"owner": "acme/ann"}:
        halt = must(acme.call("POST", "/v1/halt", scope))
        assert (halt["tenant"], halt["owner"], halt["warnings"]) == ("acme", scope.get("owner"), [])
        assert must(other.call("POST", "/v1/resume", {})) == {"resumed": None, "remaining": []}
        assert verdicts() == [HALTED, HALTED, OK]
        assert [len(must(near.control("GET", f"/v1/halts?session={session.id}")))
                for session in sessions] == ["credential" not in scope, not scope, 0]
        assert must(acme.call("POST", "/v1/resume", scope))["remaining"] == []
    # The other tenant's session has kept its one connection from each replica.
    assert len(api.connections) == 2
    assert verdicts() == [OK] * 3

    for scope in {}, {"owner": "acme"}:
        must(far.control("POST", "/v1/halt", {**scope, "by": "root"}))
        must(acme.call("POST", "/v1/halt", scope))
        assert [(each["owner"], each["by"]) for each in must(
            acme.call("POST", "/v1/resume", scope))["remaining"]] == [(scope.get("owner"), None)]
        assert must(acme.call("POST", "/v1/resume", scope))["resumed"] is None
        assert verdicts()[1] == HALTED
        must(far.control("POST", "/v1/resume", scope))

    must(acme.call("POST", "/v1/halt", {}))
    assert other.call("POST", "/v1/resume", {"tenant": "acme"}).status == 400

    # The operator's halt of a tenant is another one, which the tenant sees and cannot lift.
    assert "halted everything for tenant acme at" in far.vaultctl("halt", "--tenant", "acme").stdout
    first = must(acme.call("GET", "/v1/halts?limit=1"))
    second = must(acme.call("GET", f"/v1/halts?limit=1&after={first['next']}"))
    assert [each["by_tenant"] for each in first["items"] + second["items"]] == [False, True]
    assert must(other.call("GET", "/v1/halts")) == []
    assert "resumed everything for tenant acme, by the tenant" in far.vaultctl(
        "resume", "--tenant", "acme", "--by-tenant").stdout
    assert must(acme.call("POST", "/v1/resume", {"tenant": "acme"}))["resumed"] is None
    assert acme.call("POST", "/v1/resume", {"by_tenant": False}).status == 400
    assert verdicts() == [HALTED, HALTED, OK]
    for wrong in {"tenant": "acme", "owner": "acme"}, {"tenant": ""}, {"by_tenant": True}:
        assert far.control("POST", "/v1/resume", wrong).status == 400
    assert must(far.control("POST", "/v1/resume", {"tenant": "acme"}))["remaining"] == []
    assert "spelling" in must(far.control("POST", "/v1/halt", {"tenant": "acm"}))["warnings"][0]
    assert verdicts() == [OK] * 3


def test_names_watches_and_warnings_stay_within_a_tenant(proxy, authority, origin, dns, api):
    site = origin("new.test", pinned=False)
    dns.set("new.test", "127.0.0.1")
    proxy.start(control=control_settings(authority), approvals=AT_ONCE,
                upstream={"private": {"new.test": ["127.0.0.0/8"]}},
                profiles={"default": {"unlisted": "ask", "rules": [
                    api.rule(paths=["/mcp"], mcp={"tools": TOOLS}), api.rule()]}},
                tenants={"acme": {"quota": {"halts": 2}}})
    token = proxy.vaultctl("token", "create", "ci", "--tenant", "acme", "--scope", "sessions",
                           "--scope", "approvals", "--scope", "provisioning").stdout.strip()
    acme, other = Orchestrator(proxy, authority, token), tenant_of(proxy, authority, "other")
    assert proxy.vaultctl("token", "list").stdout.splitlines()[1].split()[-1] == "acme"
    for tenant in "", "acme/ann", "*", "a b":
        assert "a tenant is" in proxy.control(
            "POST", "/v1/tokens/bad", {"scopes": SCOPES, "tenant": tenant}).text
    ours = acme.session(owner="acme/ann", project="p", idempotency_key="k")
    theirs = other.session(project="p")

    # Neither a watch nor an answer for a project of the same name counts for another tenant.
    for query in f"&session={theirs.id}", "":
        must(acme.call("GET", f"/v1/approvals?watch=1{query}"))
    approval = pending_id(ours.get(site.url()))
    assert theirs.get(site.url()).verdict == (403, "host_not_allowed")
    must(acme.call("POST", f"/v1/approvals/{approval}/approve", {"for": "project"}))
    assert ours.get(site.url()).verdict == OK
    assert theirs.get(site.url()).verdict == (403, "host_not_allowed")

    must(other.call("PUT", "/v1/credentials/theirs", SECRET))
    for name in "theirs", "nothing":
        assert must(acme.call("POST", "/v1/halt", {"credential": name}))["warnings"] == [
            f"no credential is named '{name}': check the spelling"]
    assert refusal(acme.call("POST", "/v1/halt", {"credential": "third"})) == (
        409, "too_many_halts")
    must(other.call("POST", "/v1/halt", {"credential": "third"}))

    # No spelling of a name or an owner reaches another tenant's record.
    for owner in "other/acme", "other/x":
        must(other.call("PUT", f"/v1/credentials/theirs?owner={owner}", SECRET))
    for target in ("theirs%2Fother?owner=acme", "theirs%09other?owner=acme",
                   "other%2Ftheirs?owner=acme", "theirs?owner=acme/../other/x",
                   "theirs?owner=acme/", "theirs?owner=acme%252F..", "theirs?owner=other/x%00"):
        for method, route in ("POST", "refresh"), ("DELETE", "credentials"):
            assert acme.call(method, f"/v1/{route}/{target}").status in (400, 404), target
    assert must(acme.call("DELETE", "/v1/owners/acme%2F..%2Fother"))["credentials"] == []
    assert len(must(other.call("GET", "/v1/credentials"))) == 3

    # A guard neither binds another tenant nor tells what that one sends.
    value = make_secret()
    must(acme.call("PUT", "/v1/guards/guard?owner=acme/ann", {"value": value}))
    assert [each.request("POST", api.url(), (), value).status for each in (ours, theirs)] == [
        403, 200]

    # Two owners whose pins would have the same ids each get their own.
    server, twins = McpServer(api), {acme: "acme/59298", other: "other/4829"}
    assert len({hashlib.sha256(f"{each}\n".encode()).digest()[:4] for each in twins.values()}) == 1
    sessions = [caller.session(owner=owner) for caller, owner in twins.items()]
    assert [server.listed(each) for each in sessions] == [["search", "create"]] * 2
    for pin in must(acme.call("GET", "/v1/mcp/pins")):
        must(acme.call("DELETE", f"/v1/mcp/pins/{pin['id']}"))
    server.tools[1]["description"] = "changed"
    assert server.listed(sessions[1]) == ["search"]

    # A halt lists the writes that it has cut, which are the tenant's alone.
    api.handler = lambda exchange: exchange.hold()
    with ours.tunnel(api) as first, theirs.tunnel(api) as second:
        for client in first, second:
            client.send_request("POST", "/pay", body=b"x")
        wait_for(lambda: sum(seen.complete and seen.target == "/pay" for seen in api.requests) == 2)
        halt = json.loads(acme.vaultctl("halt", "--json").stdout)
    assert [write["session"] for write in halt["unknown"]] == [ours.id]
    assert "resumed everything for tenant acme" in acme.vaultctl("resume").stdout

    proxy.vaultctl("client", "put", "common", "--tenant", "*", "--token-url", "https://idp.test/t",
                   "--client-id", "app", stdin="{}")
    assert [each["name"] for each in must(other.call("GET", "/v1/clients"))] == ["common"]

    # A token's name passes to another tenant, and its idempotency keys do not.
    must(proxy.control("DELETE", "/v1/tokens/ci"))
    heir = tenant_of(proxy, authority, "heir", name="ci")
    assert heir.session(idempotency_key="k").info["owner"] == "heir"

    # Calls whose bodies never come take up only a part of the listener's room.
    with contextlib.ExitStack() as stack:
        def begin_call():
            client = stack.enter_context(heir.connect())
            client.send(f"POST /v1/halt HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {heir.token}"
                        "\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
            return client.sock.recv(12)[-3:]

        assert [begin_call() for _ in range(76)] == [b"100"] * 75 + [b"503"]
        must(other.call("GET", "/v1/halts"))
    wait_for(lambda: heir.call("GET", "/v1/halts").status == 200)
