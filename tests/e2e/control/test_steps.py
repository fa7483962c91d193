"""Calls that the keeper answers in steps, in a vault that needs several."""

import concurrent.futures
import itertools
import json

import pytest

from harness import make_secret
from harness.orchestrator import SCOPES, Orchestrator, control_settings, make_token
from test_console import ON, Console

NAMES = [f"c{number:03}" for number in range(450)]


@pytest.fixture(params=["sqlite", "postgres"])
def any_proxy(request):
    if request.param == "sqlite":
        return request.getfixturevalue("proxy")
    return request.getfixturevalue("make_replica")().join(
        request.getfixturevalue("database")).init()


def test_listings_and_a_rekey_lose_nothing_while_the_vault_changes(any_proxy, authority, api):
    proxy = any_proxy.start([], control=control_settings(authority), console=ON)
    remote = Orchestrator(proxy, authority, make_token(proxy, "ci", *SCOPES))
    console = Console(proxy).log_in()
    record = {"hosts": [api.dest], "secret": make_secret()}
    assert proxy.control("PUT", "/v1/manifest", {"version": 1, "credentials": [
        {"name": name, **record} for name in NAMES]}).status == 200
    ids = sorted(proxy.control("POST", "/v1/sessions", {"profile": "default"}).json()["id"]
                 for _ in range(201))

    def list_and_rekey():
        assert sorted(each["id"] for each in console.call("GET", "/v1/sessions").json()) == ids
        for call in proxy.control, remote.call:
            reply = call("GET", "/v1/credentials")
            assert reply.status == 200, reply.text
            assert [each["name"] for each in reply.json() if each["name"][0] == "c"] == NAMES
        proxy.vaultctl("rekey")

    # Each round stores one record and removes the one before, at either end of the listing.
    with concurrent.futures.ThreadPoolExecutor() as pool:
        work, last = pool.submit(list_and_rekey), None
        for number in itertools.count():
            name = f"{'az'[number % 2]}{number}"
            assert proxy.control("PUT", f"/v1/credentials/{name}", record).status < 300
            assert last is None or proxy.control("DELETE", f"/v1/credentials/{last}").status == 200
            last = name
            if work.done():
                break
        work.result()
    proxy.stop()
    listed = json.loads(proxy.vaultctl("list", "--json").stdout)
    assert [(each["name"], each["state"]) for each in listed] == [
        (name, "ok") for name in sorted([*NAMES, last])]
