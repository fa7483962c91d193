"""Three replicas go from an earlier release to this one, each in turn, and refuse nothing."""

import json
import os
import pathlib

import pytest

from harness import Drip, build_directory, run
from harness.monitor import Monitor
from harness.postgres import at_once
from harness.session import Session
from harness.upkeep import Traffic, make_key

[EARLIER] = [pathlib.Path(path).resolve() for path in os.environ["VAULTPROXY_RELEASES"].split()
             if "127ae64" in path]
PRESETS = sorted(path.stem for path in (EARLIER.parent / "conf" / "presets").glob("*.yaml")
                 if "\nrules:" in path.read_text())


def use(preset):
    text = (EARLIER.parent / "conf" / "presets" / f"{preset}.yaml").read_text()
    return {"use": preset, **({"repos": ["acme/app"]} if "\nneeds:" in text else {})}


def make_session(replica, profile="default"):
    made = replica.control("POST", "/v1/sessions", {"profile": profile})
    assert made.status == 201, made.text
    return Session(replica, made.json())


@pytest.fixture
def start(make_replica, database):
    def make(builds, rules, **settings):
        replicas = [make_replica(build).join(database) for build in builds]
        for replica in replicas:
            replica.write_policy(rules, monitor="127.0.0.1:0", **settings)
        return at_once(lambda replica: replica.launch("--init"), replicas)
    return make


def test_a_roll_under_load_fails_no_request(start, origin, api):
    events = origin("events.test")
    replicas = start([EARLIER] * 3, [
        api.rule(credential="api", budget={"requests": 1_000_000}), events.rule(),
        use("anthropic"), use("github-read"), use("npm")])
    secret = replicas[0].put("api", api)
    newest = {replica: make_session(replica) for replica in replicas}
    oldest = newest[replicas[0]]

    def step(replica):
        newest[replica] = make_session(replica)
        for session in oldest, *newest.values():
            response = replica.sees(session).get(api.url())
            assert response.status == 200, response.text

    def replace(replica):
        events.handler = drip = Drip()
        with replica.sees(oldest).tunnel(events.authority) as client:
            rest, monitor = drip.begin(client), Monitor(replica)
            replica.process.terminate()
            replica.wait_log("draining")
            monitor.wait_readiness("draining")
            drip.release()
            assert b"".join(rest) == Drip.LAST
        replica.wait()
        replica.build = build_directory()
        Monitor(replica.start()).wait_readiness("ready")

    with Traffic(replicas, step) as traffic:
        for replica in [*replicas, replicas[0]]:
            with traffic.without(replica):
                replace(replica)
            traffic.go_on()

    assert {each.headers.get("Authorization") for each in api.requests} == {f"Bearer {secret}"}
    latest = make_session(replicas[0]).info
    assert latest["profile_digest"] != oldest.info["profile_digest"]
    assert "127ae64" not in json.dumps(latest["warnings"])
    for replica in replicas:
        replica.stop()
        replica.vaultctl("audit", "verify")


def test_nothing_is_made_that_an_earlier_replica_cannot_use(start, database, api):
    profiles = {name: {"rules": [api.rule(), use(name)]} for name in PRESETS}
    old, new = start([EARLIER, build_directory()], [], profiles=profiles)
    for name in PRESETS:
        session = make_session(new, name)
        assert "127ae64" in json.dumps(session.info["warnings"])
        assert session.info["profile_digest"] == make_session(old, name).info["profile_digest"]
        assert old.sees(session).get(api.url()).status == 200

    new.reload([api.rule(secrets="redact")])
    refusal = new.vaultctl("session", "create", "--profile", "default", status=1).stderr
    assert "'secrets'" in refusal and "127ae64" in refusal
    new.key_file.write_text(database.key + make_key())
    assert "127ae64" in new.vaultctl("rekey", status=1).stderr
    assert old.sees(session).get(api.url()).status == 200

    old.stop()
    new.vaultctl("rekey")
    assert new.session().get(api.url()).status == 200


def test_an_earlier_replica_misreads_no_database_or_ssh_credential(start, api, tmp_path):
    names = ["db", "key"]
    old, new = start([EARLIER, build_directory()], [],
                     profiles={name: {"rules": [api.rule(credential=name)]} for name in names})
    run(["ssh-keygen", "-qN", "", "-ted25519", "-f", tmp_path / "key"], env=None)
    new.put("db", f"postgres://{api.authority}", user="app")
    new.vaultctl("put", "key", "--host", f"ssh://{api.authority}", "--user", "git",
                 "--host-key", tmp_path / "key.pub", stdin=(tmp_path / "key").read_text())
    for name in names:
        assert new.session(name).get(api.url()).error == "credential_not_allowed"
        assert make_session(old, name).get(api.url()).error == "credential_damaged"
    assert api.requests == []

    for rule in [{"host": f"postgres://{api.authority}", "credential": "db"},
                 {"host": f"tcp://{api.authority}", "credential": "key"}]:
        new.reload([rule])
        assert "127ae64" in new.vaultctl("session", "create", "--profile", "default",
                                         status=1).stderr
        old.write_policy([rule])
        assert "the scheme must be" in old.vaultproxy("check", status=1).stderr
