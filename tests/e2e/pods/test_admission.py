"""The label vaultproxy/profile in a namespace that the chart prepared, on a real kube-apiserver."""

import contextlib
import json

import pytest
import yaml

from harness import SOURCE, wait_for
from harness.kubernetes.apiserver import ApiServer, CHART, helm
from harness.kubernetes.kubelet import EXAMPLE, example_objects, find, inject, load_objects

pytestmark = pytest.mark.kubernetes

MODES = ["sidecar", "gateway"]
URL, ADDRESS = "https://shared-vaultproxy.egress.svc:8080", "192.0.2.20"
STOCK = {"containers": [{"name": "main", "image": "busybox"}]}
BUSY = {
    "securityContext": {"runAsUser": 5, "fsGroup": 7},
    "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["own.test"]}],
    "initContainers": [{"name": "first", "image": "busybox"}],
    "containers": [{
        "name": f"c{number}", "image": "busybox",
        "env": [{"name": "NO_PROXY", "value": "a"},
                *({"name": f"V{each}", "value": "1"} for each in range(60))],
        "securityContext": {"runAsUser": 9, "capabilities": {"drop": ["NET_RAW"]}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}]} for number in range(8)],
    "volumes": [{"name": "work", "emptyDir": {}}],
}


def pod(spec=STOCK, profile="agent", **fields):
    labels = {} if profile is None else {"vaultproxy/profile": profile}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent", "labels": labels},
            "spec": {**spec, **fields}}


def admitted(server, namespace, item):
    return json.loads(server.dry_run([item], "-n", namespace, "-o", "json").stdout)


def refusal(server, namespace, item):
    return server.dry_run([item], "-n", namespace, status=None).stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory, authority):
    with contextlib.closing(ApiServer(tmp_path_factory.mktemp("cluster"), authority)) as made:
        made.start()
        for name in "plain", "egress", "sandboxes", "unlabelled":
            made.namespace(name)
        made.namespace("sidecar", "vaultproxy/mode=sidecar", "vaultproxy/sidecar=required")
        made.namespace("gateway", "vaultproxy/mode=gateway",
                       "pod-security.kubernetes.io/enforce=restricted")
        made.kubectl("create", "--filename", SOURCE / "conf/kubernetes/admission.yaml")
        helm(made.root, "install", "shared", CHART, "-n", "egress", "--values",
             CHART / "examples/gateway.yaml", "--values", "-", stdin=yaml.safe_dump({
                 "policy": "kubernetes: {pods: [{namespace: gateway}]}",
                 "gateway": {"tls": {"enabled": True}, "clusterIP": ADDRESS}}))
        for name in *MODES, "unlabelled":
            helm(made.root, "install", "vaultproxy", CHART, "-n", name, "--set",
                 "mode=namespace,image.repository=registry.example.com/vaultproxy,"
                 f"credentialsSecret=agent-credentials,namespace.gateway.url={URL}", "--set-file",
                 f"policy={EXAMPLE}/policy.yaml,namespace.gateway.ca={authority.path}")
        wait_for(lambda: "got no proxy" in refusal(made, "unlabelled", pod()), "the checks")
        for name in MODES:
            wait_for(lambda: refusal(made, name, pod()) == "", "the mutation")
        yield made


@pytest.mark.parametrize("mode, profile", [("sidecar", "agent"), ("gateway", "agent"),
                                           ("gateway", "")])
@pytest.mark.parametrize("spec", [STOCK, BUSY], ids=["stock", "busy"])
def test_admission_and_inject_give_the_same_pod(server, authority, mode, profile, spec):
    flags = ["--credentials=agent-credentials"] if mode == "sidecar" else [
        "--gateway", URL, "--gateway-address", ADDRESS, "--gateway-ca", authority.path]
    text = inject(json.dumps(pod(spec, profile)), *flags).stdout
    injected = find(load_objects(text.replace("agent-pod-vaultproxy", "vaultproxy")), "Pod")

    got, wanted = admitted(server, mode, pod(spec, profile)), admitted(server, "plain", injected)

    assert got["spec"] == wanted["spec"] == admitted(server, mode, injected)["spec"]
    assert got["metadata"]["labels"] == wanted["metadata"]["labels"]
    assert "kube-api-access" not in json.dumps(got)
    if mode == "gateway":
        stored = server.kubectl("get", "networkpolicy/vaultproxy", "-n", mode, "-o", "json").stdout
        made = admitted(server, "plain", find(load_objects(text), "NetworkPolicy"))["spec"]
        assert json.loads(stored)["spec"] == made
        assert made["podSelector"]["matchLabels"].items() <= got["metadata"]["labels"].items()


