"""TCP rules and --forward under `vaultproxy run`, for clients that know of no proxy."""

import contextlib
import json
import pathlib
import socket

import pytest

from harness import Refusal, Session, closed_port, run
from harness.plain_tcp.greeter import Greeter
from harness.plain_tcp.redis import start_redis
from harness.orchestrator import SCOPES, Orchestrator, control_settings, make_token, refusal

CLIENTS = pathlib.Path(__file__).parents[1] / "harness/in_sandbox/tcp_clients.py"
READ_EACH = """
import socket, sys
for port in sys.argv[1:]:
    print(socket.create_connection(("localhost", int(port)), 20).recv(100))
"""
# Runs a command for which socket(AF_NETLINK, ..., NETLINK_NETFILTER) fails with EPROTONOSUPPORT.
WITHOUT_NFTABLES = """
import ctypes, os, struct, sys
ALLOW, ERRNO, EQUAL = 0x7fff0000, 0x50000, 4
lib = ctypes.CDLL("libseccomp.so.2")
lib.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(lib.seccomp_init(ALLOW))
tests = struct.pack("IIQQIIQQ", 0, EQUAL, 16, 0, 2, EQUAL, 12, 0)
call = lib.seccomp_syscall_resolve_name(b"socket")
assert lib.seccomp_rule_add_array(rules, ERRNO | 93, call, 2, tests) == lib.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
GREET_AND_BIND = """
import socket, sys
port = int(sys.argv[1])
print(socket.create_connection(("db.test", port), 20).recv(100))
for address in "127.0.0.1", "0.0.0.0":
    try:
        socket.create_server((address, port)).close()
        print(address)
    except OSError:
        pass
