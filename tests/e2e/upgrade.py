"""What an earlier release stored opens whole. `scripts/test upgrade` builds the releases."""

import os
import pathlib
import types

import pytest

from harness import build_directory, make_secret
from harness.approver import Approver, pending_id
from harness.provider import Provider, bearer
from test_mcp import TOOLS, Server

RELEASES = [pathlib.Path(path).resolve() for path in os.environ["VAULTPROXY_RELEASES"].split()]


@pytest.fixture(params=RELEASES, ids=lambda path: path.parent.name)
def old(request, make_proxy, api, origin):
    """A stopped proxy that has been used in every way, and now has today's binaries."""
    proxy = make_proxy(request.param).init()
    provider, tracker = Provider(origin("auth.test")), Server(origin("mcp.test"))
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
