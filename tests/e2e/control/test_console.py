"""The web console, as a server. The tests in browser/ use its page."""

import json
import os
import signal
import socket
import urllib.parse

import pytest

from harness import SOURCE, Client, procfs, wait_for

ON = {"listen": "127.0.0.1:0"}


class Console:
    """Makes the requests that the page would. `link` is the token in a new URL."""

    def __init__(self, proxy):
        url = urllib.parse.urlsplit(proxy.vaultctl("console").stdout.strip())
        self.address, self.authority, self.link = (url.hostname, url.port), url.netloc, url.fragment
        self.token = ""

    def call(self, method, target, body=None, **fields):
        usual = {"Authorization": f"Bearer {self.token}", "Origin": f"http://{self.authority}"}
        headers = {name: value for name, value in {**usual, **fields}.items() if value is not None}
        with Client(self.address) as client:
            client.authority = self.authority
            return client.request(method, target, headers,
                                  json.dumps(body).encode() if isinstance(body, dict) else body)

    def trade_link(self):
        return self.call("POST", "/v1/login", {}, Authorization=f"Bearer {self.link}")

    def log_in(self):
        self.token = self.trade_link().json()["token"]
        return self


def console_pids(proxy):
    return proxy.pids("vaultproxy-web")


def test_it_is_off_until_the_policy_asks_and_follows_reloads(proxy):
    assert "not running" in proxy.vaultctl("console", status=1).stderr
    proxy.start([])
    assert "the console is off" in proxy.vaultctl("console", status=1).stderr
    assert console_pids(proxy) == []

    proxy.write_policy([], console=ON)
    console = Console(proxy).log_in()
    proxy.reload([], console=ON, limits={"drain_timeout": "5s"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        taken_address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert proxy.reload([], console={"listen": taken_address})["result"] == "refused"
    assert console.call("GET", "/v1/halts").status == 200

    proxy.reload([])
    assert console_pids(proxy) == []
    with pytest.raises(ConnectionRefusedError):
        console.call("GET", "/")


@pytest.mark.parametrize("address", ["0.0.0.0:8081", "[::]:8081", "192.0.2.1:8081"])
def test_the_policy_takes_only_a_loopback_address(proxy, address):
    proxy.write_policy([], console={"listen": address})

    assert "only on loopback" in proxy.vaultproxy("check", status=1).stderr


def test_a_link_works_once_and_only_to_log_in(proxy):
    console = Console(proxy.start([], console=ON))
    for token in "", "0" * 48, console.link:
        console.token = token
        assert console.call("GET", "/v1/sessions").status == 401
        assert console.call("POST", "/v1/halt", {}).status == 401

    console.log_in()

    assert console.call("GET", "/v1/halts").json() == []
    assert console.trade_link().status == 401
    assert console.call("POST", "/v1/login", {}).status == 401
    assert len(proxy.audit("console_login")) == 1
    for token in console.link, console.token:
        assert token not in proxy.log + str(proxy.audit())
    proxy.vaultctl("console", "--logout")
    assert console.call("GET", "/v1/halts").status == 401


def test_it_shows_requests_and_sessions_and_halts(proxy, api):
    session = proxy.serve([api.rule()], console=ON, audit={"output": "stdout"})
    console = Console(proxy).log_in()
    session.get(api.url("/seen"))

    [line] = wait_for(lambda: [line for line in console.call("GET", "/v1/audit/0").json()
                               if line["event"] == "request"])
    assert (line["path"], line["session"]) == ("/seen", session.id)
    later = console.call("GET", f"/v1/audit/{line['seq']}").json()
    assert {each["event"] for each in later} <= {"log_signed"}
    assert [each["id"] for each in console.call("GET", "/v1/sessions").json()] == [session.id]
    for query, ids in {"limit=200": [session.id], "limit=200&after=7a": []}.items():
        page = console.call("GET", f"/v1/sessions?{query}").json()
        assert [each["id"] for each in page["items"]] == ids and page["next"] is None
    assert console.call("POST", "/v1/halt", {"by": "someone else"}).json()["by"] == "console"
    assert session.get(api.url()).json()["error"] == "halted"


def test_a_login_reaches_only_the_routes_that_the_page_needs(proxy, api):
    session = proxy.serve([api.rule()], console=ON)
    console = Console(proxy).log_in()
    proxy.vaultctl("halt")
    credential = {"hosts": [api.dest], "secret": "x" * 20}

    for method, target, body in [
        ("PUT", "/v1/credentials/new", credential), ("GET", "/v1/credentials", None),
        ("POST", "/v1/sessions", {"profile": "default"}), ("POST", "/v1/resume", {}),
        ("DELETE", f"/v1/sessions/{session.id}", None), ("POST", "/v1/console", {}),
        ("GET", "/v1/sessions/x%2F..", None), ("GET", "/v1/sessions?all=true", None),
        ("POST", "/v1/halt/x", {}), ("POST", "/v1/audit?q=x", {}), ("POST", "/v1/rekey", {}),
    ]:
        assert console.call(method, target, body).json()["error"] == "not_for_console", target

    assert proxy.control("GET", "/v1/credentials").json() == []
    assert len(proxy.control("GET", "/v1/sessions").json()) == 1
    assert len(proxy.control("GET", "/v1/halts").json()) == 1


def test_another_site_or_name_is_refused_even_with_the_token(proxy):
    console = Console(proxy.start([], console=ON)).log_in()
    port = console.address[1]

    for origin in None, "null", "http://other.test", f"http://127.0.0.1:{port + 1}", \
            f"https://{console.authority}", f"http://{console.authority}.other.test":
        assert console.call("POST", "/v1/halt", {}, Origin=origin).json()["error"] == "wrong_origin"
    for host in f"rebound.test:{port}", "127.0.0.1", f"localhost.other.test:{port}":
        for target in "/", "/v1/halts":
            response = console.call("GET", target, Host=host, Origin=None)
            assert response.json()["error"] == "wrong_host"

    assert console.call("GET", "/v1/halts", Host=f"localhost:{port}", Origin=None).json() == []


def test_its_files_come_with_a_strict_policy_and_bad_input_ends_one_request(proxy):
    console = Console(proxy.start([], console=ON)).log_in()
    idle = [Client(console.address) for _ in range(140)]

    assert console.call("POST", "/v1/halt", b"[]").status == 400
    assert console.call("POST", "/v1/halt", b" " * 5000).status == 413
    assert console.call("GET", "/v1/audit/x").status == 400
    assert console.call("GET", "/local.am").status == 404
    files = [path.name for path in (SOURCE / "src/frontends/console/page").glob("*.*s")
             if path.suffix != ".ts"]
    for name in "", "icon.svg", *files:
        response = console.call("GET", f"/{name}")
        page = SOURCE / "src/frontends/console/page" / (name or "index.html")
        assert response.body == page.read_bytes()
        policy = response.headers.get("Content-Security-Policy")
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert not response.headers.all("Set-Cookie")
    for client in idle:
        client.close()


def test_a_sandbox_cannot_reach_it_even_with_a_rule_for_it(proxy):
    console = Console(proxy.start([], console=ON))
    port = console.address[1]
    proxy.reload([{"host": [f"http://127.0.0.1:{port}", f"http://inner.test:{port}"]}], console=ON,
                 upstream={"hosts": {"inner.test": "127.0.0.1"},
                           "private": {"127.0.0.1": ["127.0.0.0/8"]}})
    session = proxy.session()

    for host in "127.0.0.1", "inner.test":
        assert session.get(f"http://{host}:{port}/").json()["error"] == "address_not_allowed"


def test_its_process_is_confined_and_replaced_if_it_dies(proxy):
    console = Console(proxy.start([], console=ON)).log_in()
    [pid] = console_pids(proxy)
    assert procfs.status(pid)["Seccomp"] == "2"

    os.kill(pid, signal.SIGKILL)

    proxy.wait_log("the console has ended")
    assert console.call("GET", "/v1/halts").status == 200
    assert console_pids(proxy) != [pid]
