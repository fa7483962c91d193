"""postgres:// rules: real clients in `vaultproxy run`, against Debian's PostgreSQL."""

import contextlib
import json
import os
import pathlib
import shutil
import socket
import ssl
import struct
import threading
import types

import pytest
import socks

from harness import PATIENCE, SOURCE, closed_port, make_secret, run, wait_for
from harness.postgres import Postgres

STAND_IN = "vaultproxy-default"
SSL_REQUEST, GSS_REQUEST = (struct.pack("!II", 8, code) for code in (80877103, 80877104))


@pytest.fixture(scope="module")
def server(authority):
    with contextlib.closing(Postgres(certificate=authority.issue("db.test"))) as server:
        (server.root / "data" / "pg_hba.conf").write_text(
            "local all admin trust\nhost all clear 127.0.0.1/32 password\n"
            "host all old 127.0.0.1/32 md5\nhost all all 127.0.0.1/32 scram-sha-256\n")
        server.token = make_secret() * 40
        # SASLprep changes the first of these letters, and refuses a password with the second.
        server.passwords = {"wide": "\u00aa" + server.password,
                            "raw": "\u00aa\U0001f600" + server.password,
                            "clear": server.token[:900]}
        server.sql("".join(f"CREATE ROLE {role} LOGIN PASSWORD '{password}';"
                           for role, password in server.passwords.items()) + f"""
            CREATE TABLE orders AS SELECT 'anvil' AS item; GRANT SELECT ON orders TO PUBLIC;
            SET password_encryption = md5; CREATE ROLE old LOGIN PASSWORD '{server.password}';
            SELECT pg_reload_conf();""")
        server.place = f"db.test:{server.port}"
        server.url = "postgres://" + server.place
        yield server


@pytest.fixture
def serve(proxy, dns, server):
    def start(*others, settings=None, **keys):
        dns.pinned.update({"db.test": "127.0.0.1", "other.test": "127.0.0.1"})
        proxy.put("db", server.url, server.password, user="proxy")
        rule = {"host": server.url, "credential": "db", "databases": ["postgres"], **keys}
        return proxy.serve([rule, *others], **settings or {})
    return start


def inside(proxy, server, script, **options):
    (proxy.root / "work").mkdir(exist_ok=True)
    command = [proxy.build / "vaultproxy", "run", "--profile", "default", "--", "sh", "-ec",
               f"export PGPORT={server.port}\n{script}"]
    return run(command, env=proxy.env, cwd=proxy.root / "work", **options).stdout


def message(kind, body):
    return kind + struct.pack("!I", 4 + len(body)) + body


class Connection:
    """A client that speaks the protocol itself, through a CONNECT or on SOCK."""

    def __init__(self, session, place, sock=None):
        self.sock = sock or session.connect(place).sock

    def take(self, count):
        data = b""
        while len(data) < count and (more := self.sock.recv(count - len(data))):
            data += more
        return data

    def read(self):
        """The last message of each type, up to ReadyForQuery or the end."""
        found = {}
        while "Z" not in found and (head := self.take(5)):
            found[chr(head[0])] = self.take(struct.unpack("!I", head[1:])[0] - 4)
        return found

    def start(self, minor=0, **parameters):
        pairs = "".join(f"{k}\0{v}\0" for k, v in {"user": STAND_IN, **parameters}.items())
        self.sock.sendall(message(b"", struct.pack("!HH", 3, minor) + pairs.encode() + b"\0"))
        return self

    def send(self, query):
        self.sock.sendall(message(b"Q", query.encode() + b"\0"))
        return self

    def cancel(self, key):
        self.sock.sendall(message(b"", struct.pack("!I", 80877102) + key))
        assert self.take(1) == b""


def refusal(session, place, **parameters):
    found = Connection(session, place).start(**parameters).read()
    assert set(found) <= {"R", "E"}
    return found["E"].decode()


def sleepers(server):
    return server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


def sleeping(session, server, **options):
    """A connection whose query is running, and its key."""
    connection = Connection(session, server.place)
    key = connection.start(**options).read()["K"]
    connection.send("SELECT pg_sleep(600)")
    wait_for(lambda: sleepers(server) == "1", "the query to start")
    return connection, key


