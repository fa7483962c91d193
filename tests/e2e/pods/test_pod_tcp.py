"""TCP rules for clients that know of no proxy, where the servers are on another network."""

import contextlib
import json
import signal
import socket

import pytest
import yaml

from harness import PATIENCE, closed_port, run
from harness.kubernetes.attach import Attached, Reviewer, tls_listener
from harness.kubernetes.kubelet import example_objects, find
from harness.kubernetes.node_network import ELSEWHERE, ORIGIN, RANGES
from harness.plain_tcp.greeter import Greeter

# For each HOST PORT, prints what every address of the host says before and after a half-close.
CONVERSE = """
import json, socket, sys
def converse(address):
    try:
        with socket.create_connection(address[:2], 20) as sock:
            greeting = sock.recv(100)
            if greeting:
                sock.sendall(b"ping")
                sock.shutdown(socket.SHUT_WR)
            return (greeting + sock.makefile("rb").read()).decode()
    except OSError as error:
        return error.strerror
print(json.dumps([{found[4][0]: converse(found[4])
                   for found in socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM)}
                  for host, port in zip(sys.argv[1::2], sys.argv[2::2])]))
"""


@pytest.mark.root
def test_in_a_pod_each_name_leads_to_its_own_server(cluster):
    github = cluster.origin("api.github.com")
    cluster.dns.set("db.example.com", ELSEWHERE[4])
    for address, greeting in (ORIGIN[4], b"one, "), (ELSEWHERE[4], b"two, "):
        cluster.keep(cluster.node.call(Greeter, address, 7000, greeting))
    unnamed = cluster.keep(cluster.node.call(Greeter, ELSEWHERE[4], 7001))
    objects = example_objects()
    data = find(objects, "ConfigMap")["data"]
    policy = yaml.safe_load(data["config.yaml"])
    policy["profiles"]["agent"]["rules"].append(
        {"host": ["tcp://api.github.com:7000", "tcp://db.example.com:7000"]})
    data["config.yaml"] = yaml.safe_dump(policy)
    pod = cluster.pod(objects).start()

    def converse():
        return json.loads(pod.run("workload", "python3", "-c", CONVERSE, "api.github.com", 7000,
                                  "db.example.com", 7000, "db.example.com", 7001,
                                  ELSEWHERE[4], 7000).stdout)

    first = converse()

    assert [list(each.values()) for each in first] == [
        ["one, you said ping"] * 2, ["two, you said ping"] * 2, [""] * 2, ["Connection refused"]]
    assert unnamed.count == 0
    for family in "-4", "-6":
        pod.run("workload", "curl", "-sSf", family, "--noproxy", "*", "https://api.github.com/user")
    assert github.targets == ["/user"] * 2
    pod.stop_proxy(signal.SIGKILL)
    pod.start_proxy()
    assert converse() == first


@pytest.mark.root
def test_under_run_a_rule_for_an_address_leads_there(cluster, proxy):
    for address in ORIGIN.values():
        cluster.keep(cluster.node.call(Greeter, address, 7000))
    (proxy.root / "work").mkdir()
    proxy.write_policy([{"host": [f"tcp://{ORIGIN[4]}:7000", f"tcp://[{ORIGIN[6]}]:7000"]}],
                       upstream={"private": dict.fromkeys(ORIGIN.values(), RANGES)})

    done = cluster.node.call(
        run, [proxy.build / "vaultproxy", "run", "--profile", "default", "--", "python3", "-c",
              CONVERSE, ORIGIN[4], 7000, ORIGIN[6], 7000, ELSEWHERE[4], 7000],
        env=proxy.env, cwd=proxy.root / "work")

    assert [text for each in json.loads(done.stdout) for text in each.values()] == [
        "hello, you said ping", "hello, you said ping", "Network is unreachable"]


def test_attach_leads_a_loopback_port_to_a_named_place(proxy, authority, origin, dns, tmp_path):
    reviewer = Reviewer(origin("127.0.0.1"), authority, tmp_path)
    dns.pinned["db.test"] = "127.0.0.1"
    with closed_port() as first, closed_port() as second:
        pass
    with Greeter() as named, Greeter() as denied:
        pods = [{"namespace": "agents", "profiles": ["default"]}]
        places = [f"tcp://db.test:{server.port}" for server in (named, denied)]
        proxy.start([{"host": places}], listen=[tls_listener(authority)],
                    kubernetes={**reviewer.settings, "pods": pods},
                    global_={"deny": [{"host": places[1]}]})
        pod = Attached(proxy, authority, reviewer.issue("agents")[0], "--forward",
                       f"{first}:db.test:{named.port}", "--forward",
                       f"{second}:db.test:{denied.port}")
        with contextlib.closing(pod):
            pod.wait_log("has session")
            with socket.create_connection(("127.0.0.1", first), PATIENCE) as sock:
                assert sock.recv(100) == b"hello, "
                sock.sendall(bytes(8 << 20))
                sock.shutdown(socket.SHUT_WR)
                with sock.makefile("rb") as reader:
                    assert reader.read() == b"you said " + bytes(8 << 20)
            with socket.create_connection(("127.0.0.1", second), PATIENCE) as sock:
                assert sock.recv(100) == b""
            with socket.create_connection(("127.0.0.1", first), PATIENCE) as sock:
                assert sock.recv(100) == b"hello, "
                proxy.control("POST", "/v1/halt", {})
                with pytest.raises(ConnectionResetError):
                    sock.recv(100)
        assert (named.count, denied.count) == (2, 0)