def test_the_pod_of_the_agent_sandbox_example_is_admitted_as_restricted(server):
    objects = load_objects((SOURCE / "conf/kubernetes/agent-sandbox/pool.yaml").read_text())
    template = find(objects, "SandboxTemplate")["spec"]["podTemplate"]
    server.kubectl("create", "serviceaccount", "pool", "-n", "gateway")

    got = admitted(server, "gateway",
                   pod(template["spec"], template["metadata"]["labels"]["vaultproxy/profile"]))

    assert got["spec"]["initContainers"][0]["args"][0] == "attach"


def test_the_namespace_has_the_policy_and_rules_that_inject_writes(server):
    stored = server.kubectl("get", "configmap/vaultproxy", "-n", "sidecar", "-o", "json").stdout
    got, wanted = json.loads(stored)["data"], find(example_objects(), "ConfigMap")["data"]

    assert yaml.safe_load(got["agent.yaml"]) == yaml.safe_load(wanted["config.yaml"])
    assert got["rules.nft"] == wanted["rules.nft"]


def test_other_pods_are_left_alone(server):
    assert "initContainers" not in admitted(server, "unlabelled", pod(profile=None))["spec"]
    assert "initContainers" not in admitted(server, "plain", pod())["spec"]


def container(**fields):
    return {"containers": [{**STOCK["containers"][0], **fields}]}


@pytest.mark.parametrize("fields, complaint", [
    ({"hostNetwork": True}, "share no namespace"),
    ({"securityContext": {"runAsUser": 61337}}, "needs a runAsUser"),
    ({"automountServiceAccountToken": True}, "may mount no"),
    (container(securityContext={"capabilities": {"add": ["NET_BIND_SERVICE"]}}), "must drop ALL"),
    (container(securityContext={"allowPrivilegeEscalation": True}), "must drop ALL"),
    (container(volumeMounts=[{"name": "vaultproxy-token", "mountPath": "/a"}]), "may mount no"),
    (container(ports=[{"containerPort": 8080}]), "listens on port 8080"),
    (container(name="vaultproxy-rules"), "their names"),
    (container(name="vaultproxy"), "Duplicate value"),
])
def test_a_pod_that_could_get_out_is_refused_without_pod_security(server, fields, complaint):
    server.kubectl("label", "--overwrite", "namespace", "unlabelled", "vaultproxy/mode=gateway")
    try:
        wait_for(lambda: refusal(server, "unlabelled", pod()) == "", "the label")
        assert complaint in refusal(server, "unlabelled", pod(**fields))
    finally:
        server.kubectl("label", "namespace", "unlabelled", "vaultproxy/mode-")


def test_an_unknown_profile_is_refused_with_the_known_ones(server):
    assert "this namespace's: agent" in refusal(server, "sidecar", pod(profile="agnet"))


def test_a_pod_cannot_shed_its_labels(server):
    server.kubectl("create", "-n", "gateway", "--filename=-", stdin=json.dumps(pod()))

    for key in "vaultproxy/mode", "vaultproxy/profile":
        for flags in [], ["--subresource=status"]:
            assert "cannot change" in server.kubectl(
                "patch", "pod/agent", "-n", "gateway", "--type=merge", *flags, "--patch",
                json.dumps({"metadata": {"labels": {key: None}}}), status=1).stderr
    server.kubectl("label", "pod/agent", "-n", "gateway", "team=a")
    server.kubectl("debug", "agent", "-n", "gateway", "--image=busybox", "--profile=restricted")
    server.kubectl("delete", "pod/agent", "-n", "gateway")


def test_the_gateway_may_review_tokens_and_not_read_secrets(server):
    def may(*words):
        return server.kubectl("auth", "can-i", *words, "-n", "egress", status=None).stdout.strip()

    account = "--as=system:serviceaccount:egress:shared-vaultproxy"
    assert (may("create", "tokenreviews", account), may("get", "secrets", account)) == ("yes", "no")
