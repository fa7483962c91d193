"""A TCP rule against HAProxy's TCP mode. Both relay the client's own TLS unread."""

import dataclasses

from . import origin
from .bodies import conversation
from .clients import Load, Workload
from .ours import Ours
from .route import Bench, Route
from .rows import MIB, Lines, Tables, against_haproxy
from .system import blaming, free_port, server

# With no `option splice-*`, which is its default, HAProxy copies as we do.
HAPROXY = """
global
    nbthread 1
    maxconn 2048
    log stdout format raw local0
listen proxy
    mode tcp
    log global
    option tcplog
    timeout connect 10s
    timeout client 10m
    timeout server 10m
    bind 127.0.0.1:{port}
    server origin 127.0.0.1:{origin_port}
"""


def haproxy(bench: Bench) -> Route:
    root, port = bench.directory(), free_port()
    (root / "haproxy.cfg").write_text(HAPROXY.format(port=port, origin_port=bench.origin.port))
    with blaming("HAProxy"):
        pid = bench.keep(server(["haproxy", "-db", "-f", "haproxy.cfg"], port, root / "log"))
    return dataclasses.replace(bench.direct(), name="HAProxy", port=port, pid=pid)


def vaultproxy(bench: Bench) -> Route:
    port = bench.origin.port
    ours = Ours(bench, port, [{"host": f"tcp://{origin.HOST}:{port}"}]).start()
    return dataclasses.replace(bench.direct(), name="vaultproxy", port=ours.port, pid=ours.pid,
                               tunnels=(ours.session(),))


def tcp(bench: Bench) -> Lines:
    routes = [vaultproxy(bench), *([haproxy(bench)] if "HAProxy" in bench.rivals else [])]
    works = {"down": Workload(origin.LARGE_PATH, reply_size=origin.LARGE_SIZE, connections=2),
             "up": Workload(origin.UPLOAD_PATH, conversation(8 * MIB), 0, connections=2)}
    return [line for way, work in works.items() for line in against_haproxy(
        bench, f"a GiB {way} through a TCP rule", [Load(bench, each, work) for each in routes],
        work.reply_size + len(work.body))]


TABLES: Tables = {"CPU, as a multiple of HAProxy's": [tcp]}
