"""Local origins under the providers' own names, for sessions of the starter's profile."""

import base64
import contextlib
import pathlib
import re
import select
import socket
import socketserver
import threading
import types

import yaml

from .. import PATIENCE, make_secret
from ..git import GitServer

TOP = pathlib.Path(__file__).parents[4]
STARTER = yaml.safe_load((TOP / "conf/starter.yaml").read_text())["profiles"]


class Relay(socketserver.StreamRequestHandler):
    """A parent proxy that leads a provider's port 443 to the local origin of that name."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        origin = self.server.origins[re.match(r"CONNECT (\S+):443 ", head)[1]]
        with socket.create_connection(("127.0.0.1", origin.port)) as far, \
                contextlib.suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(data)


@contextlib.contextmanager
def starter(proxy, origin):
    """Yields a function: from {host: handler} it gives a `coding` session, and the origins."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()

        def start(handlers, *rules):
            relay.origins = {host: origin(host, handler) for host, handler in handlers.items()}
            profile = {**STARTER["coding"], "rules": [*rules, *STARTER["coding"]["rules"]]}
            proxy.start(profiles={"coding": profile},
                        upstream={"proxy": f"http://127.0.0.1:{relay.server_address[1]}"})
            return proxy.session("coding", param="repo=acme/app"), *relay.origins.values()
        yield start
        relay.shutdown()


def put(proxy, preset, secret=None):
    secret = secret or make_secret()
    proxy.vaultctl("put", preset, "--preset", preset, stdin=secret)
    return secret


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def forge(root):
    """Serves one repository under every name, and leaves authentication to the test to check."""
    server = GitServer(root)
    server.commit({"main": b"hello"})

    def handler(exchange):
        fields = {key: value for key, value in exchange.headers if key.lower() != "authorization"}
        server(types.SimpleNamespace(
            **{key: getattr(exchange, key) for key in
               ("method", "query", "body", "respond", "start", "chunk", "finish")},
            path=re.sub("^/[^/]+/[^/]+", "/repo.git", exchange.path),
            headers=type(exchange.headers).of(
                {**fields, "Authorization": basic("git", server.password)})))
    return server, handler


def logins(origin):
    return {request.headers.get("Authorization") for request in origin.requests}