def test_real_clients_work_in_run_and_never_see_the_password(proxy, serve, server, api):
    serve({"host": api.dest}, labels=["private"], accepts=["private"])
    work = proxy.root / "work"
    modules = os.environ.get("VAULTPROXY_NODE_MODULES", SOURCE / "build/node/node_modules")
    for module in pathlib.Path(modules).iterdir():
        if module.name.startswith(("pg", "postgres", "split2", "xtend")):
            shutil.copytree(module, work / "node_modules" / module.name)
    shutil.copy(SOURCE / "tests/node/postgres.js", work / "postgres.mjs")
    output = inside(proxy, server, f"""
        exec 2>&1; export PATH={server._bin}:$PATH
        curl -s {api.url()}; echo
        psql -h db.test -Atc 'SELECT current_user, current_database(), item FROM orders'
        for mode in disable require verify-full; do
            psql "host=db.test user=proxy password=any sslmode=$mode" -Atc "
                SELECT '$mode', ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        done
        PGOPTIONS='-c search_path=a,\\ b' psql -h db.test -Atc 'SHOW search_path'
        pg_dump -h db.test -t orders | grep -x anvil
        /usr/bin/python3 -c 'import psycopg
print(psycopg.connect("host=db.test").execute("SELECT %s::int + 1", [41]).fetchone())'
        node postgres.mjs db.test
        curl -s {api.url()}
        ! psql -h db.test -U admin
        ! psql -h db.test template1
        ! psql 'host=db.test replication=database'
        ! PGOPTIONS='-c role=admin' psql -h db.test
        ! psql -h db.test -c 'SELECT rolpassword FROM pg_authid'
        psql -h db.test -c 'TABLE pg_stat_activity' -c 'TABLE pg_settings' -c 'TABLE pg_roles'
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.pgpass || true""")
    assert output.splitlines()[:9] == [
        "ok", "proxy|postgres|anvil", "disable|t", "require|t", "verify-full|t", "a, b", "anvil",
        "(42,)", "anvil anvil"]
    assert json.loads(output.splitlines()[9])["error"] == "flow_not_allowed"
    assert len(api.requests) == 1
    assert output.count("FATAL:  vaultproxy: postgres_not_allowed: ") == 4
    for cure in ["connect as the user proxy", "the rule lists: postgres", "replication is never",
                 "'role' does not pass", "permission denied for table pg_authid"]:
        assert cure in output
    assert server.password not in output + proxy.log + json.dumps(proxy.audit())
    assert proxy.wait_audit(operation="login", name="proxy@postgres", credential="db")
    assert proxy.wait_audit(name="admin@" + STAND_IN, reason="postgres_not_allowed")


def test_a_query_is_cancelled_by_its_own_session_or_when_it_is_cut(proxy, serve, server, approver):
    session = serve(settings={"workers": 3})
    other = proxy.session()
    for minor, size in [(0, 8), (2, 36)]:
        connection, key = sleeping(session, server, minor=minor)
        assert len(key) == size
        Connection(other, server.place).cancel(key)
        Connection(session, server.place).cancel(key[:-1] + bytes([key[-1] ^ 1]))
        with socket.create_connection(("127.0.0.1", server.port)) as direct:
            direct.sendall(message(b"", struct.pack("!I", 80877102) + key[:8]))
            assert direct.recv(1) == b""
        assert sleepers(server) == "1"
        Connection(session, server.place).cancel(key)
        assert b"C57014" in connection.read()["E"]

    def by_socks():
        return Connection(session, server.place, socks.create_connection(
            ("db.test", int(server.port)), PATIENCE, None, socks.SOCKS5, *proxy.address, True,
            session.id, session.token))

    assert b"connect as the user proxy" in by_socks().start(user="admin").read()["E"]
    connection = by_socks()
    key = connection.start().read()["K"]
    connection.send("SELECT pg_sleep(600)")
    wait_for(lambda: sleepers(server) == "1", "the query to start")
    by_socks().cancel(key)
    assert b"C57014" in connection.read()["E"]

    proxy.put("db", server.url, server.password, user="proxy")
    assert b"anvil" in connection.send("TABLE orders").read()["D"]

    def assert_cut(victim, act, code):
        connection, _ = sleeping(victim, server)
        act()
        assert f"vaultproxy: {code}" in connection.read()["E"].decode()
        wait_for(lambda: sleepers(server) == "0", "the query to be cancelled")

    assert_cut(other, other.revoke, "session_revoked")
    assert_cut(session, lambda: proxy.vaultctl("halt", "--credential", "db"), "halted")
    assert "halted" in refusal(session, server.place)
    proxy.vaultctl("resume", "--credential", "db")
    assert_cut(session, lambda: proxy.vaultctl("rm", "db"), "credential_unavailable")
    assert "credential_missing" in refusal(session, server.place)

    proxy.put("db", server.url, server.password, user="proxy")
    proxy.reload([{"host": server.url, "credential": "db", "action": "ask",
                   "budget": {"requests": 1}}])
    session = proxy.session()
    connection = Connection(session, server.place).start(database="postgres")
    approval = approver.wait()
    assert approver.show(approval)["name"] == "proxy@postgres"
    approver.approve(approval)
    key = connection.read()["K"]
    connection.send("SELECT pg_sleep(600)")
    wait_for(lambda: sleepers(server) == "1", "the query to start")
    Connection(session, server.place).cancel(key)
    assert b"C57014" in connection.read()["E"]


