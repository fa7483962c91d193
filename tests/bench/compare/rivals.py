"""The other proxies. Each verifies the origin, adds the credential and logs every request."""

import secrets
import shutil
from collections.abc import Callable

from .origin import HOST
from .route import Bench, Route
from .system import ENVIRONMENT, free_port, server

HAPROXY = """
global
    nbthread 1
    maxconn 2048
    log stdout format raw local0
defaults
    mode http
    log global
    option httplog
    timeout connect 10s
    timeout client 10m
    timeout server 10m
listen proxy
    bind 127.0.0.1:{port} ssl crt {origin.identity} alpn h2,http/1.1
    http-request set-header Authorization "Bearer {origin.secret}"
    http-reuse always
    server origin 127.0.0.1:{origin_port} ssl ca-file {origin.trust} sni str({host}) alpn {alpn}
"""

SQUID = """
visible_hostname {host}
pid_filename none
pinger_enable off
netdb_filename none
shutdown_lifetime 0 seconds
max_filedescriptors 4096
cache deny all
cache_mem 0
hosts_file {root}/hosts
dns_nameservers 127.0.0.1
cache_log {root}/cache.log
access_log stdio:{root}/access.log
acl origin dstdomain -n {host}
http_access allow origin
http_port 127.0.0.1:{port} ssl-bump tls-cert={origin.signer} generate-host-certificates=on
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1
tls_outgoing_options cafile={origin.trust}
ssl_bump bump all
server_pconn_for_nonretriable allow all
request_header_add Authorization "Bearer {origin.secret}"
"""


def haproxy(bench: Bench, origin_port: int) -> Route:
    root, port, origin = bench.directory(), free_port(), bench.origin
    alpn = "h2" if origin_port == origin.h2_port else "http/1.1"
    (root / "haproxy.cfg").write_text(HAPROXY.format(port=port, origin=origin, host=HOST,
                                                     origin_port=origin_port, alpn=alpn))
    pid = bench.keep(server(["haproxy", "-db", "-f", "haproxy.cfg"], port, root / "log"))
    return Route("HAProxy", port, origin_port, origin.trust, pid)


def squid(bench: Bench, origin_port: int) -> Route:
    root, port = bench.directory(), free_port()
    root.chmod(0o777)  # Started by root, Squid becomes another user.
    (root / "hosts").write_text(f"127.0.0.1 {HOST}\n")
    (root / "squid.conf").write_text(SQUID.format(root=root, port=port, origin=bench.origin,
                                                  host=HOST))
    pid = bench.keep(server(["squid", "-N", "-n", secrets.token_hex(6), "-f", root / "squid.conf"],
                            port, root / "log"))
    return Route("Squid", port, origin_port, bench.origin.trust, pid, tunnels=("",))


def mitmproxy(bench: Bench, origin_port: int) -> Route:
    root, port, origin = bench.directory(), free_port(), bench.origin
    settings = {"confdir": root, "listen_host": "127.0.0.1", "listen_port": port,
                "certs": origin.identity, "ssl_verify_upstream_trusted_ca": origin.trust,
                "modify_headers": f"/~q/Authorization/Bearer {origin.secret}"}
    # Its own rules for headers come too late for a body that is streamed.
    (root / "stream.py").write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
    command = ["mitmdump", "--scripts=stream.py",
               *(f"--set={name}={value}" for name, value in settings.items())]
    pid = bench.keep(server(command, port, root / "log"))
    return Route("mitmproxy", port, origin_port, origin.trust, pid, tunnels=("",))


RIVALS: dict[str, Callable[[Bench, int], Route]] = {
    "HAProxy": haproxy, "Squid": squid, "mitmproxy": mitmproxy}


def installed() -> tuple[str, ...]:
    has_mitmproxy = shutil.which("mitmdump", path=ENVIRONMENT["PATH"]) is not None
    return tuple(name for name in RIVALS if name != "mitmproxy" or has_mitmproxy)
