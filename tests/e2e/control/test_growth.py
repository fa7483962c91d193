"""Listings in pages, and changes that leave other sessions alone."""

import contextlib
import json
import signal

from harness import make_secret
from harness.approver import pending_id
from harness.mcp import McpServer, TOOLS
from harness.store import damage_row


def pages(proxy, target, limit):
    after = ""
    while after is not None:
        reply = proxy.control("GET", f"{target}{'&' if '?' in target else '?'}limit={limit}{after}")
        assert reply.status == 200, reply.text
        yield reply.json()["items"]
        after = reply.json()["next"] and f"&after={reply.json()['next']}"


def test_the_pages_of_every_listing_add_up_to_the_whole(proxy, api):
    proxy.write_policy([api.rule(paths=["/ask/*"], action="ask"), api.rule(mcp={"tools": TOOLS})],
                       approvals={"hold": "0s"})
    damaged = proxy.start().session(owner="bob")
    proxy.stop()
    damage_row(proxy, "session", damaged.id)
    session = proxy.start().session(owner="alice")
    McpServer(api).listed(session)
    for name in "a", "a-b", "a.b":
        pending_id(session.request("POST", api.url(f"/ask/{name}"), body="x"))
        made = proxy.control("POST", "/v1/sessions", {"profile": "default", "owner": "alice"})
        for method, target, body in [
                ("PUT", f"/v1/credentials/{name}", {"hosts": [api.dest], "secret": make_secret()}),
                ("PUT", f"/v1/credentials/{name}?owner=alice",
                 {"kind": "file", "hosts": [api.dest], "file": f"/nonexistent/{name}"}),
                ("PUT", f"/v1/guards/0{name}?owner=alice", {"value": make_secret()}),
                ("PUT", f"/v1/clients/{name}", {"token_url": api.url(), "client_id": "app"}),
                ("POST", f"/v1/tokens/{name}", {"scopes": ["sessions"], "ttl": "1d"}),
                ("POST", "/v1/halt", {"owner": name})]:
            assert proxy.control(method, target, body).status < 300, target
    assert proxy.control("DELETE", f"/v1/sessions/{made.json()['id']}").status == 200

    for target, count in {
            "sessions": 4, "sessions?all=true": 5, "sessions?owner=alice": 4, "credentials": 9,
            "credentials?owner=alice": 6, "credentials?local=true": 3, "clients": 3, "tokens": 3,
            "halts": 3, "approvals": 3, f"approvals?session={session.id}": 3,
            "mcp/pins": len(TOOLS)}.items():
        whole = proxy.control("GET", f"/v1/{target}").json()
        assert len(whole) == count, target
        for limit in 1, 2, count:
            assert list(pages(proxy, f"/v1/{target}", limit)) == [
                whole[at:at + limit] for at in range(0, count, limit)], target
    assert [each["name"] for each in proxy.control("GET", "/v1/credentials?owner=alice").json()
            ] == ["0a", "0a-b", "0a.b", "a", "a-b", "a.b"]

    # A page goes on after an item that has been removed meanwhile.
    listing = pages(proxy, "/v1/tokens", 1)
    assert proxy.control("DELETE", f"/v1/tokens/{next(listing)[0]['name']}").status == 200
    assert [page[0]["name"] for page in listing] == ["a-b", "a.b"]

    for query, cause in {"limit=0": "1 to 1000", "limit=1001": "1 to 1000", "limit=x": "1 to 1000",
                         "after=61": "needs a limit", "limit=1&after=zz": "`next`",
                         "limit=1&after=6100": "`next`", "limit=1&limit=1": "repeated"}.items():
        reply = proxy.control("GET", f"/v1/sessions?{query}")
        assert reply.status == 400 and cause in reply.json()["message"], query


def test_vaultctl_lists_more_than_a_page_with_the_proxy_up_or_down(proxy, api):
    proxy.start([])
    names = [f"c{number:03}" for number in range(201)]
    assert proxy.control("PUT", "/v1/manifest", {"version": 1, "credentials": [
        {"name": name, "hosts": [api.dest], "secret": make_secret()} for name in names]
    }).status == 200
    assert [each["name"] for each in proxy.control("GET", "/v1/credentials").json()] == names
    for then in proxy.stop, lambda: None:
        listed = json.loads(proxy.vaultctl("list", "--json").stdout)
        assert [each["name"] for each in listed] == names
        then()


@contextlib.contextmanager
def keeper_stopped(proxy):
    """Meanwhile, a request that asks the keeper any question gets no reply."""
    proxy.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        proxy.process.send_signal(signal.SIGCONT)


def test_a_change_empties_only_the_caches_that_it_concerns(proxy, api):
    proxy.put("api", api, owner="lender", shared=True)
    own = proxy.put("api", api, owner="alice")
    proxy.start([api.rule(credential="api")], workers=1)
    alice, sibling, borrower = (proxy.session(owner=each) for each in ("alice", "alice", "bob"))
    for session in alice, sibling, borrower:
        assert session.get(api.url()).status == 200

    shared = proxy.put("api", api, owner="lender", shared=True)
    proxy.put("other", api, owner="alice")
    proxy.put("api", api, owner="carol")
    sibling.revoke()
    proxy.vaultctl("owner", "rm", "carol")
    with keeper_stopped(proxy):
        assert alice.get(api.url()).status == 200
    assert borrower.get(api.url()).status == 200
    assert [each.headers.get("Authorization") for each in api.requests[-2:]] == [
        f"Bearer {own}", f"Bearer {shared}"]
