"""Runs in a sandbox, and prints as JSON what happens to plain TCP connections.

The arguments are the port of the Redis servers, that of a server which greets, and a denied one.
"""

import json
import socket
import subprocess
import sys

redis_port, greeter_port, denied_port = map(int, sys.argv[1:])


def redis_name(host):
    done = subprocess.run(["redis-cli", "-h", host, "-p", str(redis_port), "config", "get",
                           "dbfilename"], capture_output=True, text=True)
    return done.stdout.split()[-1] if done.returncode == 0 else done.stderr


def converse(host, port):
    """Waits for the greeting, sends a line, closes its half, and reads to the end."""
    with socket.create_connection((host, port), 20) as sock:
        greeting = sock.recv(100)
        if not greeting:
            return ""
        sock.sendall(b"ping")
        sock.shutdown(socket.SHUT_WR)
        return (greeting + sock.makefile("rb").read()).decode()


def own_server_answers(address):
    with socket.create_server((address, greeter_port)) as server:
        with socket.create_connection(("127.0.0.1", greeter_port), 20) as client:
            server.accept()[0].send(b"own")
            return [client.recv(10).decode(), converse("one.test", greeter_port)]


print(json.dumps({
    "redis": [redis_name(host) for host in ("one.test", "TWO.test.", "127.0.0.1", "::1")],
    "greeter": converse("one.test", greeter_port),
    "own": [own_server_answers(address) for address in ("127.0.0.1", "0.0.0.0")],
    "denied": converse("one.test", denied_port),
    "unnamed port": socket.socket().connect_ex(("two.test", greeter_port)) != 0,
    "addresses": [socket.gethostbyname(host) for host in ("one.test", "two.test")],
}))
