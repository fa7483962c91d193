"""`vaultproxy inject` on manifests as people write them. test_pod_sidecar.py runs its output."""

import json

import pytest
import yaml

from harness import SOURCE
from harness.kubernetes.kubelet import SIDECAR, find, inject, load_objects

GATEWAY = ["--mode=gateway", "--gateway=https://shared.egress.svc:8080",
           "--gateway-address=192.0.2.1"]
OTHER = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: other, labels: &labels {a: "1", 'on': 'no'}, annotations: {<<: *labels, a: b}}
data:
  plain: [1, 0440, 1.10, yes, ~, 2001-01-01, -1, "", '010', !!str 5, é, "\\U0001F600\\0"]
  flow: {empty: , 7: x}
  time: [2001-01-01T01:02:03Z]
  kept: |+
    a

  folded: >-
    one
    two
      three
    four
  long: first

    second
"""


def template(**fields):
    return {"metadata": {"labels": {"vaultproxy/profile": "agent"}},
            "spec": {"containers": [{"name": "main", "image": "busybox"}], **fields}}


def thing(kind, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "namespace": "n"}, **fields}


def specs(value):
    if isinstance(value, dict) and "containers" in value:
        return [value]
    members = value.values() if isinstance(value, dict) else value if type(value) is list else []
    return [spec for member in members for spec in specs(member)]


@pytest.mark.parametrize("flags, ours, made", [
    (SIDECAR, ["vaultproxy-rules", "vaultproxy"], "ConfigMap"),
    (GATEWAY, ["vaultproxy"], "NetworkPolicy")])
def test_every_kind_is_covered_the_rest_is_kept_and_twice_is_once(flags, ours, made):
    # One template, which is therefore written as an anchor and aliases.
    pod = template(initContainers=[{"name": "first", "image": "busybox", "env": None}])
    objects = [thing(kind, spec={"template": pod})
               for kind in ("Job", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")]
    objects += [thing("CronJob", spec={"jobTemplate": {"spec": {"template": pod}}}),
                thing("Sandbox", spec={"podTemplate": pod})]
    alone = {**thing("Pod"), **pod, "metadata": {**pod["metadata"], "name": "a", "namespace": "n"}}
    text = "---\n# nothing\n---\n\ufeff".join(
        ["\ufeff" + OTHER, yaml.safe_dump(thing("List", items=objects)), yaml.safe_dump(alone), ""])

    once = inject(text.replace("\n", "\r\n"), "-", *flags)

    assert once.stderr == "" and inject(once.stdout, *flags).stdout == once.stdout
    other, *rest = load_objects(once.stdout)
    assert other == yaml.safe_load(OTHER)
    added = [item["metadata"] for item in rest if item["kind"] == made]
    assert len({each["name"] for each in added if each["namespace"] == "n"}) == 8
    assert len(specs(rest)) == 8
    for spec in specs(rest):
        assert [each["name"] for each in spec["initContainers"]] == [*ours, "first"]
        assert spec["automountServiceAccountToken"] is False
        for container in spec["initContainers"][-1], *spec["containers"]:
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
            assert [each["name"] for each in container["volumeMounts"]] == ["vaultproxy-trust"]
            assert [each["name"] for each in container["env"]].count("HTTPS_PROXY") == 1


def test_json_keeps_its_types_and_an_unlabelled_pod_is_reported():
    data = thing("ConfigMap", data={"a": ["\U0001F600", "1", "no", "null", "<<", 0.1, 2, None]})
    bare = thing("Job", spec={"template": {"spec": template()["spec"]}})
    text = "".join(json.dumps(item, indent="\t")
                   for item in (data, bare, thing("Deployment", spec={"template": template()})))

    done = inject(text)

    assert load_objects(done.stdout)[:2] == [data, bare]
    assert "Job a has no label" in done.stderr
    labelled = find(load_objects(inject(text, "--profile=123").stdout), "Job")["spec"]["template"]
    assert labelled["metadata"]["labels"]["vaultproxy/profile"] == "123"


def job(main={}, **fields):
    pod = template(**fields)
    pod["spec"]["containers"][0].update(main)
    return OTHER + "---\n" + yaml.safe_dump(thing("Job", spec={"template": pod}))


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 99}]\n" for n in range(9))


@pytest.mark.parametrize("text, complaint", [
    (job(hostNetwork=True), "Job a: hostNetwork"),
    (job(securityContext={"runAsUser": 61337}), "Job a: container main: runAsUser is 61337"),
    (job({"securityContext": {"capabilities": {"add": ["NET_RAW"]}}}), "capability NET_RAW"),
    (job({"securityContext": {"privileged": True}}), "privileged would"),
    (job(initContainers=[{"name": "vaultproxy"}]), "rename the container"),
    (job(volumes=[{"name": "vaultproxy-key"}]), "rename that volume"),
    (job({"volumeMounts": [{"name": "a"}]}, volumes=[{"name": "a", "hostPath": {}}]), "hostPath"),
    (job({"ports": [{"containerPort": 8080}]}), "listens on its port"),
    (job({"readinessProbe": {"httpGet": {"port": 80}}}), "--inbound-port"),
    (job({"env": "a"}), "env must be a list"),
    (job().replace(": agent", ": agnet"), "no profile 'agnet'"),
    (job().replace("vaultproxy/profile", "app"), "give --profile"),
    (job() + "\tx: [", "not valid YAML"),
    (BOMB, "million values"),
    ("a: " + "[" * 5000, "200 deep"),
], ids=lambda value: value[-20:])
def test_what_cannot_be_protected_is_refused_with_no_output(text, complaint):
    done = inject(text, *SIDECAR, status=1)

    assert done.stdout == "" and complaint in done.stderr


def test_an_inbound_port_goes_into_the_rules():
    done = inject(job({"readinessProbe": {"httpGet": {"port": 80}}}), *SIDECAR,
                  "--inbound-port=80", "--inbound-port=81")

    assert "tcp sport { 80, 81 } ct direction reply accept" in done.stdout


def test_a_helm_hook_has_its_network_policy_before_it_runs():
    job = thing("Job", spec={"template": template()})
    hook = {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "-5"}
    job["metadata"]["annotations"] = {**hook, "helm.sh/hook-delete-policy": "hook-succeeded"}

    made = find(load_objects(inject(json.dumps(job), *GATEWAY).stdout), "NetworkPolicy")

    assert made["metadata"]["annotations"] == {**hook, "helm.sh/hook-weight": "-6"}


def test_the_chart_has_a_copy_of_the_admission_policy():
    """Helm reads nothing outside a chart, and a link does not survive a download of one file."""
    released = SOURCE / "conf/kubernetes/admission.yaml"
    assert not released.is_symlink()
    assert released.read_text() == (released.parent / "chart/files/admission.yaml").read_text()


def test_the_label_may_be_on_a_cron_jobs_job_template():
    made = {**template(), "spec": {"template": {"spec": template()["spec"]}}}

    result = inject(json.dumps(thing("CronJob", spec={"jobTemplate": made})), *GATEWAY)

    spec, = specs(load_objects(result.stdout))
    assert "--profile=agent" in spec["initContainers"][0]["args"]


def test_jobs_that_share_a_generate_name_share_no_policy():
    job = thing("Job", metadata={"generateName": "run-"}, spec={"template": template()})

    objects = load_objects(inject(json.dumps(job) * 2, *SIDECAR).stdout)

    made = [each["metadata"]["name"] for each in objects if each["kind"] == "ConfigMap"]
    assert [spec["volumes"][0]["configMap"]["name"] for spec in specs(objects)] == made
    assert len(set(made)) == 2


def test_each_probe_needs_its_own_port_to_be_inbound():
    probed = job({"ports": [{"name": "web", "containerPort": 3000}],
                  "readinessProbe": {"httpGet": {"port": "web"}},
                  "livenessProbe": {"tcpSocket": {"port": 300}}})

    result = inject(probed, *SIDECAR, "--inbound-port=1", "--inbound-port=3000", status=None)

    assert result.stderr.endswith("livenessProbe; add --inbound-port 300\n") and not result.stdout
