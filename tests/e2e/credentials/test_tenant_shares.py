"""A tenant's shared credentials, budget, quota and renewals."""

import threading

from harness import make_secret, respond, wait_for
from harness.approver import AT_ONCE
from harness.mcp import McpServer, TOOLS
from harness.orchestrator import Orchestrator, SCOPES, control_settings, refusal
from harness.provider import Provider, bearer
from harness.session import Session

FULL = (409, "quota_exceeded")


def token_of(proxy, authority, tenant):
    made = proxy.control("POST", f"/v1/tokens/{tenant}", {"scopes": SCOPES, "tenant": tenant})
    return Orchestrator(proxy, authority, made.json()["token"])


def session_of(proxy, owner):
    made = proxy.control("POST", "/v1/sessions", {"profile": "default", "owner": owner})
    return Session(proxy, made.json())


def share(call, api, owner, **members):
    secret = make_secret()
    body = {"hosts": [api.dest], "secret": secret, "shared": True, **members}
    reply = call("PUT", f"/v1/credentials/api?owner={owner}", body)
    assert reply.status in (200, 201), reply.text
    return secret


def masked(session, api, *secrets):
    """Whether each is masked when the origin echoes it."""
    api.handler = respond(" ".join(secrets))
    reply = session.get(api.url())
    assert reply.status == 200, reply.text
    return [secret not in reply.text for secret in secrets]


def test_a_tenant_lends_only_to_its_own_owners(proxy, authority, api, provider):
    proxy.start([api.rule(credential="api"), provider.origin.rule()], workers=2,
                control=control_settings(authority, private_providers=[provider.origin.dest]))
    acme, beta = (token_of(proxy, authority, name) for name in ("acme", "beta"))
    ann, bob, other = (session_of(proxy, owner) for owner in ("acme/ann", "beta/bob", "acme2"))

    def sent():
        return [bearer(session, api) for session in (ann, bob, other)]

    first = share(acme.call, api, "acme/ops")
    assert sent() == [first, "credential_missing", "credential_missing"]
    common = share(proxy.control, api, "operator")
    assert sent() == [first, common, common]
    betas = share(beta.call, api, "beta")
    assert sent() == [first, betas, common]
    [listed] = beta.call("GET", "/v1/credentials").json()
    assert (listed["owner"], listed["shared"], listed["tenant"]) == ("beta", True, "beta")
    assert proxy.audit("credential_put")[-1]["access"] == "tenant"

    body = {"hosts": [api.dest], "secret": make_secret(), "shared": True}
    again = acme.call("PUT", "/v1/credentials/api?owner=acme/dev", body)
    assert refusal(again) == (409, "already_shared") and "acme/ops" in again.text
    for wrong in {"tenant": "beta"}, {"tenant": ""}, {"tenant": "acme", "shared": False}:
        assert acme.call("PUT", "/v1/credentials/x", {**body, **wrong}).status in (400, 403)

    # Masking would tell a sandbox that a guess is another tenant's secret.
    second = share(acme.call, api, "acme/ops")
    assert sent() == [second, betas, common]
    assert masked(ann, api, first, second, common, betas) == [True, True, True, False]
    assert masked(bob, api, first, second, common, betas) == [False, False, True, True]

    assert acme.call("POST", "/v1/halt", {"credential": "api"}).status == 200
    assert sent() == ["halted", betas, common]
    assert acme.call("POST", "/v1/resume", {"credential": "api"}).status == 200
    lender = {"credential": "api", "owner": "beta"}
    assert proxy.control("POST", "/v1/halt", lender).status == 200
    assert sent() == [second, "halted", common]
    assert proxy.control("POST", "/v1/resume", lender).status == 200

    assert acme.call("DELETE", "/v1/owners/acme%2Fops").status == 200
    assert sent() == [common, betas, common]
    assert masked(ann, api, first, second) == [True, True]

    # The token endpoint of a tenant's credential is closed to its borrowers, and to no others.
    grant = {"kind": "client-credentials", "hosts": [api.dest], "token_url": provider.url,
             "client_id": "app", "client_secret": make_secret(), "shared": True}
    assert acme.call("PUT", "/v1/credentials/api", grant).status == 201
    assert sent() == [provider.tokens[0], betas, common]
    assert [each.get(provider.url).status for each in (ann, bob, other)] == [403, 200, 200]
    assert acme.call("POST", "/v1/refresh/api").status == 200
    assert sent() == [provider.tokens[-1], betas, common]


