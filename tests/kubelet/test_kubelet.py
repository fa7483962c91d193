"""The image under a real kubelet: a stock Job with one label, in each mode, and a warm pod."""

import secrets

import pytest
import yaml

from attempts import Attempts
from cluster import Cluster, is_true
from harness import make_secret
from harness.kubernetes.apiserver import CHART, TOOLS
from harness.kubernetes.kubelet import EXAMPLE
from harness.postgres import Postgres
from machine import HOST, IMAGE, OUTSIDE, WORKLOAD, Machine

SECRET = make_secret()
GATEWAY = "shared-vaultproxy.egress.svc"
PROFILES = {"agent": {"rules": [{"host": "api.github.com", "credential": "github"}]}}
RESTRICTED = "pod-security.kubernetes.io/enforce=restricted"


class Database(Postgres):
    """It takes TLS connections from pods."""

    def start(self):
        with open(self.root / "data/pg_hba.conf", "a") as rules:
            rules.write("hostssl all all all scram-sha-256\n")
        self._options += ["-h", HOST]
        super().start()


def thing(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def make_namespace(cluster, name, *labels):
    cluster.kubectl("create", "namespace", name)
    for label in labels:
        cluster.kubectl("label", "namespace", name, label)


def install(cluster, namespace, release, values, *arguments):
    cluster.helm("install", release, CHART, "--namespace", namespace, *arguments, "--values", "-",
                 stdin=yaml.safe_dump({"image": {"repository": "registry.example.com/vaultproxy"},
                                       **values}))


def proxy_values(cluster, namespace, **policy):
    """Gives the namespace what a proxy mounts, and returns the values that name it."""
    secret = yaml.safe_load((EXAMPLE / "secret.yaml").read_text())
    secret["stringData"]["github-token"] = SECRET
    roots = cluster.outside.authority.path.read_text()
    cluster.apply(namespace, secret, thing("ConfigMap", "files", data={"ca.pem": roots}))
    upstream = {"private": {"**.com": [OUTSIDE]}, "ca_file": "/etc/vaultproxy/files/ca.pem"}
    return {"credentialsSecret": "agent-credentials", "filesConfigMap": "files",
            "policy": yaml.safe_dump({"profiles": PROFILES, "upstream": upstream, **policy})}


def prepare(cluster, namespace, values):
    install(cluster, namespace, "vaultproxy", {"mode": "namespace", **values})
    cluster.wait(lambda: "vaultproxy-trust" in cluster.kubectl(
        "run", "probe", "--namespace", namespace, "--image", WORKLOAD, "--dry-run=server",
        "--labels=vaultproxy/profile=agent", "--output=yaml", status=None).stdout, "admission")


def stock_job(script):
    """The shipped Job, with another image and command."""
    job = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
    job["metadata"]["name"] = f"job-{secrets.token_hex(3)}"
    job["spec"]["template"]["spec"]["containers"][0].update(image=WORKLOAD,
                                                            command=["sh", "-c", script])
    return job


def finish(cluster, namespace, name):
    """Returns the Job's pod, once all its containers have ended, and its workload's log."""
    pod, = cluster.wait(lambda: [pod for pod in cluster.pods(namespace, name)
                                 if pod["status"]["phase"] in ("Succeeded", "Failed")], name)
    log = cluster.kubectl("logs", "--namespace", namespace, pod["metadata"]["name"], "-c",
                          "workload").stdout
    assert pod["status"]["phase"] == "Succeeded", log
    return pod, log


def run_job(cluster, namespace, job):
    cluster.apply(namespace, job)
    return finish(cluster, namespace, job["metadata"]["name"])


def endings(pod):
    return [(each["name"], each["state"]["terminated"]["exitCode"], each["restartCount"])
            for each in pod["status"]["initContainerStatuses"]]


@pytest.fixture(scope="module")
def cluster(stack, directory, outside):
    programs = {f"usr/local/bin/{name}": TOOLS / name for name in ("kubelet", "kube-proxy")}
    return Cluster(stack, directory, outside, Machine(stack, directory, outside, programs))


def start_gateway(cluster, database):
    make_namespace(cluster, "egress", RESTRICTED)
    make_namespace(cluster, "sandboxes", "vaultproxy/mode=gateway", RESTRICTED)
    pem = cluster.outside.authority.issue(GATEWAY).read_text()
    cluster.apply(
        "egress",
        thing("Secret", "gateway-key",
              stringData={"master.key": f"vaultproxy-key-v1:{secrets.token_hex(32)}\n"}),
        thing("Secret", "gateway-database", stringData={"password": database.password}),
        thing("Secret", "gateway-control", type="kubernetes.io/tls",
              stringData={"tls.crt": pem, "tls.key": pem}))
    pods = [{"namespace": "sandboxes", "service_account": "warm"},
            {"namespace": "sandboxes", "profiles": ["agent"]},
            {"namespace": "unprepared", "profiles": ["agent"]}]
    install(cluster, "egress", "shared", {
        **proxy_values(cluster, "egress", kubernetes={"pods": pods}), "workers": 1,
        "resources": {"requests": {"cpu": "500m"}},
        "gateway": {
            "replicas": 1, "tls": {"enabled": True, "secret": "gateway-control"},
            "store": {"url": f"postgresql://proxy@{HOST}:{database.port}/vault?sslmode=verify-full"
                             "&sslrootcert=/etc/vaultproxy/files/ca.pem"}},
    }, "--values", CHART / "examples/gateway.yaml")
    cluster.wait(lambda: any(is_true(pod, "Ready") for pod in cluster.pods("egress", "shared")),
                 "the gateway")


def prepare_sandboxes(cluster):
    prepare(cluster, "sandboxes", {"namespace": {"gateway": {
        "url": f"https://{GATEWAY}:8080", "ca": cluster.outside.authority.path.read_text()}}})


@pytest.fixture(scope="module")
def gateway(stack, cluster, outside):
    database = outside.call(Database, certificate=outside.authority.issue(HOST))
    stack.callback(database.close)
    database.sql("CREATE DATABASE vault OWNER proxy")
    start_gateway(cluster, database)
    prepare_sandboxes(cluster)


def test_every_way_out_works_without_the_label(cluster):
    attempts = Attempts(cluster.outside, "--insecure")
    job = stock_job(attempts.script)
    del job["spec"]["template"]["metadata"]

    attempts.assert_open(run_job(cluster, "default", job)[1])


def test_with_a_sidecar_the_job_reaches_its_origin_and_nothing_else(cluster):
    make_namespace(cluster, "agents", "vaultproxy/mode=sidecar")
    prepare(cluster, "agents", proxy_values(cluster, "agents"))
    attempts = Attempts(cluster.outside)

    pod, log = run_job(cluster, "agents", stock_job(attempts.script))

    attempts.assert_confined(log, SECRET)
    assert endings(pod) == [("vaultproxy-rules", 0, 0), ("vaultproxy", 0, 0)]


def test_with_the_gateway_a_restricted_job_reaches_its_origin_and_nothing_else(cluster, gateway):
    attempts = Attempts(cluster.outside)

    pod, log = run_job(cluster, "sandboxes", stock_job(attempts.script))

    attempts.assert_confined(log, SECRET)
    assert endings(pod) == [("vaultproxy", 0, 0)]
    assert "/run/secrets" not in log  # It lists its mounts, and no token is among them.


def inject(cluster, job):
    """The image's own `vaultproxy inject` attaches the Job to the gateway."""
    service, = cluster.list("namespaces/egress/services")
    cluster.machine.write("/inject/job.yaml", yaml.safe_dump(job))
    cluster.machine.write("/inject/ca.pem", cluster.outside.authority.path.read_text())
    return yaml.safe_load_all(cluster.machine.sh(
        "ctr -n k8s.io run --rm --mount type=bind,src=/inject,dst=/inject,options=rbind:ro "
        f"{IMAGE} inject vaultproxy inject /inject/job.yaml --image {IMAGE} "
        f"--gateway https://{GATEWAY}:8080 --gateway-address {service['spec']['clusterIP']} "
        "--gateway-ca /inject/ca.pem >/injected.yaml; cat /injected.yaml"))


def test_an_injected_job_needs_no_prepared_namespace(cluster, gateway):
    make_namespace(cluster, "unprepared", RESTRICTED)
    attempts = Attempts(cluster.outside)
    job = stock_job(attempts.script)

    cluster.apply("unprepared", *inject(cluster, job))

    attempts.assert_confined(finish(cluster, "unprepared", job["metadata"]["name"])[1], SECRET)


def start_warm_pod(cluster):
    pod = thing("Pod", "warm", spec={
        "serviceAccountName": "warm", "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "workload", "image": WORKLOAD}]})
    pod["metadata"]["labels"] = {"vaultproxy/profile": ""}
    cluster.apply("sandboxes", pod)
    cluster.wait(lambda: is_true(cluster.pods("sandboxes", "warm")[0], "Ready"), "the warm pod")
    return cluster.pods("sandboxes", "warm")[0]["metadata"]["uid"]


def in_warm_pod(cluster, script):
    return cluster.kubectl("exec", "--namespace=sandboxes", "warm", "-c", "workload", "--",
                           "sh", "-c", script).stdout


def test_a_warm_pod_is_given_its_session_and_the_next_of_its_name_has_none(cluster, gateway):
    ask = "curl -sS http://api.github.com/"
    cluster.apply("sandboxes", thing("ServiceAccount", "warm"))
    uid = start_warm_pod(cluster)
    assert "pod_waiting" in in_warm_pod(cluster, ask)

    cluster.kubectl("exec", "--namespace=egress", "deploy/shared-vaultproxy", "--", "vaultctl",
                    "session", "create", "--profile=agent", f"--pod=sandboxes/warm/{uid}")

    attempts = Attempts(cluster.outside)
    attempts.assert_confined(in_warm_pod(cluster, attempts.script), SECRET)

    cluster.kubectl("delete", "pod", "--namespace=sandboxes", "warm")
    start_warm_pod(cluster)
    assert "pod_waiting" in in_warm_pod(cluster, ask)