def test_a_query_on_a_forwarded_port_is_cancelled(proxy, server):
    url = f"postgres://localhost:{server.port}"
    proxy.put("db", url + "?sslmode=disable", server.password, user="proxy")
    proxy.serve([{"host": url, "credential": "db", "databases": ["postgres"]}],
                upstream={"private": {}})
    output = inside(proxy, server, f"""
        exec 2>&1; export PATH={server._bin}:$PATH PGHOST=localhost
        psql -c 'SELECT pg_sleep(20)' &
        until psql -Atc 'SELECT wait_event FROM pg_stat_activity' | grep -q PgSleep; do :; done
        kill -INT $!; ! wait $!""")
    assert "canceling statement due to user request" in output


def test_what_the_server_sends_is_masked(proxy, serve, server, api):
    other = proxy.put("api", api)
    proxy.put("weak", api, "postgres")
    session = serve(api.rule(credential="api"), api.rule(credential="weak"))
    connection = Connection(session, server.place)
    stars = b"*" * len(server.password)
    connection.start(application_name="x").read()
    server.sql(f"""CREATE TABLE leak AS SELECT '{server.password}' AS a, '{other}' AS b;
                   GRANT SELECT ON leak TO PUBLIC""")
    assert connection.send("SELECT a FROM leak").read()["D"][6:] == stars
    assert connection.send("SELECT b FROM leak").read()["D"][6:] == b"*" * len(other)
    assert stars in connection.send("SELECT a::int FROM leak").read()["E"]
    assert stars in connection.send("SELECT pg_notify('n', a) FROM leak; LISTEN n").read()["A"]
    assert connection.send("SELECT current_database()").read()["D"][6:] == b"postgres"
    # This one takes many reads, which end anywhere in a password.
    row = connection.send("SELECT repeat(a || '!', 20000) FROM leak").read()["D"]
    assert row[6:] == (stars + b"!") * 20000


def test_ancestors_labels_and_budgets_bind_a_connection(proxy, serve, server, docs):
    def rules(**keys):
        return {"rules": [{"host": server.url, "credential": "db", **keys}]}

    session = serve({"host": docs.dest, "labels": ["private"]}, settings={"profiles": {
        "wide": rules(databases=["template1", "postgres"]),
        "thin": rules(budget={"upload": "1KiB", "download": "4KiB"})}})
    child = proxy.session("wide", parent=session.id)
    assert "the rule lists: postgres" in refusal(child, server.place, database="template1")
    connection = Connection(child, server.place)
    connection.start().read()
    assert connection.send("SELECT current_database()").read()["D"][6:] == b"postgres"

    connection, _ = sleeping(session, server)
    session.get(docs.url())
    assert b"flow_not_allowed" in connection.read()["E"]
    assert "flow_not_allowed" in refusal(session, server.place)
    wait_for(lambda: sleepers(server) == "0", "the query to be cancelled")

    assert "budget_exceeded" in refusal(proxy.session("thin"), server.place, search_path="x" * 2000)
    connection = Connection(proxy.session("thin"), server.place)
    connection.start(database="postgres").read()
    assert b"budget_exceeded" in connection.send("SELECT repeat('x', 5000)").read()["E"]

    for rule, fault in [({"host": "tcp://db.test:1", "databases": ["a"]}, "postgres:// host"),
                        ({"host": server.url}, "needs a 'credential'"),
                        ({"host": server.url, "credential": "db", "databases": ["*"]}, "wildcard")]:
        proxy.write_policy([rule])
        assert fault in proxy.vaultproxy("check", status=1).stderr


