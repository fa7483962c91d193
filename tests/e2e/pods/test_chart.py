"""What the chart renders, and that it works."""

import subprocess
import urllib.parse

import pytest
import yaml

from harness import JSON, build_directory, clean_environment, make_secret, respond, run
from harness.kubernetes.apiserver import CHART, TOOLS, helm, render, rendered
from harness.kubernetes.kubelet import (EXAMPLE, IMAGE, example_objects, find, inject,
                                        load_objects, pod_template, secret)
from harness.kubernetes.node_network import ELSEWHERE

pytestmark = pytest.mark.kubernetes


def test_inject_and_the_chart_give_the_same_sidecar(tmp_path):
    def comparable(objects):
        data, spec = find(objects, "ConfigMap")["data"], pod_template(objects)["spec"]
        del spec["volumes"][0]["configMap"]["name"]
        return yaml.safe_load(data["config.yaml"]), data["rules.nft"], [spec[key] for key in (
            "initContainers", "containers", "volumes", "securityContext",
            "automountServiceAccountToken")]

    assert comparable(rendered(tmp_path, "sidecar")) == comparable(example_objects())


def test_the_chart_has_the_programs_version(proxy):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]

    assert version in proxy.vaultproxy("--version").stdout.split()


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("example", sorted(path.stem for path in (CHART / "examples").iterdir()))
def test_each_example_lints_and_its_policy_passes_check(make_proxy, authority, example, ipv6):
    proxy = make_proxy()
    helm(proxy.root, "lint", "--strict", CHART, "--values", CHART / f"examples/{example}.yaml")
    objects = rendered(proxy.root, example, {"gateway": {"ipv6": ipv6}})
    policy = find(objects, "ConfigMap")["data"]["config.yaml"]
    (proxy.root / "tls").mkdir()
    pair = authority.issue("gateway.test").read_text()
    for name in "tls.crt", "tls.key":
        (proxy.root / "tls" / name).write_text(pair)
    (proxy.root / "policy.yaml").write_text(policy.replace("/etc/vaultproxy", str(proxy.root)))

    proxy.vaultproxy("check", "--config", proxy.root / "policy.yaml")


@pytest.mark.parametrize("example, values, place", [
    ("sidecar", {"workload": {"user": 61337}}, "/workload/user"),
    ("sidecar", {"workload": {"user": 0}}, "/workload/user"),
    ("sidecar", {"workload": {"inboundPorts": [9090]}}, "/workload/inboundPorts"),
    ("sidecar", {"workload": {"container": {"securityContext": {"runAsUser": 0}}}},
     "/workload/container/securityContext"),
    ("sidecar", {"workload": {"container": {"volumeMounts": [{"name": "vaultproxy-key"}]}}},
     "/workload/container/volumeMounts"),
    ("sidecar", {"sidecar": {"transparant": False}}, "transparant"),
    ("sidecar", {"policy": ""}, "/policy"),
    ("sidecar", {"image": {"repository": ""}}, "/image/repository"),
    ("sidecar", {"mode": "gateway"}, "/gateway/keySecret"),
    ("gateway", {"mode": "sidecar"}, "/workload/container"),
    ("gateway", {"gateway": {"store": {"url": "db.example.com"}}}, "/gateway/store/url"),
])
def test_the_schema_refuses_bad_values(tmp_path, example, values, place):
    assert place in render(tmp_path, example, values, status=1).stderr


def test_a_database_rule_gives_the_workload_libpqs_variables(tmp_path):
    def variables(objects):
        return {each["name"]: each["value"] for each in
                pod_template(objects)["spec"]["containers"][0]["env"] if each["name"][:2] == "PG"}

    policy = "profiles: {agent: {rules: [{host: 'postgresql://db.test', credential: db}]}}\n"
    (tmp_path / "policy.yaml").write_text(policy)
    injected = inject((EXAMPLE / "job.yaml").read_text(), "--policy", tmp_path / "policy.yaml")

    for objects in rendered(tmp_path, "sidecar", {"policy": policy}), load_objects(injected.stdout):
        assert variables(objects) == {
            "PGUSER": "vaultproxy-default", "PGDATABASE": "vaultproxy-default",
            "PGSSLROOTCERT": "/run/vaultproxy/trust/bundle.pem"}
    assert variables(example_objects()) == {}


def test_the_workloads_own_variable_replaces_the_charts(tmp_path):
    own = {"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx1g"}

    objects = rendered(tmp_path, "sidecar", {"workload": {"container": {"env": [own]}}})

    variables = pod_template(objects)["spec"]["containers"][0]["env"]
    assert [variable for variable in variables if variable["name"] == own["name"]] == [own]


@pytest.mark.parametrize("example, values, replaced", [
    ("identity", {"workload": {"inboundPorts": []}}, True),
    ("identity", {"sidecar": {"session": {"labels": ["private"]}}}, True),
    ("gateway", {"gateway": {"store": {"url": "postgresql://other.example.com/a"}}}, True),
    ("gateway", {"policy": "global: {deny: [{host: a.example.com}]}"}, False),
])
def test_an_upgrade_replaces_pods_for_what_is_read_only_at_start(tmp_path, example, values,
                                                                 replaced):
    before, after = (pod_template(rendered(tmp_path, example, each)) for each in ({}, values))

    assert (before != after) == replaced


