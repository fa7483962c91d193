"""The chart's shared gateway, run from its own manifests. No NetworkPolicy is enforced here."""

import contextlib
import json
import os
import re
import shutil

import pytest

from harness import build_directory, clean_environment, run
from harness.kubernetes.apiserver import rendered
from harness.kubernetes.kubelet import example_objects, find, secret
from harness.postgres import Database, Postgres, at_once

pytestmark = [pytest.mark.kubernetes, pytest.mark.root]

SOCKET = ".s.PGSQL.5432"


@pytest.fixture
def replicas(cluster, tmp_path, authority):
    """Two that start together on an empty database, whose socket is among their files."""
    with contextlib.closing(Postgres()) as server:
        database = Database(server)
        url = database.url().replace(str(server.root), "/etc/vaultproxy/files")
        pair = authority.issue("192.0.2.101", "192.0.2.102").read_text()
        objects = rendered(tmp_path, "gateway", {"gateway": {"store": {"url": url}}}) + [
            find(example_objects(), "Secret"),
            {"kind": "ConfigMap", "metadata": {"name": "gateway-files"}, "data": {}},
            secret("gateway-key", {"master.key": database.key}),
            secret("gateway-database", {"password": server.password}),
            secret("gateway-control", {"tls.crt": pair, "tls.key": pair})]
        pods = [cluster.pod(objects) for _ in range(2)]
        for pod in pods:
            os.link(server.root / SOCKET, pod.root / "vaultproxy-files" / SOCKET)
        yield at_once(lambda pod: pod.start(), pods)
        assert [pod.stop_proxy() for pod in pods] == [0, 0]


def test_a_session_made_on_one_replica_is_served_by_another(cluster, replicas, tmp_path, authority):
    first, second = replicas
    github = cluster.origin("api.github.com")
    token = first.run("vaultproxy", "vaultctl", "token", "create", "orchestrator", "--scope",
                      "sessions").stdout.strip()

    def on_node(*command, **variables):
        return cluster.node.call(run, command, env=clean_environment(tmp_path, **variables)).stdout

    def vaultctl(*arguments):
        return on_node(build_directory() / "vaultctl", *arguments, VAULTPROXY_CONTROL_TOKEN=token,
                       VAULTPROXY_CONTROL_URL=f"https://{second.address}:8444",
                       VAULTPROXY_CONTROL_CA=authority.path)

    session = json.loads(vaultctl("session", "create", "--profile", "agent", "--json"))
    url = session["proxy_url"].replace("agent-vaultproxy.default.svc", first.address)
    (tmp_path / "ca.pem").write_text(vaultctl("ca", "export"))
    for pod in replicas:
        assert pod.probe("readinessProbe") and "warning" not in pod.log
        assert on_node("curl", "-sSf", "-x", url.replace(first.address, pod.address), "--cacert",
                       tmp_path / "ca.pem", "https://api.github.com/user") == "ok"

    credentials = find(example_objects(), "Secret")["stringData"]
    assert [request.headers.get("Authorization") for request in github.requests] == [
        f"Bearer {credentials['github-token']}"] * 2


def test_the_alerts_pass_promtool_and_name_series_that_a_replica_has(cluster, replicas, tmp_path):
    objects = rendered(tmp_path, "gateway", {"gateway": {"alerts": {"enabled": True},
                                                         "serviceMonitor": {"enabled": True}}})
    rules = find(objects, "PrometheusRule")["spec"]
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (endpoint,) = find(objects, "ServiceMonitor")["spec"]["endpoints"]
    url = f"http://{replicas[0].address}:9090{endpoint['path']}"

    run([shutil.which("promtool"), "check", "rules", tmp_path / "rules.json"],
        env=clean_environment(tmp_path))

    metrics = cluster.node.call(run, ["curl", "-sSf", url], env=clean_environment(tmp_path)).stdout
    for rule in rules["groups"][0]["rules"]:
        name, label, values = re.search(r'(vaultproxy_\w+)\{.*?\.\*"(?:,(\w+)=~"(.*?)")?\}',
                                        rule["expr"]).groups("")
        for value in values.split("|"):
            assert (f'\n{name}{{{label}="{value}"}} ' if label else f"\n{name} ") in metrics
