"""conf/kubernetes/example, run from its own manifests."""

import json
import signal

import pytest

from harness import make_secret, respond, wait_for
from harness.kubernetes.kubelet import example_objects, find, pod_template
from harness.kubernetes.node_network import ELSEWHERE

pytestmark = pytest.mark.root

API = "https://api.github.com"
PACKAGES = "http://deb.debian.org/debian/"
TRUST = "/run/vaultproxy/trust"


@pytest.fixture
def github(cluster):
    return cluster.origin("api.github.com")


@pytest.fixture
def debian(cluster):
    return cluster.origin("deb.debian.org", 80)


@pytest.fixture
def pod(cluster, github, debian):
    objects = example_objects()
    find(objects, "Secret")["stringData"]["github-token"] = make_secret()
    return cluster.pod(objects).start()


def token(pod):
    return find(pod.objects, "Secret")["stringData"]["github-token"]


def curl(pod, url, *flags, proxy=True):
    """The status, and the proxy's reason if it refused. Status 0 is no answer."""
    unset = [] if proxy else ["sh", "-c", 'unset $(env | grep -io "^[a-z]*_proxy"); exec "$@"', "-"]
    done = pod.run("workload", *unset, "curl", "-s", "-w", "\n%{http_code}", *flags, url,
                   status=None)
    body, status = done.stdout.rsplit("\n", 1)
    return int(status), json.loads(body)["error"] if body.startswith('{"error"') else None


def test_the_job_makes_its_call_and_completes(pod, github):
    github.handler = respond(f"you sent {token(pod)}")

    output = pod.run("workload").stdout

    assert output.startswith("you sent ") and token(pod) not in output
    assert github.targets == ["/user"]
    assert github.requests[0].headers.get("Authorization") == f"Bearer {token(pod)}"
    assert pod.probe("livenessProbe")
    assert pod.stop_proxy(signal.SIGTERM) == 0
    assert [(line["path"], line["tags"]) for line in pod.audit("request")] == [
        ("/user", {"pod": pod.name})]
    assert "warning" not in pod.log


@pytest.mark.parametrize("family", [4, 6])
def test_only_what_is_allowed_is_reached_with_and_without_the_variables(cluster, pod, github,
                                                                        debian):
    other = cluster.origin("other.example.com", address=ELSEWHERE)
    pinned = ["--resolve", f"other.example.com:443:{other.address_as_host}"]

    for proxy, flags in (True, []), (False, ["-4"]), (False, ["-6"]):
        assert curl(pod, f"{API}/user", *flags, proxy=proxy) == (200, None)
        assert curl(pod, PACKAGES, *flags, proxy=proxy) == (200, None)
        assert curl(pod, f"{API}/gists", *flags, proxy=proxy) == (403, "path_not_allowed")
    assert curl(pod, "https://other.example.com") == (403, "host_not_allowed")
    assert curl(pod, "https://other.example.com", proxy=False) == (0, None)
    assert curl(pod, "https://other.example.com", *pinned, proxy=False) == (403, "host_not_allowed")

    assert [request.headers.get("Authorization") for request in github.requests] == [
        f"Bearer {token(pod)}"] * 3
    assert debian.targets == ["/debian/"] * 3
    assert other.connections == []
    assert {name for name, _ in cluster.dns.queries} == {"api.github.com", "deb.debian.org"}


def test_the_workload_sees_only_the_trust_files_and_not_the_monitor(pod):
    listed = pod.run("workload", "find", "/etc", "/run", "-type", "f").stdout.split()

    assert sorted(listed) == ["/etc/resolv.conf"] + [f"{TRUST}/{name}" for name in (
        "apt.conf", "bundle.pem", "ca.pem", "truststore.p12", "wgetrc")]
    assert "PRIVATE KEY" not in pod.run("workload", "cat", *listed).stdout
    assert "Read-only" in pod.run("workload", "touch", f"{TRUST}/new", status=1).stderr
    assert pod.get(9090, "/metrics") == 200
    for host in "127.0.0.1", pod.address:
        assert curl(pod, f"http://{host}:9090/metrics", proxy=False) == (0, None)


def test_the_workloads_variables_are_those_of_a_session(proxy):
    usual = proxy.start([]).session(listen="127.0.0.1:0").info["env"]
    port = usual["HTTPS_PROXY"].rpartition(":")[2]
    wanted = {name: value.replace(str(proxy.home), TRUST).replace(port, "8080")
              for name, value in usual.items()}

    variables = pod_template(example_objects())["spec"]["containers"][0]["env"]

    assert {variable["name"]: variable["value"] for variable in variables} == {
        **wanted, "GH_TOKEN": "vaultproxy-stand-in-github"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_of_the_sidecar_keeps_its_ca_labels_and_budgets(pod, github, debian, number):
    def open_pull_request():
        return curl(pod, f"{API}/repos/acme/app/pulls", "-d", "{}")

    authority = pod.run("workload", "cat", f"{TRUST}/ca.pem").stdout
    assert curl(pod, PACKAGES) == (200, None)
    assert curl(pod, f"{API}/repos/acme/app") == (200, None)
    assert open_pull_request() == (200, None)

    pod.stop_proxy(number)
    assert curl(pod, f"{API}/user") == curl(pod, f"{API}/user", proxy=False) == (0, None)
    pod.start_proxy()

    assert pod.run("workload", "cat", f"{TRUST}/ca.pem").stdout == authority
    assert curl(pod, PACKAGES) == (403, "flow_not_allowed")
    assert [open_pull_request()[0] for _ in range(2)] == [200, 429]
    assert len(debian.requests) == 1
    assert github.targets.count("/repos/acme/app/pulls") == 2


def test_a_sidecar_that_has_lost_its_key_does_not_start_afresh(pod):
    pod.stop_proxy()
    (pod.root / "vaultproxy-key/master.key").unlink()

    assert "master.key" in pod.run("vaultproxy", status=1).stderr


def test_a_changed_secret_is_noticed(pod, github):
    find(pod.objects, "Secret")["stringData"]["github-token"] = new = make_secret()

    pod.sync()

    wait_for(lambda: curl(pod, f"{API}/user")[0] == 200
             and github.requests[-1].headers.get("Authorization") == f"Bearer {new}", "the token")


def test_a_changed_global_policy_binds_the_pod_and_a_wider_profile_does_not(pod, github, debian):
    data = find(pod.objects, "ConfigMap")["data"]
    assert "paths: [/user]" in data["config.yaml"]
    data["config.yaml"] = data["config.yaml"].replace("paths: [/user]", "paths: [/user, /gists]")
    data["config.yaml"] += "global: {deny: [{host: deb.debian.org}]}\n"

    pod.sync()

    wait_for(lambda: pod.audit("reload"), "the reload")
    assert curl(pod, PACKAGES) == (403, "global_deny")
    assert curl(pod, f"{API}/gists") == (403, "path_not_allowed")
    pod.stop_proxy()
    pod.start_proxy()
    assert curl(pod, f"{API}/gists") == (403, "path_not_allowed")
    assert github.requests == debian.requests == []
