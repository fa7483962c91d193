"""The vault in PostgreSQL: opening, moving and maintaining it."""

import contextlib
import json

import pytest

from harness import Proxy, Session, respond, run, wait_for
from harness.approver import Approver, pending_id
from harness.postgres import Database, Postgres, Replica
from harness.provider import Provider, bearer
from harness.verdicts import OK

WRITE_LOCK = "BEGIN; SELECT pg_advisory_xact_lock('vaultproxy_state'::regclass::oid::bigint);"


@pytest.fixture
def replica(make_replica, database):
    return make_replica().join(database).init()


def test_the_store_s_unit_tests_pass_on_postgresql(make_replica, database):
    made = make_replica().join(database)
    program = made.build / "tests" / "unit" / "vault" / "test_store"
    assert program.exists(), "build the unit tests first: make check"

    done = run([program, database.url(), made.config.parent / "password"], env=made.env)

    assert "a_commit_that_would_undo_another_s_fails" in done.stdout


def test_a_moved_vault_loses_nothing(make_replica, database, origin, api):
    docs, asks = origin("docs.test", respond("private")), origin("asks.test")
    rules = [docs.rule(labels=["private"], accepts=["private"]), asks.rule(action="ask"),
             api.rule(credential="api", budget={"requests": 2})]
    first = make_replica()
    Proxy.write_policy(first, rules, approvals={"hold": "0s"})
    secret = first.init().put("api", api)
    session, labelled, revoked = (first.start().session(), first.session(), first.session())
    assert session.get(api.url()).verdict == labelled.get(docs.url()).verdict == OK
    approval = pending_id(session.request("PUT", asks.url(), body="{}"))
    revoked.revoke()
    first.vaultctl("halt", "--owner", "mallory")
    first.join(database).write_policy(rules, approvals={"hold": "0s"})
    assert "stop it first" in first.vaultctl("store", "move", status=1).stderr
    first.stop()
    assert "vaultctl store move" in first.vaultproxy("serve", "--init", status=1).stderr

    assert "read them back" in first.vaultctl("store", "move").stdout

    database.key = first.key_file.read_text()
    second = make_replica().join(database)
    second.write_policy(rules, approvals={"hold": "0s"})
    second.launch("--init")
    assert (second.home / "ca.pem").read_text() == (first.home / "ca.pem").read_text()
    assert [bearer(second.sees(session), api) for _ in range(2)] == [secret, "budget_exceeded"]
    assert second.sees(labelled).get(api.url()).error == "flow_not_allowed"
    assert second.sees(revoked).get(api.url()).error == "session_revoked"
    assert "mallory" in second.vaultctl("halts").stdout
    Approver(second).approve(approval)
    first.start()
    assert session.request("PUT", asks.url(), body="{}").verdict == OK
    assert json.loads(first.vaultctl("audit", "verify", "--json").stdout)["first_seq"] == 1
    assert first.audit("store_move") and len({line["chain"] for line in first.audit()}) == 1
    assert len(list(first.home.glob("moved-*.db"))) == 1


def test_a_move_overwrites_nothing_and_keeps_the_file(make_replica, replica, database, api):
    other = make_replica().init()
    other.put("api", api)
    assert "names no store" in other.vaultctl("store", "move", status=1).stderr
    other.join(database)
    assert "another vault" in other.vaultctl("store", "move", status=1).stderr
    assert replica.vaultctl("list", "--json").stdout.strip() == "[]"

    other.join(Database(database.server))
    before = (other.home / "vault.db").read_bytes()
    other.vaultctl("store", "move")
    [kept] = other.home.glob("moved-*.db")
    assert kept.read_bytes() == before
    assert "nothing is left to do" in other.vaultctl("store", "move", status=1).stderr
    assert "api" in other.vaultctl("list").stdout


def test_vaultctl_works_with_no_proxy_of_its_own_and_binds_those_that_run(
        make_replica, replica, database, api):
    replica.start([api.rule(credential="api")])
    desk = make_replica().join(database)
    desk.write_policy([api.rule(credential="api")], advertise="proxy.test:8080")
    secret = desk.init().put("api", api)
    session = Session(replica, desk.session().info)
    assert bearer(session, api) == secret

    desk.vaultctl("backup", desk.root / "backup")
    replica.put("api", api)
    desk.vaultctl("restore", desk.root / "backup", "--force")
    wait_for(lambda: bearer(session, api) == secret)
    refusal = desk.vaultctl("restore", desk.root / "backup", "--set-aside", status=1)
    assert "name an empty database" in refusal.stderr

    desk.vaultctl("halt")
    assert bearer(session, api) == "halted"


def test_rekey_is_refused_while_another_replica_lacks_the_key(make_replica, replica, database, api):
    secret = replica.put("api", api)
    session = replica.serve([api.rule(credential="api")])
    other = make_replica().join(database).init().start()
    assert "other replicas are running" in replica.vaultctl("rekey", status=1).stderr

    other.stop()
    replica.vaultctl("rekey")

    assert bearer(session, api) == secret
    assert "key" in other.vaultproxy("serve", status=1).stderr
    other.key_file.write_text(replica.key_file.read_text())
    other.start([api.rule(credential="api")])
    assert bearer(other.sees(session), api) == secret