def test_the_operator_shares_within_a_tenant(proxy, api):
    proxy.start([api.rule(credential="api")])
    sessions = [session_of(proxy, owner) for owner in ("acme/ann", "beta/bob", "carol")]
    acmes = proxy.put("api", api, owner="acme", shared=True, tenant="acme")
    stray = proxy.vaultctl("put", "api", "--host", api.dest, "--shared", "--tenant", "acme",
                           status=2)
    assert "'acme/'" in stray.stderr
    assert "in acme" in proxy.vaultctl("list").stdout
    body = {"hosts": [api.dest], "secret": make_secret(), "shared": True, "tenant": "beta"}
    assert "'beta/'" in proxy.control("PUT", "/v1/credentials/api?owner=carol", body).text

    def apply(*entries):
        return proxy.control("PUT", "/v1/manifest", {
            "version": 1, "credentials": [{"name": "api", **body, **entry} for entry in entries]})

    def sent():
        return [bearer(session, api) for session in sessions]

    assert apply({"owner": "carol"}).status == 400
    assert apply({"owner": "beta"}, {"owner": "beta/2"}).status == 400
    assert apply({"owner": "acme/2", "tenant": "acme"}).status == 400
    assert apply({"owner": "beta"}).status == 200
    assert sent() == [acmes, body["secret"], "credential_missing"]
    assert apply({"owner": "beta", "tenant": None}).status == 200
    assert sent() == [acmes, body["secret"], body["secret"]]
    assert apply({"owner": "beta/2"}).status == 200
    assert sent() == [acmes, body["secret"], "credential_missing"]

    proxy.vaultctl("backup", proxy.root / "backup")
    proxy.stop()
    proxy.vaultctl("restore", proxy.root / "backup", "--force")
    proxy.launch()
    sessions = [session_of(proxy, owner) for owner in ("acme/ann", "beta/bob", "carol")]
    assert sent() == [acmes, body["secret"], "credential_missing"]


