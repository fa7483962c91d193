"""A name server on loopback that records its queries."""

import ipaddress
import socket
import struct
import threading

A, AAAA = 1, 28
NXDOMAIN = 3


class DnsServer:
    """`queries` lists (name, type). Unknown names get NXDOMAIN, and all get nothing if `silent`.

    `pinned` maps the names that bypass this server, through upstream.hosts, to their addresses.
    In a test's own namespace it can be `at` another address, and give addresses in `networks`.
    """

    def __init__(self, at=("127.0.0.1", 0), networks=()):
        self._networks = networks
        self.queries = []
        self.pinned = {}
        self.silent = False
        self._records = {}
        self._closing = False
        self._sock = socket.socket(socket.AF_INET6 if ":" in at[0] else socket.AF_INET,
                                   socket.SOCK_DGRAM)
        self._sock.bind(at)
        self.address = "%s:%d" % self._sock.getsockname()[:2]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def set(self, name, *addresses, ttl=60):
        parsed = [ipaddress.ip_address(address) for address in addresses]
        for address in parsed:
            assert (getattr(address, "ipv4_mapped", None) or address).is_loopback or any(
                address in network for network in self._networks), "test traffic stays on loopback"
        self._records[name] = parsed, ttl

    def count(self, name, kind=A):
        return self.queries.count((name, kind))

    def close(self):
        self._closing = True
        self._sock.sendto(b"", self._sock.getsockname())
        self._thread.join()
        self._sock.close()

    def _serve(self):
        while True:
            query, peer = self._sock.recvfrom(4096)
            if self._closing:
                return
            answer = self._answer(query)
            if not self.silent:
                self._sock.sendto(answer, peer)

    def _answer(self, query):
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1:at + 1 + length].decode().lower())
            at += 1 + length
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.queries.append((name, kind))
        addresses, ttl = self._records.get(name, ([], 0))
        records = [struct.pack("!HHHIH", 0xC00C, kind, 1, ttl, len(address.packed)) + address.packed
                   for address in addresses if kind == (A if address.version == 4 else AAAA)]
        flags = 0x8180 | (0 if name in self._records else NXDOMAIN)
        header = query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
        return header + query[12:at + 5] + b"".join(records)