def test_a_gateway_admits_nobody_to_control_unless_told_and_sandboxes_reach_only_it(tmp_path):
    objects = rendered(tmp_path, "gateway",
                       {"gateway": {"networkPolicy": {"orchestrators": [], "monitors": []}}})

    gateway, sandboxes = (item["spec"] for item in objects if item["kind"] == "NetworkPolicy")
    assert gateway["podSelector"]["matchLabels"] == pod_template(objects)["metadata"]["labels"]
    (coming,), (going,) = gateway["ingress"], sandboxes["egress"]
    assert coming["ports"] == going["ports"] == [{"port": 8080}]
    assert [peer["podSelector"] for peer in coming["from"]] == [sandboxes["podSelector"]]
    assert [peer["podSelector"] for peer in going["to"]] == [gateway["podSelector"]]
    assert sandboxes["policyTypes"] == ["Ingress", "Egress"] and "ingress" not in sandboxes


@pytest.fixture
def identity_pod(cluster, tmp_path):
    """examples/identity.yaml, with the manifest that its comment shows."""
    comment = (CHART / "examples/identity.yaml").read_text().splitlines()
    manifest = "\n".join(line[4:] for line in comment if line.startswith("#   "))
    objects = rendered(tmp_path, "identity")
    objects.append(secret("agent-credentials", {"credentials.yaml": manifest}))
    return cluster.pod(objects).start()


@pytest.mark.root
@pytest.mark.parametrize("family", [4, 6])
def test_workload_identity_is_the_sidecars_alone(cluster, identity_pod):
    pod, access = identity_pod, make_secret()
    api = cluster.origin("api.example.com")
    provider = cluster.origin("auth.example.com", address=ELSEWHERE)
    provider.handler = respond(f'{{"access_token": "{access}", "token_type": "Bearer"}}',
                               headers=JSON)

    assert pod.run("workload", "curl", "-s", "https://api.example.com").stdout == "ok"

    form = urllib.parse.parse_qs(provider.requests[0].body.decode())
    assert form["subject_token"] == [pod.token]
    assert api.requests[0].headers.get("Authorization") == f"Bearer {access}"
    pod.run("workload", "test", "-e", "/var/run/secrets", status=1)


@pytest.mark.root
@pytest.mark.parametrize("family", [4, 6])
def test_an_inbound_port_answers_the_kubelet_and_is_no_way_to_dial_out(cluster, identity_pod):
    pod, api = identity_pod, cluster.origin("api.example.com")

    for host, complaint in (api.host, "not resolve"), (api.address_as_host, "Failed to connect"):
        assert complaint in pod.run("workload", "curl", "--noproxy", "*", "--local-port", "8000",
                                    f"https://{host}", status=None).stderr
    assert api.connections == cluster.dns.queries == []

    with pod.spawn("workload", "python3", "-um", "http.server", "--bind", "::",
                   stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            assert pod.probe("readinessProbe", "workload")
        finally:
            server.kill()


def test_extra_containers_beside_a_sidecar_are_confined_as_the_workload_is(tmp_path):
    extra = {"name": "extra", "image": "busybox"}

    objects = rendered(tmp_path, "identity", {"extraContainers": [extra]})

    workload, added = pod_template(objects)["spec"]["containers"]
    assert all(added[key] == workload[key] for key in ("securityContext", "env"))
    rooted = {"extraContainers": [{**extra, "securityContext": {"runAsUser": 0}}]}
    assert "leave it out" in render(tmp_path, "identity", rooted, status=1).stderr


def test_only_the_proxy_of_a_gateway_gets_the_api_token(tmp_path):
    values = {"policy": "kubernetes: {pods: [{namespace: a}]}",
              "extraContainers": [{"name": "extra", "image": "busybox"}]}
    assert "needs gateway.tls" in render(tmp_path, "gateway", values, status=1).stderr

    objects = rendered(tmp_path, "gateway", {**values, "gateway": {"tls": {"enabled": True}}})

    spec = pod_template(objects)["spec"]
    assert spec["automountServiceAccountToken"] is False
    assert ["vaultproxy-api" in str(container) for container in spec["containers"]] == [True, False]


def test_inject_is_a_post_renderer(tmp_path):
    (tmp_path / "app/templates").mkdir(parents=True)
    (tmp_path / "app/Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (tmp_path / "app/templates/job.yaml").write_text((EXAMPLE / "job.yaml").read_text())
    helm(tmp_path, "plugin", "install", CHART.parent / "post-renderer")
    env = {**clean_environment(tmp_path), "PATH": str(build_directory()), "VAULTPROXY_IMAGE": IMAGE}

    done = run([TOOLS / "helm", "template", tmp_path / "app", "--post-renderer=vaultproxy",
                f"--post-renderer-args=--policy={EXAMPLE}/policy.yaml",
                "--post-renderer-args=--credentials=agent-credentials"], env=env)

    for kind in "Job", "ConfigMap":
        assert find(load_objects(done.stdout), kind) == find(example_objects(), kind)
