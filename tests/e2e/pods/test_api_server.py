"""The manifests, the chart and the admission policy, on a real kube-apiserver."""

import contextlib
import json

import pytest
import yaml

from harness import SOURCE, wait_for
from harness.kubernetes.apiserver import ApiServer, CHART, helm, rendered
from harness.kubernetes.kubelet import example_objects, pod_template

pytestmark = pytest.mark.kubernetes

EXAMPLES = sorted(path.stem for path in (CHART / "examples").iterdir())
GUARDED = "--namespace=guarded"
CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
EVERYTHING = {
    "image": {"tag": "1@sha256:" + 64 * "0", "pullSecrets": [{"name": "registry"}]},
    "filesConfigMap": "files", "serviceAccountName": "agent",
    "identityTokens": [{"path": "a", "audience": "a", "expirationSeconds": 3600}],
    "podLabels": {"team": "1"}, "podAnnotations": {"note": "true"}, "nodeSelector": {"pool": "a"},
    "tolerations": [{"operator": "Exists"}], "sidecar": {"keyOnDisk": True},
    "workload": {"user": 2000000}, "fsGroup": 2000001,
    "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 1, "preference": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}]}},
    "runtimeClassName": "other", "priorityClassName": "system-cluster-critical",
    "extraEnv": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "gateway": {"ipv6": True, "clusterIP": "192.0.2.10", "autoscaling": {"enabled": True},
                "tls": {"enabled": True, "secret": "proxy"},
                "service": {"type": "LoadBalancer", "port": 443, "annotations": {"a": "1"},
                            "externalTrafficPolicy": "Local"}},
}


def pod_of(objects):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"},
            "spec": pod_template(objects)["spec"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory, authority):
    with contextlib.closing(ApiServer(tmp_path_factory.mktemp("cluster"), authority)) as made:
        made.start()
        made.namespace("sandboxes")
        made.kubectl("create", "--filename=-", stdin=yaml.safe_dump({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"},
            "handler": "other"}))
        made.namespace("guarded", "vaultproxy/sidecar=required")
        made.namespace("baseline", "pod-security.kubernetes.io/enforce=baseline")
        made.namespace("restricted", "pod-security.kubernetes.io/enforce=restricted")
        made.kubectl("create", "--filename", SOURCE / "conf/kubernetes/admission.yaml")
        bare = pod_of(example_objects())
        del bare["spec"]["initContainers"]
        wait_for(lambda: "first two" in made.dry_run([bare], GUARDED, status=None).stderr,
                 "the admission policy to bind")
        yield made


def test_the_plain_example_passes_a_dry_run(server):
    done = server.dry_run(example_objects())

    assert done.stdout.count("created (server dry run)") == 3
    server.dry_run([pod_of(example_objects())], GUARDED)


@pytest.mark.parametrize("field, value, complaint", [
    ("restartPolicy", None, "may not be set for init containers without restartPolicy=Always"),
    ("securityContexts", {}, "unknown field"),
    ("volumeMounts", [{"name": "absent", "mountPath": "/a"}], "Not found"),
])
def test_a_bad_manifest_fails_it(server, field, value, complaint):
    objects = example_objects()
    pod_template(objects)["spec"]["initContainers"][1][field] = value

    assert complaint in server.dry_run(objects, status=1).stderr


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["as it is", "every value"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_the_rendered_chart_passes_a_dry_run(server, example, values):
    objects = rendered(server.root, example, values)

    assert server.dry_run(objects).stdout.count("created (server dry run)") == len(objects) >= 2
    server.dry_run([pod_of(objects)], "--namespace=restricted" if example == "gateway" else GUARDED)


def test_helm_installs_and_upgrades_a_gateway(server):
    server.namespace("egress")
    release = ["shared", CHART, "--namespace=egress", "--values", CHART / "examples/gateway.yaml"]

    helm(server.root, "install", *release)
    helm(server.root, "upgrade", *release, "--set", "gateway.replicas=5")

    stored = server.kubectl("get", "deployment/shared-vaultproxy", "-n", "egress", "-o", "json")
    assert json.loads(stored.stdout)["spec"]["replicas"] == 5


def test_pod_security_objects_only_to_the_init_container(server):
    pod = pod_of(example_objects())

    assert "NET_ADMIN" in server.dry_run([pod], "--namespace=baseline", status=1).stderr
    del pod["spec"]["initContainers"][0]
    server.dry_run([pod], "--namespace=restricted")


@pytest.mark.parametrize("pod_fields, workload_fields, complaint", [
    ({"hostNetwork": True}, {}, "share no namespace"),
    ({"hostPID": True}, {}, "share no namespace"),
    ({"shareProcessNamespace": True}, {}, "share no namespace"),
    ({"securityContext": {}}, {}, "needs a runAsUser"),
    ({"securityContext": {"runAsUser": 61337}}, {}, "needs a runAsUser"),
    ({}, {"securityContext": {**CONFINED, "runAsUser": 61337}}, "needs a runAsUser"),
    ({}, {"securityContext": {"capabilities": {"drop": ["ALL"]}}}, "must drop ALL"),
    ({}, {"securityContext": {"allowPrivilegeEscalation": False}}, "must drop ALL"),
    ({}, {"securityContext": {**CONFINED, "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]}}},
     "must drop ALL"),
    ({"automountServiceAccountToken": True}, {}, "may mount no"),
    ({}, {"volumeMounts": [{"name": "vaultproxy-key", "mountPath": "/a"}]}, "may mount no"),
    ({}, {"volumeMounts": [{"name": "vaultproxy-trust", "mountPath": "/a"}]}, "may mount no"),
])
def test_admission_refuses_a_pod_that_could_get_out(server, pod_fields, workload_fields, complaint):
    pod = pod_of(example_objects())
    pod["spec"].update(pod_fields)
    pod["spec"]["containers"][0].update(workload_fields)

    server.dry_run([pod], "--namespace=sandboxes")
    assert complaint in server.dry_run([pod], GUARDED, status=1).stderr


def test_admission_holds_debug_containers_to_the_same(server):
    def debug(profile, target, **options):
        return server.kubectl("debug", "debugged", GUARDED, "--image=registry.example.com/tools",
                              f"--profile={profile}", f"--target={target}", **options).stderr

    pod = pod_of(example_objects())
    pod["metadata"]["name"] = "debugged"
    server.kubectl("create", GUARDED, "--filename=-", stdin=yaml.safe_dump(pod))

    assert "must drop ALL" in debug("netadmin", "workload", status=1)
    assert "share no namespace" in debug("restricted", "vaultproxy", status=1)
    debug("restricted", "workload")