def test_replicas_agree_on_a_tenants_budget_and_lending(start_replicas, authority, api):
    one, two = start_replicas(2, [api.rule(credential="api")], workers=2,
                              control=control_settings(authority),
                              tenants={"acme": {"budget": {"requests": 6}}})
    acme = token_of(one, authority, "acme")
    first = share(acme.call, api, "acme")
    ann, outsider = session_of(two, "acme/ann"), session_of(two, "acme2")
    assert [bearer(ann, api), bearer(outsider, api)] == [first, "credential_missing"]
    second = share(acme.call, api, "acme")
    assert masked(ann, api, first, second) == [True, True]

    sessions = [session_of((one, two)[i % 2], f"acme/{i}") for i in range(8)]
    threads = [threading.Thread(target=each.get, args=[api.url()]) for each in sessions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(api.requests) == 6
    [budget] = acme.call("GET", f"/v1/sessions/{ann.id}").json()["budgets"]
    assert (budget["level"], budget["used"]["requests"]) == ("tenant", 6)

    assert acme.call("DELETE", "/v1/tenants/acme/budget").status == 403
    assert acme.call("DELETE", "/v1/budget").status == 200
    assert acme.call("DELETE", "/v1/owners/acme").status == 200
    share(acme.call, api, "acme/new")
    refused = acme.session(owner="acme/newer").get(api.url())
    assert refused.error == "budget_exceeded" and "the tenant's budget allows 6" in refused.text
    share(one.control, api, "acme2", shared=False)
    assert session_of(two, "acme2").get(api.url()).status == 200

    assert "tenant acme" in one.vaultctl("budget", "reset", "--tenant", "acme").stdout
    assert ann.get(api.url()).status == 200


def test_a_quota_refuses_what_would_pass_it(proxy, authority, api):
    quota = {"credentials": 2, "guards": 1, "sessions": 2, "ended_sessions": 2, "approvals": 1,
             "pins": 2, "halts": 1, "bytes": "16KiB"}
    server = McpServer(api)
    proxy.start([api.rule(paths=["/ask/*"], action="ask"), api.rule(mcp={"tools": TOOLS})],
                control=control_settings(authority), approvals=AT_ONCE,
                tenants={"acme": {"quota": quota}, "gamma": {"quota": {"bytes": "8KiB"}}})
    acme, beta = (token_of(proxy, authority, name) for name in ("acme", "beta"))

    def put(call, owner, size=40):
        return call("PUT", f"/v1/credentials/key?owner={owner}",
                    {"hosts": [api.dest], "secret": make_secret().ljust(size, "x")})

    assert [put(acme.call, f"acme/{i}").status for i in (1, 2, 2)] == [201, 201, 200]
    refused = put(acme.call, "acme/3")
    assert refusal(refused) == FULL and "allows 2 credentials" in refused.text
    assert [put(beta.call, f"beta/{i}").status for i in range(3)] == [201] * 3
    assert "quota.bytes" in put(acme.call, "acme/2", size=20000).text
    assert acme.call("DELETE", "/v1/credentials/key?owner=acme/2").status == 200
    assert put(acme.call, "acme/3").status == 201
    assert put(proxy.control, "acme/4").status == 201
    assert [acme.call("PUT", f"/v1/guards/g?owner=acme/{i}", {"value": make_secret()}).status
            for i in (1, 2)] == [201, 409]

    first, second = acme.session(owner="acme/1"), acme.session(owner="acme/2")
    for body in {"profile": "default"}, {"parent": first.id}:
        refused = acme.call("POST", "/v1/sessions", body)
        assert refusal(refused) == FULL and "2 live sessions" in refused.text

    outsider = beta.session()
    assert [each.request("POST", api.url(f"/ask/{i}"), body="x").error
            for i, each in enumerate([first, second, outsider, outsider])] == [
        "approval_pending", "too_many_approvals", "approval_pending", "approval_pending"]
    server.tools.pop()
    assert [server.listed(each) for each in (first, second, outsider)] == [
        ["search", "create"], [], ["search", "create"]]

    # Halting the whole tenant is never refused.
    assert [acme.call("POST", "/v1/halt", body).status
            for body in ({"owner": "acme/8"}, {"owner": "acme/9"}, {})] == [200, 409, 200]
    assert acme.call("POST", "/v1/resume", {}).status == 200

    assert acme.call("DELETE", f"/v1/sessions/{first.id}").status == 200
    third = acme.session()
    assert acme.call("DELETE", f"/v1/sessions/{third.id}").status == 200
    assert "2 ended sessions" in acme.call("POST", "/v1/sessions", {"profile": "default"}).text

    # A replaced secret is kept for masking, so replacing one again and again takes up room.
    assert 409 in [put(acme.call, "acme/1", size=4000).status for _ in range(5)]

    # So does each version of a stored profile that a session still has.
    gamma = token_of(proxy, authority, "gamma")

    def start_with(version):
        rules = [{"host": "api.test", "paths": [f"/{version}/" + "x" * 200] * 10}]
        assert proxy.control("PUT", "/v1/profiles/own?tenant=gamma", {"rules": rules}).status < 300
        return gamma.call("POST", "/v1/sessions", {"profile": "own"}).status

    assert [start_with(version) for version in range(4)][::3] == [201, 409]


def test_hung_providers_do_not_hold_up_another_tenants_renewal(proxy, origin, api):
    """The hung providers answer only after the others have been served."""
    providers = [Provider(origin(f"auth{i}.test")) for i in range(3)]
    *hung, healthy = providers
    released = threading.Event()
    proxy.start([api.rule(credential="api")], tenants={"acme": {}})

    def hang_for_acme(provider):
        def answer(exchange):
            if "hangs" in exchange.text:
                released.wait(120)
            provider.issue(exchange)
        return answer

    def store(owner, provider, scope):
        assert proxy.control("PUT", f"/v1/credentials/api?owner={owner}", {
            "kind": "client-credentials", "hosts": [api.dest], "token_url": provider.url,
            "client_id": "app", "client_secret": make_secret(), "scope": scope}).status == 201

    for provider in hung:
        provider.answer = hang_for_acme(provider)
    clients = []
    try:
        for i in range(48):
            store(f"acme/{i}", hung[i // 24], "hangs")
            clients.append(session_of(proxy, f"acme/{i}").tunnel(api))
            clients[-1].send(f"GET / HTTP/1.1\r\nHost: {api.authority}\r\n\r\n".encode())
        wait_for(lambda: all(each.origin.requests for each in hung), "each provider to be asked")

        for owner, provider in ("beta/bob", healthy), ("gamma/g", hung[0]), ("acme/ann", healthy):
            store(owner, provider, "read")
            assert bearer(session_of(proxy, owner), api) == provider.tokens[-1]
        assert len(api.requests) == 3 and not proxy.audit("credential_refresh_failed")
    finally:
        proxy.control("POST", "/v1/halt", {})
        released.set()
