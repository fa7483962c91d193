"""An orchestrator: a client of the control listener, with a control token."""

import json
import re
import ssl

from .client import Client
from .process import clean_environment
from .session import Session

SCOPES = ["provisioning", "sessions", "approvals", "profiles", "audit"]


def control_settings(authority, **more):
    """The policy's `control`, with a certificate from AUTHORITY."""
    pem = str(authority.issue("127.0.0.1"))
    return {"address": "127.0.0.1:0", "tls": {"cert_file": pem, "key_file": pem}, **more}


def make_token(proxy, name, *scopes):
    return proxy.control("POST", f"/v1/tokens/{name}", {"scopes": scopes}).json()["token"]


class Orchestrator:
    """Calls a running PROXY with TOKEN, wherever its control listener is by then."""

    def __init__(self, proxy, authority, token):
        self.proxy = proxy
        self.authority = authority
        self.token = token

    @property
    def port(self):
        return int(re.findall(r"control API is at https://\S+:(\d+)", self.proxy.log)[-1])

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}"

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def connect(self):
        client = Client(("127.0.0.1", self.port))
        client.authority = f"127.0.0.1:{self.port}"
        client.start_tls(ssl.create_default_context(cafile=self.authority.path), "127.0.0.1")
        return client

    def call(self, method, target, body=None, headers=None):
        """BODY is sent as JSON unless it is bytes."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        with self.connect() as client:
            return client.request(method, target, {**self.authorization, **(headers or {})}, body)

    def session(self, **members):
        reply = self.call("POST", "/v1/sessions", {"profile": "default", **members})
        assert reply.status in (200, 201), reply.text
        return Session(self.proxy, reply.json())

    def environment(self, **changes):
        """For vaultctl on a machine that has none of the proxy's files."""
        home = self.proxy.root / "elsewhere"
        home.mkdir(exist_ok=True)
        return clean_environment(home, **{
            "VAULTPROXY_CONTROL_URL": self.url, "VAULTPROXY_CONTROL_CA": self.authority.path,
            "VAULTPROXY_CONTROL_TOKEN": self.token, **changes})

    def vaultctl(self, *arguments, **options):
        return self.proxy.vaultctl(*arguments, env=self.environment(), **options)


def refusal(response):
    return response.status, response.json().get("error")
