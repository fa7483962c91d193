"""A pod's `vaultproxy attach`, and a stand-in for the API server that vouches for its token."""

import json
import secrets
import socket
import ssl
import subprocess
import uuid

from ..client import Client, request_bytes, tls_context
from ..process import assert_no_sanitizer_report, clean_environment
from ..wait import PATIENCE, wait_for


def tls_listener(authority):
    pem = str(authority.issue("127.0.0.1"))
    return {"address": "127.0.0.1:0", "tls": {"cert_file": pem, "key_file": pem}}


class Reviewer:
    """Answers TokenReviews on an Origin. `statuses` maps each token that passes to its status."""

    def __init__(self, server, authority, directory):
        self.server = server
        self.statuses = {}
        self._own_token = secrets.token_hex(16)
        (directory / "own-token").write_text(self._own_token + "\n")
        self.settings = {"api_server": server.url(""), "ca_file": str(authority.path),
                         "token_file": str(directory / "own-token")}
        server.handler = self.answer

    def issue(self, namespace, account="agent", uid=None, audiences=("vaultproxy",), bound=True):
        """Returns a token, and the pod as the control API writes it."""
        token, uid = "ey." + secrets.token_urlsafe(600), uid or str(uuid.uuid4())
        extra = {"authentication.kubernetes.io/pod-name": ["agent-0"],
                 "authentication.kubernetes.io/pod-uid": [uid]} if bound else {}
        self.statuses[token] = {"authenticated": True, "audiences": audiences, "user": {
            "username": f"system:serviceaccount:{namespace}:{account}", "extra": extra}}
        return token, f"{namespace}/{account}/{uid}"

    def answer(self, exchange):
        assert exchange.target == "/apis/authentication.k8s.io/v1/tokenreviews"
        assert exchange.headers.get("Authorization") == f"Bearer {self._own_token}"
        spec = json.loads(exchange.body)["spec"]
        assert spec["audiences"] == ["vaultproxy"]
        exchange.respond(json.dumps({"status": self.statuses.get(spec["token"], {})}), 201)


def present(proxy, authority, token, profile=None, source=None, address=None):
    """Does what `attach` does, once. With AUTHORITY None, it does so without TLS."""
    headers = {"Proxy-Authorization": f"Bearer {token}"}
    if profile:
        headers["Vaultproxy-Profile"] = profile
    with Client(address or proxy.address, source) as client:
        if authority:
            client.start_tls(ssl.create_default_context(cafile=authority.path), "127.0.0.1")
        client.send(request_bytes("GET", "http://vaultproxy.invalid/pod", "vaultproxy.invalid",
                                  headers))
        return client.read_response()


class Attached:
    """Runs `vaultproxy attach` against PROXY, until it is closed."""

    def __init__(self, proxy, authority, token, *arguments):
        self.proxy = proxy
        self.root = proxy.root / f"pod-{secrets.token_hex(4)}"
        self.root.mkdir()
        self.trust = self.root / "trust"
        self.rotate(token)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = free.getsockname()
        self.place = ["--trust-dir", self.trust, "--listen", "127.0.0.1:%d" % self.address[1]]
        with open(self.root / "log", "w") as log:
            self.process = subprocess.Popen(
                [proxy.build / "vaultproxy", "attach", *self.place, "--token-file",
                 self.root / "token", "--gateway", "https://127.0.0.1:%d" % proxy.address[1],
                 "--gateway-ca", authority.path, *arguments],
                env=clean_environment(self.root), stdin=subprocess.DEVNULL, stderr=log)

    def rotate(self, token):
        (self.root / "next").write_text(token)
        (self.root / "next").rename(self.root / "token")

    @property
    def log(self):
        return (self.root / "log").read_text()

    def wait_log(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, repr(text))
        assert text in self.log

    def probe(self):
        return self.proxy.vaultproxy("attach", "--probe", *self.place, status=None).returncode

    def get(self, origin):
        """The reply of ORIGIN, or the refusal of the tunnel to it."""
        with Client(self.address) as client:
            client.send(request_bytes("CONNECT", origin.authority, origin.authority))
            opened = client.read_response("CONNECT")
            if opened.status != 200:
                return opened
            client.authority = origin.authority
            client.start_tls(tls_context(self.trust / "bundle.pem"), origin.host)
            return client.get()

    def close(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log
        assert_no_sanitizer_report(self.log)
