"""A replica waits for a database that is away as it starts, and refuses one that cannot work."""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import subprocess

from harness import wait_for
from harness.monitor import Monitor
from harness.provider import bearer
from harness.sandbox import AS_USER


def test_a_replica_waits_for_its_database_and_is_ready_until_sigterm(make_replica, database, api):
    waiting, stopped = (make_replica().join(database) for _ in range(2))
    link = waiting.root / "db"
    for replica in waiting, stopped:
        replica.store["url"] = database.url().replace(str(database.server.root), str(link))
        replica.write_policy([api.rule()], monitor="127.0.0.1:0", limits={"drain_delay": "1h"})

    with concurrent.futures.ThreadPoolExecutor() as pool:
        launch, cut_short = (pool.submit(each.launch, "--init") for each in (waiting, stopped))
        for replica in waiting, stopped:
            replica.wait_log("waiting for the database")
        assert Monitor(waiting).wait_readiness("store_unavailable").page("/healthz") == (200, "ok")
        stopped.process.terminate()
        assert "serve exited with 0" in str(cut_short.exception())

        link.symlink_to(database.server.root)
        launch.result()
    Monitor(waiting).wait_readiness("ready")
    waiting.process.terminate()
    Monitor(waiting).wait_readiness("draining")
    assert waiting.session().get(api.url()).status == 200
    waiting.process.send_signal(signal.SIGINT)
    waiting.wait()

    (stopped.config.parent / "password").write_text("wrong")
    assert "password authentication failed" in stopped.vaultproxy("serve", status=1).stderr


@contextlib.contextmanager
def pgbouncer(database, modes):
    """Yields the directory of its socket. It has a database for each of MODES, with that name."""
    root = database.server.root / database.name
    root.mkdir()
    (root / "users").write_text(f'"proxy" "{database.server.password}"\n')
    (root / "ini").write_text("\n".join([
        "[databases]",
        *(f"{mode} = host={database.server.root} port=5432 dbname=postgres pool_mode={mode} "
          f"connect_query='SET search_path = {database.name}'" for mode in modes),
        "[pgbouncer]", f"unix_socket_dir = {root}", "listen_port = 5432", "auth_file = users",
        "auth_type = scram-sha-256", "server_reset_query = UNLISTEN *", ""]))
    if AS_USER:
        os.chown(root, AS_USER["user"], AS_USER["group"])
    program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")
    assert program, "install the package pgbouncer"
    with subprocess.Popen([program, "ini"], cwd=root, **AS_USER) as process:
        try:
            wait_for((root / ".s.PGSQL.5432").exists, "PgBouncer to start")
            yield root
        finally:
            process.kill()


def test_a_pooler_must_be_in_session_mode(make_replica, database, api):
    replica = make_replica().join(database)
    with pgbouncer(database, ["transaction", "statement", "session"]) as root:
        for mode in "transaction", "statement":
            replica.store["url"] = f"postgresql://proxy@/{mode}?host={root}"
            replica.write_policy([])
            refusal = replica.vaultproxy("serve", "--init", status=1).stderr
            assert "pooler in transaction or statement mode" in refusal
        assert database.sql("SELECT to_regclass('vaultproxy_state')") == ""

        replica.store["url"] = f"postgresql://proxy@/session?host={root}"
        replica.write_policy([api.rule(credential="api")])
        secret = replica.launch("--init").put("api", api)
        assert bearer(replica.session(), api) == secret
        replica.stop()
