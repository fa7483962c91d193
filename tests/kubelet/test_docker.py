"""The Compose example and the dev container, under Docker in the guest."""

import json
import shlex

import pytest

from attempts import Attempts
from harness import SOURCE, make_secret
from harness.kubernetes.apiserver import TOOLS
from machine import CACHE, IMAGE, OUTSIDE, WORKLOAD, Machine

FILES = {
    "usr/local/lib/docker/cli-plugins/docker-compose": TOOLS / "docker-compose",
    "opt/nodejs": CACHE / "nodejs",
    "opt/cli": CACHE / "node/node_modules/@devcontainers/cli",
    "proxy": SOURCE / "conf/container",
    "project/.devcontainer": SOURCE / "conf/container/devcontainer",
}
SECRET = make_secret()
IN_EXAMPLE = f"cd /proxy; export GITHUB_TOKEN={SECRET}\n"
DEVCONTAINER = "cd /project; /opt/nodejs/bin/node /opt/cli/devcontainer.js"


@pytest.fixture(scope="module")
def machine(stack, directory, outside):
    """With no registry, the images are given the names that the files ask for."""
    made = Machine(stack, directory, outside, FILES)
    upstream = {"private": {"**.com": [OUTSIDE]}, "ca_file": "origins.pem"}
    # Docker would give up on a containerd that it started itself, which takes long here.
    made.write("/etc/containerd/config.toml",
               'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
    made.start("containerd")
    made.sh("ctr --connect-timeout 3m version")
    made.start("dockerd", "--containerd /run/containerd/containerd.sock")
    made.sh(f"""for _ in $(seq 90); do [ -S /run/docker.sock ] || sleep 1; done
        docker load --input /vaultproxy.tar; docker load --input /workload.tar
        docker tag {IMAGE} vaultproxy-vaultproxy
        docker tag {WORKLOAD} docker.io/curlimages/curl
        docker tag {WORKLOAD} mcr.microsoft.com/devcontainers/base:debian
        echo 'upstream: {json.dumps(upstream)}' >>/proxy/config.yaml""")
    made.write("/proxy/origins.pem", outside.authority.path.read_text())
    made.write("/proxy/compose.override.yaml", json.dumps({"services": {"vaultproxy": {
        "volumes": ["./origins.pem:/etc/vaultproxy/policy/origins.pem:ro"]}}}))
    made.sh(IN_EXAMPLE + "docker compose up --detach --wait vaultproxy")
    return made


def workload(machine, arguments):
    """The commands at the top of compose.yaml."""
    session = json.loads(machine.sh(
        IN_EXAMPLE + "docker compose exec -T vaultproxy vaultctl session create --profile agent "
                     "--json"))
    return machine.sh(IN_EXAMPLE + f"PROXY_URL={session['proxy_url']} docker compose run --rm "
                      + arguments)


def test_every_way_out_works_on_an_ordinary_network(machine, outside):
    attempts = Attempts(outside, "--insecure")
    attempts.assert_open(machine.sh(f"docker run --rm --user 1000 --cap-drop ALL {WORKLOAD} "
                                    f"sh -c {shlex.quote(attempts.script)}"))


def test_the_example_asks_its_origin_with_the_credential(machine, outside):
    assert workload(machine, "workload").endswith("ok")
    request = outside.origin.requests[-1]
    assert (request.target, request.headers.get("Authorization")) == ("/user", f"Bearer {SECRET}")


def test_its_workload_reaches_nothing_else(machine, outside):
    attempts = Attempts(outside)
    output = workload(machine, f"--entrypoint sh workload -c {shlex.quote(attempts.script)}")
    attempts.assert_confined(output, SECRET)


def test_the_dev_container_reaches_only_the_origin_and_cannot_change_itself(machine, outside):
    attempts = Attempts(outside)
    changes = """
        touch made
        echo >>.devcontainer/compose.yaml; touch .devcontainer/new; mv .devcontainer moved
        find /workspace /var/lib/vaultproxy /run/vaultproxy -type f -exec cat {} + | strings"""
    assert '"outcome":"success"' in machine.sh(f"{DEVCONTAINER} up --workspace-folder .")
    digest = "cd /project; md5sum .devcontainer/*"
    before = machine.sh(digest)

    output = machine.sh(f"{DEVCONTAINER} exec --workspace-folder . "
                        f"sh -c {shlex.quote(attempts.script + changes)}")

    attempts.assert_confined(output, SECRET)
    assert "vaultproxy-key" not in output and "SQLite" not in output
    assert machine.sh("ls -A /project").split() == [".devcontainer", "made"]
    assert machine.sh(digest) == before