@pytest.mark.parametrize("statement, words", [
    ("UPDATE vaultproxy_state SET revision = 1", "has gone back"),
    ("UPDATE vaultproxy_state SET format = 2", "has format 2"),
    ("UPDATE vaultproxy_state SET revision = revision + 1;"
     "UPDATE vaultproxy_records SET value = 'x', revision = 1e6 WHERE kind = 'keyset'", "new keys"),
])
def test_a_replica_ends_if_the_database_is_no_longer_its_own(replica, database, statement, words):
    replica.start()
    database.sql(f"{WRITE_LOCK} {statement}; COMMIT")
    replica.wait(1)
    assert words in replica.log


def test_a_replica_that_missed_a_removal_s_row_still_obeys_it(replica, database, api):
    replica.put("api", api)
    session = replica.serve([api.rule(credential="api")])
    assert session.get(api.url()).verdict == OK

    database.sql(f"{WRITE_LOCK} DELETE FROM vaultproxy_records WHERE kind = 'credential';"
                 "UPDATE vaultproxy_state SET revision = revision + 9, horizon = revision + 5;"
                 "COMMIT")

    wait_for(lambda: session.get(api.url()).error == "credential_missing")


def test_the_rows_of_old_removals_are_cleared_away(replica, database, api):
    replica.put("api", api)
    replica.vaultctl("rm", "api")
    removals = "SELECT count(*) FROM vaultproxy_records WHERE value IS NULL"
    assert database.sql(removals) != "0"
    database.sql("UPDATE vaultproxy_state SET revision = 8191")

    replica.put("other", api)

    assert database.sql(removals) == "0"
    assert database.sql("SELECT horizon FROM vaultproxy_state") == "4096"
    assert "other" in replica.vaultctl("list").stdout


def test_vaultctl_alone_refreshes_under_a_renewal_lock_and_gives_it_up(
        replica, database, origin, api):
    provider = Provider(origin("auth.test"))
    locks = "SELECT count(*) FROM vaultproxy_records WHERE kind = 'claim' AND value IS NOT NULL"
    during = []
    provider.answer = lambda exchange: (during.append(database.sql(locks)),
                                        provider.issue(exchange))
    replica.write_policy([])
    provider.store(replica, api)

    replica.vaultctl("refresh", "api")

    assert (during, database.sql(locks)) == (["1"], "0")


def test_the_database_is_reached_over_verified_tls(make_proxy, authority, api):
    with contextlib.closing(Postgres(certificate=authority.issue("db.test"))) as server:
        replica = make_proxy(kind=Replica).join(Database(server))

        def name_host(host, mode="verify-full"):
            replica.store["url"] = (
                f"postgresql://proxy@{host}:{server.port}/postgres?hostaddr=127.0.0.1"
                f"&sslmode={mode}&sslrootcert={authority.path}"
                f"&options=-csearch_path%3D{replica.database.name}")
            replica.write_policy([api.rule(credential="api")])

        name_host("other.test")
        assert "does not match host name" in replica.vaultctl("init", status=1).stderr
        assert "does not match host name" in replica.vaultproxy("serve", "--init", status=1).stderr
        name_host("db.test")
        secret = replica.init().put("api", api, "x" * 8000)
        assert bearer(replica.start().session(), api) == secret
        replica.stop()
        assert "not checked" not in replica.log

        for host, warnings in ("127.0.0.1", 0), ("other.test", 1):
            name_host(host, "prefer")
            replica.start().stop()
            assert replica.log.count("the database's certificate is not checked") == warnings


def test_a_policy_from_a_pipe_cannot_name_a_store(proxy):
    refusal = proxy.vaultproxy("serve", "--config", "/dev/stdin", status=1,
                               stdin="{listen: '127.0.0.1:0', store: 'postgresql:///db'}")
    assert "must be a regular file" in refusal.stderr


def test_each_mistake_is_named_and_no_password_is(make_replica, database):
    made = make_replica().join(database)
    password_file = made.config.parent / "password"

    def complaint(*command, **settings):
        made.write_policy([], store={**made.store, **settings})
        text = made.vaultctl(*command, status=1).stderr
        assert "hunter2" not in text
        return text

    made.home.mkdir()
    assert "holds no vault" in complaint("list")
    for url in ("postgresql://me:hunter2@/db", "postgres://me:x@hunter2/@/db",
                "postgresql:///db?pass%77ord=hunter2"):
        assert "password_file" in complaint("init", url=url)
    assert "must be a URL" in complaint("init", url="host=db password=hunter2")
    assert "1s to 20s" in complaint("init", lease="5m")
    assert "No such file" in complaint("init", url=f"postgresql:///db?host={made.root}")
    assert "absent" in complaint("init", password_file="absent")
    password_file.write_text("hunter2")
    assert "password authentication failed" in complaint("init")

    Proxy.write_policy(made, [])
    assert "belongs to a replica" in made.vaultctl("init", status=1).stderr
    assert not (made.home / "vault.db").exists()
