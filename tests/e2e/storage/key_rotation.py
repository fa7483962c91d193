"""The master key changes while every replica serves."""

import json

from harness import wait_for
from harness.postgres import at_once
from harness.provider import bearer
from harness.session import Session
from harness.upkeep import Traffic, make_key


def test_replicas_follow_a_rekey_and_refuse_nothing(start_replicas, database, api):
    replicas = first, second, third = start_replicas(
        3, [api.rule(credential="api", budget={"requests": 1_000_000})])
    secret = first.put("api", api)
    old, new = database.key, make_key()
    sessions = [first.session()]

    def step(replica):
        made = replica.control("POST", "/v1/sessions", {"profile": "default"})
        assert made.status == 201, made.text
        sessions.append(Session(replica, made.json()))
        assert replica.sees(sessions[0]).get(api.url()).status == 200

    with Traffic(replicas, step) as traffic:
        first.key_file.write_text(old + new)
        printer = second.root / "printed"
        printer.write_text(old + new)
        second.key_file.write_text(json.dumps({"version": 1, "command": ["cat", str(printer)]}))
        refusal = first.vaultctl("rekey", status=1).stderr
        assert [each.audit("replica_join")[0]["replica"] in refusal for each in replicas] == [
            False, False, True]

        third.key_file.write_text(old + new)
        first.vaultctl("rekey")
        traffic.go_on()

    assert first.key_file.read_text() == old + new
    assert "already has the last key" in first.vaultctl("rekey", status=1).stderr
    for replica in replicas:
        assert bearer(replica.sees(sessions[-1]), api) == secret
    # A record's header has the id of its data key, so none was stored under the old one.
    assert database.sql("SELECT DISTINCT encode(substr(value, 2, 4), 'hex') FROM vaultproxy_records"
                        " WHERE kind <> 'keyset' AND value IS NOT NULL") == "00000002"
    at_once(lambda replica: replica.stop(), replicas)
    at_once(lambda replica: replica.vaultctl("audit", "verify"), replicas)
    third.key_file.write_text(old)
    assert "wrong master key" in third.vaultctl("list", status=1).stderr


def test_a_replica_that_was_cut_off_at_the_rekey_comes_back(start_replicas, relay, database, api):
    near, far = start_replicas(2, [api.rule(credential="api")], lease=1)
    both = database.key + make_key()
    for replica in near, far:
        replica.key_file.write_text(both)
    with relay.silenced():
        near.vaultctl("rekey")
        secret, session = near.put("api", api), near.session()

    wait_for(lambda: far.sees(session).get(api.url()).status == 200, "the replica to serve")
    assert api.requests[-1].headers.get("Authorization") == f"Bearer {secret}"


def test_a_replica_restarts_between_any_two_steps(start_replicas, database, api):
    first, second = start_replicas(2, [api.rule(credential="api")])
    secret, session = first.put("api", api), first.session()
    old, new = database.key, make_key()

    def restart_with(keys):
        second.stop()
        second.key_file.write_text(keys)
        assert bearer(second.start().sees(session), api) == secret

    first.key_file.write_text(new)
    assert "wrong master key" in first.vaultctl("rekey", status=1).stderr
    first.key_file.write_text(old + new)
    restart_with(new + old)
    first.vaultctl("rekey")
    assert "put the newest key last" in second.vaultctl("rekey", status=1).stderr
    restart_with(old + new)
    restart_with(new)
