"""A real kube-apiserver and etcd on loopback, and the tools that talk to them."""

import contextlib
import os
import pathlib
import secrets
import socket
import subprocess

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ..process import SOURCE, clean_environment, run
from ..wait import wait_for
from .kubelet import load_objects

TOOLS = pathlib.Path(os.environ.get("VAULTPROXY_KUBERNETES", SOURCE / "build/kubernetes")) / "bin"
CHART = SOURCE / "conf/kubernetes/chart"


def helm(home, *arguments, **options):
    return run([TOOLS / "helm", *arguments], env=clean_environment(home), **options)


def render(home, example, values=None, **options):
    """Runs `helm template` on one of the chart's examples, with VALUES on top."""
    return helm(home, "template", "agent", CHART, "--values", CHART / f"examples/{example}.yaml",
                "--values", "-", stdin=yaml.safe_dump(values or {}), **options)


def rendered(home, example, values=None):
    return load_objects(render(home, example, values).stdout)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(count)]


class ApiServer:
    """Nothing else of a cluster runs, so no pod is scheduled and no controller acts."""

    def __init__(self, root, authority):
        self.root = root
        self._authority = authority
        self._processes = []

    def _spawn(self, name, **flags):
        words = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        with open(self.root / f"{name}.log", "w") as log:
            self._processes.append(subprocess.Popen(
                [TOOLS / name, *words], env=clean_environment(self.root), cwd=self.root,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def start(self):
        token, certificate = secrets.token_hex(16), self._authority.issue("127.0.0.1")
        port, *others = _free_ports(3)
        store, peers = (f"http://127.0.0.1:{other}" for other in others)
        (self.root / "tokens").write_text(f"{token},tester,1,system:masters\n")
        (self.root / "key").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption()))
        self._spawn("etcd", listen_client_urls=store, advertise_client_urls=store,
                    listen_peer_urls=peers, initial_advertise_peer_urls=peers,
                    initial_cluster=f"default={peers}")
        self._spawn("kube-apiserver", etcd_servers=store, bind_address="127.0.0.1",
                    secure_port=port, advertise_address="127.0.0.1",
                    endpoint_reconciler_type="none",
                    tls_cert_file=certificate, tls_private_key_file=certificate,
                    token_auth_file="tokens", authorization_mode="RBAC", allow_privileged="true",
                    service_account_key_file="key", service_account_issuer="https://k.test",
                    service_account_signing_key_file="key",
                    feature_gates="MutatingAdmissionPolicy=true",
                    runtime_config="admissionregistration.k8s.io/v1beta1=true",
                    service_cluster_ip_range="192.0.2.0/24")
        (self.root / ".kube").mkdir()
        (self.root / ".kube/config").write_text(yaml.safe_dump({
            "clusters": [{"name": "test", "cluster": {
                "server": f"https://127.0.0.1:{port}",
                "certificate-authority": str(self._authority.path)}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test"}))
        wait_for(self._is_ready, "the API server", timeout=180)
        return self

    def _is_ready(self):
        assert all(process.poll() is None for process in self._processes), "".join(
            log.read_text()[-2000:] for log in self.root.glob("*.log"))
        return self.kubectl("get", "--raw", "/readyz", status=None).returncode == 0

    def kubectl(self, *arguments, **options):
        return run([TOOLS / "kubectl", *arguments], env=clean_environment(self.root), **options)

    def namespace(self, name, *labels):
        """Makes it, with the service accounts that a controller and the operator would."""
        self.kubectl("create", "namespace", name)
        for label in labels:
            self.kubectl("label", "namespace", name, label)
        for account in "default", "agent":
            self.kubectl("create", "serviceaccount", account, "--namespace", name)

    def dry_run(self, objects, *arguments, **options):
        return self.kubectl("create", "--dry-run=server", "--validate=strict",
                            "--warnings-as-errors", "--filename=-", *arguments,
                            stdin=yaml.safe_dump_all(objects), **options)

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