@contextlib.contextmanager
def impostor(play):
    """A server that calls PLAY with one connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        def accept():
            with listener.accept()[0] as sock, contextlib.suppress(OSError):
                sock.settimeout(PATIENCE)
                play(sock)
        threading.Thread(target=accept, daemon=True).start()
        yield f"db.test:{listener.getsockname()[1]}"


def test_each_way_of_logging_in_and_of_failing_to(proxy, serve, server, authority, provider):
    def stuff(sock):
        sock.recv(8)
        sock.sendall(b"S" + message(b"R", bytes(4)) + message(b"Z", b"I"))
        sock.recv(1)

    def echo(sock):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(authority.issue("db.test"))
        sock.recv(8)
        sock.sendall(b"S")
        with context.wrap_socket(sock, server_side=True) as tls:
            tls.recv(4096)
            tls.sendall(message(b"R", struct.pack("!I", 3)))
            heard.append(tls.recv(16384)[5:-1])
            tls.sendall(message(b"E", b"C28P01\0Mnot " + heard[0] + b"\0D" + heard[0] + b"\0\0"))

    def put(host, password=server.password, **members):
        body = {"hosts": [host], "secret": password, "user": "proxy", **members}
        answer = proxy.control("PUT", "/v1/credentials/db", body)
        assert answer.status < 300, answer.body

    heard = []
    with impostor(stuff) as stuffer, impostor(echo) as echoer, closed_port() as port:
        misnamed, closed = f"other.test:{server.port}", f"db.test:{port}"
        session = serve(*({"host": "postgres://" + place, "credential": "db"}
                          for place in [stuffer, echoer, misnamed, closed]))
        assert "credential_not_allowed" in refusal(session, misnamed)
        for place, cause in [(stuffer, "did not answer a request for TLS"), (misnamed, "mismatch"),
                             (closed, "upstream_unreachable")]:
            put("postgres://" + place)
            assert cause in refusal(session, place)
        put("postgres://" + echoer, server.token, kind="pushed", expires_in=600)
        said = refusal(session, echoer)
        assert heard == [server.token.encode()] and len(server.token) > 1024
        assert "C28P01" in said and "said: not ****" in said and server.token[:12] not in said

    def whoami(connection):
        assert "Z" in (found := connection.start().read()), found
        return connection.send("SELECT current_user").read()["D"][6:].decode()

    for user, options in [("wide", ""), ("raw", ""), ("clear", ""), ("old", ""),
                          ("proxy", "?sslmode=disable"),
                          ("clear", "?sslmode=disable&require_auth=password")]:
        put(server.url + options, server.passwords.get(user, server.password), user=user)
        assert whoami(Connection(session, server.place)) == user
    put(server.url + "?sslmode=disable", server.passwords["clear"], user="clear")
    assert "require_auth=password" in refusal(session, server.place)
    put(server.url, make_secret())
    assert "password authentication failed" in refusal(session, server.place)

    file = proxy.root / "password"
    file.write_text(server.password + "\n")
    for source in [{"kind": "file", "file": str(file)},
                   {"kind": "command", "command": ["cat", str(file)]}]:
        assert proxy.control("PUT", "/v1/credentials/db",
                             {"hosts": [server.url], "user": "proxy", **source}).status < 300
        assert whoami(Connection(session, server.place)) == "proxy"

    provider.store(proxy, types.SimpleNamespace(dest=server.url), "--user", "clear", name="db")
    assert "password authentication failed" in refusal(session, server.place)
    server.sql(f"ALTER ROLE clear PASSWORD '{provider.tokens[0]}'")
    assert whoami(Connection(session, server.place)) == "clear"
    manifest = proxy.root / "manifest.yaml"
    manifest.write_text(json.dumps({"version": 1, "credentials": [
        {"name": "db", "hosts": server.url + "?require_auth=scram-sha-256", "user": "proxy",
         "secret": {"file": str(file)}}]}))
    proxy.vaultctl("apply", manifest)
    for requests in [[], [(GSS_REQUEST, b"N"), (SSL_REQUEST, b"S")]]:
        connection = Connection(session, server.place)
        for request, answer in requests:
            connection.sock.sendall(request)
            assert connection.take(1) == answer
        connection.sock = session.tls_context(alpn=["postgresql"]).wrap_socket(
            connection.sock, server_hostname="db.test")
        assert connection.sock.selected_alpn_protocol() == "postgresql"
        assert whoami(connection) == "proxy"

    for members, fault in [
            ({"user": None}, "needs a user"), ({"basic": "app"}, "is for HTTP"),
            ({"hosts": ["api.test"]}, "for a postgres:// host"),
            ({"hosts": [server.url, "api.test"]}, "only postgres:// hosts"),
            ({"hosts": [server.url + "?sslmode=prefer"]}, "upstream.ca_file")]:
        body = {"hosts": [server.url], "secret": make_secret(), "user": "proxy", **members}
        assert fault in proxy.control("PUT", "/v1/credentials/bad", body).body.decode()
