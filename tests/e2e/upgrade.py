"""What an earlier release stored opens whole. `scripts/test upgrade` builds the releases."""

import json
import os
import pathlib
import types

import pytest

from harness import build_directory, make_secret
from harness.approver import Approver, pending_id
from harness.mcp import McpServer, TOOLS
from harness.orchestrator import Orchestrator, control_settings, make_token, refusal
from harness.provider import Provider, bearer
from harness.static_session import StaticSession, static_listener

RELEASES = [pathlib.Path(path).resolve() for path in os.environ["VAULTPROXY_RELEASES"].split()]
# The first release had no PostgreSQL, manifests, control tokens or static sessions.
LATER = [(path, store) for path in RELEASES if path.parent.name != "a09d2d7"
         for store in ("file", "postgres")]
ALL = [(path, "file") for path in RELEASES if (path, "file") not in LATER] + LATER


def name_of(case):
    return f"{case[0].parent.name}-{case[1]}"


def initialised(request, build, store):
    """A proxy of the release in BUILD, with its vault in a "file" or in "postgres"."""
    if store == "file":
        return request.getfixturevalue("make_proxy")(build).init()
    database = request.getfixturevalue("database")
    return request.getfixturevalue("make_replica")(build).join(database).init()


@pytest.fixture(params=ALL, ids=name_of)
def old(request, api, origin):
    """A stopped proxy that has been used in every way, and now has today's binaries."""
    proxy = initialised(request, *request.param)
    provider, tracker = Provider(origin("auth.test")), McpServer(origin("mcp.test"))
    renewed = origin("renewed.test")
    provider.rotates = True
    provider.store(proxy, renewed, name="renewed")
    secret, guarded = proxy.put("api", api), make_secret()
    proxy.vaultctl("guard", "customers", stdin=guarded)
    proxy.start([api.rule(paths=["/private"], labels=["private"], accepts=["private"]),
                 api.rule(paths=["/merge"], action="ask"),
                 api.rule(paths=["/counted"], budget={"requests": 2}),
                 api.rule(credential="api"),
                 renewed.rule(credential="renewed"),
                 tracker.api.rule(mcp={"tools": TOOLS})], approvals={"hold": "0s"})
    session, labelled, revoked = (proxy.session() for _ in range(3))
    halted = proxy.session(owner="halted")
    assert bearer(session, renewed) == provider.tokens[0]
    assert labelled.get(api.url("/private")).status == 200
    assert session.get(api.url("/counted")).status == 200
    assert tracker.listed(session) == ["search", "create"]
    Approver(proxy).approve(pending_id(session.request("PUT", api.url("/merge"), (), "a")))
    revoked.revoke()
    proxy.vaultctl("halt", "--owner", "halted")
    proxy.vaultctl("backup", proxy.root / "backup")
    proxy.stop()
    proxy.build = build_directory()
    return types.SimpleNamespace(
        proxy=proxy, provider=provider, tracker=tracker, renewed=renewed, secret=secret,
        guarded=guarded, session=session, labelled=labelled, revoked=revoked, halted=halted)


def test_credentials_and_the_ca_are_kept(old, api):
    authority = (old.proxy.home / "ca.pem").read_text()
    old.proxy.start()

    assert bearer(old.session, api) == old.secret
    assert bearer(old.session, old.renewed) == old.provider.tokens[0]
    old.proxy.vaultctl("refresh", "renewed")
    assert old.provider.forms[-1]["refresh_token"] == old.provider.refresh_tokens[1]
    assert old.session.request("POST", api.url(), (), old.guarded).status == 403
    assert old.guarded.encode() not in api.received
    assert (old.proxy.home / "ca.pem").read_text() == authority


def test_what_binds_a_session_still_binds_it(old, api):
    old.proxy.start()
    old.tracker.tools[1]["description"] = "Does something else now."

    assert old.labelled.get(api.url()).status == 403
    assert old.revoked.get(api.url()).status == 407
    assert old.halted.get(api.url()).verdict == (503, "halted")
    assert [old.session.get(api.url("/counted")).status for _ in range(2)] == [200, 429]
    assert [old.session.request("PUT", api.url("/merge"), (), "a").error
            for _ in range(2)] == [None, "approval_used"]
    assert old.tracker.listed(old.session) == ["search"]
    assert api.targets == ["/private", "/counted", "/counted", "/merge"]


def test_the_audit_chain_goes_on(old, api):
    before = old.proxy.audit()
    old.proxy.vaultctl("audit", "verify")
    old.proxy.start()
    old.session.get(api.url("/after"))
    [line] = old.proxy.wait_audit(path="/after")
    old.proxy.stop()

    old.proxy.vaultctl("audit", "verify")
    assert old.proxy.audit()[:len(before)] == before and line["chain"] == before[0]["chain"]
    assert set(line) >= set(old.proxy.audit("request", path="/counted")[0])


def test_a_backup_is_restored(old, make_proxy, api):
    other = make_proxy()
    other.vaultctl("restore", old.proxy.root / "backup", "--backup-key-file", old.proxy.key_file)

    assert bearer(other.serve([api.rule(credential="api")]), api) == old.secret


