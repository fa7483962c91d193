"""A proxy with its console on, and origins like those of a working day."""

import contextlib
import json
import os
import pathlib

from .. import JSON, Origin, respond
from ..plain_tcp.greeter import Greeter

MERGE = "/repos/acme/app/pulls/42/merge"


def picture(page, name):
    if directory := os.environ.get("CONSOLE_SCREENSHOTS"):
        page.screenshot(pathlib.Path(directory) / f"{name}.png")


def serve_code(exchange):
    if exchange.target.endswith("/releases"):
        exchange.hold()
    else:
        exchange.respond("ok", 500 if exchange.target.endswith("/broken") else 200)


def serve_model(exchange):
    usage = {"input_tokens": 9000, "output_tokens": 1000, "cache_read_input_tokens": 14000}
    exchange.respond(json.dumps({"type": "message", "model": "model-1", "usage": usage}), 200, JSON)


class Office:
    """The servers last until STACK is closed."""

    def __init__(self, proxy, authority, dns, stack):
        def origin(host, handler):
            dns.pinned[host] = "127.0.0.1"
            made = Origin(host, handler, certificate=authority.issue(host))
            return stack.enter_context(contextlib.closing(made))

        self.proxy = proxy
        self.code = code = origin("api.code.test", serve_code)
        self.model = origin("api.model.test", serve_model)
        self.packages = origin("packages.test", respond("x" * 3000))
        self.unlisted = origin("new.test", respond("ok"))
        self.cache = stack.enter_context(Greeter())
        dns.pinned["cache.test"] = "127.0.0.1"
        proxy.put("code", code, owner="alice", shared=True)
        proxy.put("model", self.model, owner="alice", shared=True)
        rules = [
            code.rule(name="source", methods=["GET"], credential="code", labels=["private"]),
            code.rule(name="issues", methods=["POST"], credential="code"),
            code.rule(name="merge", methods=["PUT"], credential="code", action="ask",
                      remember=True),
            self.model.rule(name="model", credential="model", usage="anthropic"),
            self.packages.rule(name="packages", methods=["GET"]),
            {"name": "cache", "host": f"tcp://cache.test:{self.cache.port}"},
        ]
        proxy.start(console={"listen": "127.0.0.1:0"}, approvals={"pending": 40}, profiles={
            "coding": {"rules": rules, "accepts": ["private"],
                       "budget": {"requests": 5000, "tokens": 100_000}},
            "asking": {"unlisted": "ask", "rules": []}})

    def session(self, profile="coding", owner="alice", **flags):
        return self.proxy.session(profile, owner=owner, **flags)

    def ask(self, session, body=b"{}", path=MERGE):
        """Sends a request that needs approval. Returns its client, and its card's selector."""
        known = len(self.proxy.audit("approval_request", session=session.id))
        client = session.tunnel(self.code)
        client.send_request("PUT", path, JSON, body)
        line = self.proxy.wait_audit("approval_request", known + 1, session=session.id)[-1]
        return client, f"#{line['approval']}"

    @property
    def merged(self):
        return [seen.target for seen in self.code.requests if seen.method == "PUT"]

    def link(self):
        return self.proxy.vaultctl("console").stdout.strip()

    def tidy(self):
        """Ends all that a test has left, but for the audit log."""
        for session in self.proxy.control("GET", "/v1/sessions").json():
            self.proxy.control("DELETE", f"/v1/sessions/{session['id']}")
        if self.proxy.control("GET", "/v1/halts").json():
            self.proxy.vaultctl("resume")
        self.code.requests.clear()