"""


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def inside(proxy):
    (proxy.root / "work").mkdir()

    def start(flags, *command, profile="default", wrapper=(), **options):
        return run([*wrapper, proxy.build / "vaultproxy", "run", "--profile", profile, *flags, "--",
                    *command], env=proxy.env, cwd=proxy.root / "work", **options)
    return start


def test_plain_clients_reach_each_place_that_a_rule_names(proxy, dns, origin, inside, stack):
    port = stack.enter_context(closed_port("127.0.0.4"))
    for name, address in ("one", "127.0.0.1"), ("two", "127.0.0.3"):
        start_redis(stack, proxy.root, name, address, port)
    greeter, denied = stack.enter_context(Greeter()), stack.enter_context(Greeter())
    web = origin("one.test")
    dns.pinned["two.test"] = "127.0.0.3"
    places = [f"tcp://one.test:{each}" for each in (port, greeter.port, denied.port)]
    proxy.start([web.rule(), {"host": places}, {"host": f"tcp://two.test:{port}"}],
                global_={"deny": [{"host": places[-1]}]})
    script = 'python3 - "$@" && curl -sS --noproxy "*" -w " %{remote_ip}" ' + web.url()

    done = inside(["--forward", port], "sh", "-c", script, "-", port, greeter.port, denied.port,
                  stdin=CLIENTS.read_text())

    report, fetched = done.stdout.splitlines()
    assert json.loads(report) == {
        "redis": ["one", "two", "one", "one"],
        "greeter": "hello, you said ping",
        "own": [["own", "hello, you said ping"]] * 2,
        "denied": "",
        "unnamed port": True,
        "addresses": ["22.0.219.251", "22.0.160.66"]}
    assert fetched == "ok 22.0.219.251" and web.targets == ["/"]
    assert denied.count == 0
    assert f"denied CONNECT {places[-1]}: global_deny" in done.stderr
    assert [line["host"] for line in proxy.audit("request", rule=f"forward-{port}")] == [
        "localhost"] * 2


def test_a_forwarded_port_is_judged_and_opens_nothing_else(proxy, inside, stack, authority):
    on_ipv6 = stack.enter_context(Greeter("::1"))
    by_rule, denied, unlabelled = (stack.enter_context(Greeter()) for _ in range(3))
    rules = [{"name": "db", "host": f"tcp://localhost:{by_rule.port}", "labels": ["private"],
              "accepts": ["private"]}]
    proxy.start(rules, control=control_settings(authority),
                global_={"deny": [{"host": f"tcp://localhost:{denied.port}"}]})
    remote = Orchestrator(proxy, authority, make_token(proxy, "ci", *SCOPES))
    closed = stack.enter_context(closed_port())
    ports = [on_ipv6.port, denied.port, proxy.address[1], closed, by_rule.port, unlabelled.port]
    flags = [word for port in ports if port != by_rule.port for word in ("--forward", port)]

    done = inside(flags, "python3", "-c", READ_EACH, *ports)

    assert done.stdout.splitlines() == ["b'hello, '", "b''", "b''", "b''", "b'hello, '", "b''"]
    assert denied.count == unlabelled.count == 0
    for port, reason in [(proxy.address[1], "address_not_allowed"),
                         (unlabelled.port, "flow_not_allowed")]:
        assert f"denied CONNECT tcp://localhost:{port}: {reason}" in done.stderr
    assert f"could not connect to: tcp://localhost:{closed} (upstream_unreachable)\n" in done.stderr

    def create(**body):
        return proxy.control("POST", "/v1/sessions", body)

    parent = create(profile="default", forward=[denied.port]).json()["id"]
    for body, expected in [({"profile": "default", "forward": [1]}, (403, "local_only")),
                           ({"parent": parent}, (400, "bad_request"))]:
        reply = remote.call("POST", "/v1/sessions", body)
        assert refusal(reply) == expected and "forward" in reply.text
    assert "cannot have 'forward'" in proxy.control("PUT", "/v1/profiles/own",
                                                    {"rules": [], "forward": [1]}).text
    assert proxy.control("PUT", "/v1/profiles/own", {"rules": []}).status == 201
    assert "stored" in create(profile="own", forward=[1]).text
    for ports in [0], [65536], ["1"], list(range(1, 66)):
        assert create(profile="default", forward=ports).status == 400

    # A child's own list does not open what its parent's lacks.
    elder = create(profile="default").json()["id"]
    child = create(profile="default", parent=elder, forward=[by_rule.port],
                   listen="127.0.0.1:0").json()
    with socket.create_connection(("127.0.0.1", int(child["listen"].split(":")[1]))) as sock:
        sock.sendall(b"CONNECT localhost:%d HTTP/1.1\r\nHost: localhost:%d\r\n\r\n"
                     % (by_rule.port, by_rule.port))
        assert not sock.recv(1000).startswith(b"HTTP/1.1 200")
    assert by_rule.count == 1


def test_the_redirect_is_beyond_the_sandbox_and_not_needed(proxy, dns, inside, stack):
    dns.pinned["db.test"] = "127.0.0.1"
    greeter = stack.enter_context(Greeter())
    proxy.start([{"host": f"tcp://db.test:{greeter.port}"}])
    command = ["python3", "-c", GREET_AND_BIND, greeter.port]

    done = inside([], "sh", "-c", '/usr/sbin/nft delete table vaultproxy; "$@"', "-", *command)
    assert "Operation not permitted" in done.stderr
    assert done.stdout.splitlines() == ["b'hello, '", "127.0.0.1", "0.0.0.0"]

    done = inside([], *command, wrapper=["/usr/bin/python3", "-c", WITHOUT_NFTABLES])
    assert done.stdout.splitlines() == ["b'hello, '", "127.0.0.1"]


def test_no_port_that_the_proxy_opens_later_is_forwarded(proxy, authority):
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(closed_port()) for _ in range(4)]
    console, monitor, control, listener = (f"127.0.0.1:{port}" for port in ports)
    proxy.start([])
    session = Session(proxy, proxy.control("POST", "/v1/sessions",
                                           {"profile": "default", "forward": ports}).json())

    proxy.reload([], console={"listen": console}, monitor=monitor,
                 control=control_settings(authority, address=control))
    proxy.session(listen=listener)

    for port in ports:
        with pytest.raises(Refusal) as refused:
            session.connect(f"localhost:{port}")
        assert refused.value.response.error == "address_not_allowed", ports.index(port)


@pytest.mark.parametrize("flags, words", [
    (["--forward", "db.test:5432"], "needs a tcp:// rule"),
    (["--forward", "3128"], "finds the proxy there"),
    (["--forward", "8000", "--publish", "8000"], "both published and forwarded"),
    (["--forward", "8000", "--no-isolation"], "needs a sandbox"),
])
def test_a_port_that_cannot_be_forwarded_is_explained(inside, flags, words):
    assert words in inside(flags, "true", status=2).stderr