@pytest.fixture(params=LATER, ids=name_of)
def orchestrated(request, authority, api, origin):
    """As `old`, for a proxy that a manifest and control tokens have used."""
    proxy = initialised(request, *request.param)
    provider, renewed = Provider(origin("auth.test")), origin("renewed.test")
    provider.rotates = True
    secret, guarded = make_secret(), make_secret()
    entries = {
        "version": 1,
        "clients": [{"name": "web", "token_url": provider.url, "client_id": "app"}],
        "guards": [{"name": "canary", "value": guarded}],
        "credentials": [
            {"name": "api", "hosts": [api.dest], "secret": secret, "shared": True},
            {"name": "renewed", "kind": "refresh-token", "hosts": [renewed.dest], "client": "web",
             "refresh_token": provider.refresh_tokens[0], "shared": True}]}
    manifest = proxy.root / "manifest.json"
    manifest.write_text(json.dumps(entries))
    proxy.write_policy([api.rule(paths=["/private"], labels=["private"], accepts=["private"]),
                        api.rule(credential="api"), renewed.rule(credential="renewed")],
                       control=control_settings(authority))
    proxy.launch("--apply", manifest)
    remote, dismissed = (Orchestrator(proxy, authority, make_token(proxy, name, "sessions"))
                         for name in ("ci", "dismissed"))
    proxy.vaultctl("token", "revoke", "dismissed")
    wish = {"ttl": "10m", "idempotency_key": "job-1"}
    session = remote.session(**wish)
    assert bearer(session, renewed) == provider.tokens[0]
    proxy.stop()
    proxy.build = build_directory()
    return types.SimpleNamespace(
        proxy=proxy, provider=provider, renewed=renewed, secret=secret, guarded=guarded,
        entries=entries, manifest=manifest, remote=remote, dismissed=dismissed, wish=wish,
        session=session)


def test_a_manifest_still_owns_what_it_stored(orchestrated, api):
    old = orchestrated
    before = old.proxy.audit("credential_put")
    old.proxy.launch("--apply", old.manifest)

    assert old.proxy.audit("credential_put") == before
    assert bearer(old.session, api) == old.secret
    assert old.session.request("POST", api.url(), (), old.guarded).status == 403
    old.proxy.vaultctl("refresh", "renewed")
    assert old.provider.forms[-1]["refresh_token"] == old.provider.refresh_tokens[1]

    del old.entries["credentials"][0]
    smaller = old.proxy.root / "smaller.json"
    smaller.write_text(json.dumps(old.entries))
    assert "removed credential 'api'" in old.proxy.vaultctl("apply", smaller).stdout
    assert bearer(old.session, api) == "credential_missing"


def test_control_tokens_and_idempotency_keys_hold(orchestrated):
    old = orchestrated
    old.proxy.start()

    assert old.remote.session(**old.wish).token == old.session.token
    assert old.remote.call("POST", f"/v1/sessions/{old.session.id}/renew").status == 200
    assert refusal(old.remote.call("GET", "/v1/credentials")) == (403, "wrong_scope")
    assert refusal(old.dismissed.call("GET", "/v1/sessions")) == (401, "token_required")


@pytest.mark.parametrize("case", LATER, ids=name_of)
def test_a_static_session_keeps_its_labels(case, request, api):
    proxy = initialised(request, *case)
    session = StaticSession(proxy.start(
        [api.rule(paths=["/private"], labels=["private"], accepts=["private"]), api.rule()],
        listen=[static_listener()]))
    assert session.get(api.url("/private")).status == 200
    proxy.stop()
    proxy.build = build_directory()
    proxy.start()

    assert session.get(api.url()).verdict == (403, "flow_not_allowed")
    assert api.targets == ["/private"]


@pytest.mark.parametrize("case", LATER, ids=name_of)
def test_an_earlier_release_does_not_widen_what_is_a_tenant_s(case, request, api, authority):
    proxy = initialised(request, build_directory(), case[1])
    proxy.start([api.rule()], control=control_settings(authority))
    made = proxy.control("POST", "/v1/tokens/ci", {"scopes": ["sessions"], "tenant": "acme"})
    acme = Orchestrator(proxy, authority, made.json()["token"])
    for scope in {}, {"owner": "acme/ann"}, {"credential": "api"}:
        assert acme.call("POST", "/v1/halt", scope).status == 200
    proxy.stop()
    proxy.build = case[0]
    proxy.start()

    assert refusal(acme.call("GET", "/v1/sessions")) == (401, "token_required")
    assert proxy.session(owner="other").get(api.url()).status == 200
    assert "everything" not in proxy.vaultctl("halts").stdout


@pytest.mark.parametrize("case", LATER, ids=name_of)
def test_an_earlier_release_refuses_the_sessions_of_a_stored_profile(case, request, api):
    proxy = initialised(request, build_directory(), case[1])
    proxy.start([api.rule()])
    assert proxy.control("PUT", "/v1/profiles/own?tenant=acme",
                         {"rules": [api.rule()]}).status == 201
    stored = proxy.session("own", owner="acme")
    child = proxy.session(parent=stored.id)
    proxy.stop()
    proxy.build = case[0]
    proxy.start()

    for session in stored, child:
        assert session.get(api.url()).error == "internal_error"
    assert api.connections == []
    assert proxy.session().get(api.url()).status == 200


@pytest.mark.parametrize("case", [case for case in LATER if case[1] == "postgres"], ids=name_of)
def test_an_earlier_replica_lends_a_tenants_credential_to_nobody(case, request, api, database,
                                                                 make_replica):
    old = initialised(request, *case).start([api.rule(credential="api")])
    new = make_replica().join(database)
    new.write_policy([api.rule(credential="api")])
    secret = new.launch("--init").put("api", api, owner="acme", shared=True, tenant="acme")

    assert bearer(new.session(owner="acme/ann"), api) == secret
    assert bearer(old.session(owner="acme"), api) == secret
    for owner in "acme/ann", "beta":
        assert bearer(old.session(owner=owner), api) == "credential_missing"
