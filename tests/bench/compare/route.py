"""What the rows share, and the ways from a client to the origin."""

import contextlib
import dataclasses
import pathlib
import tempfile
from typing import TypeVar

from .origin import HOST, Origin

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Route:
    name: str
    port: int                        # where the client connects
    origin_port: int
    trust: pathlib.Path
    pid: int = 0                     # of the proxy
    tunnels: tuple[str, ...] = ()    # the fields of each CONNECT in turn, if it takes one
    fields: str = ""                 # added to each request
    audit: pathlib.Path | None = None

    def connects(self) -> list[bytes]:
        to = f"{HOST}:{self.origin_port}"
        return [f"CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{fields}\r\n".encode()
                for fields in self.tunnels]

    def request(self, path: str, body: bytes = b"") -> bytes:
        framing = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        return (f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\n"
                f"Host: {HOST}:{self.origin_port}\r\nUser-Agent: python-requests/2.28.1\r\n"
                f"Accept-Encoding: gzip, deflate\r\nAccept: */*\r\n"
                f"{self.fields}{framing if body else ''}\r\n").encode() + body


@dataclasses.dataclass(frozen=True)
class Bench:
    """One row's surroundings. What it starts ends with the row."""

    build: pathlib.Path
    origin: Origin
    rounds: int
    round_ms: int
    rivals: tuple[str, ...]
    root: pathlib.Path
    stack: contextlib.ExitStack

    def keep(self, thing: contextlib.AbstractContextManager[T]) -> T:
        return self.stack.enter_context(thing)

    def directory(self) -> pathlib.Path:
        return pathlib.Path(self.keep(tempfile.TemporaryDirectory(dir=self.root)))

    def direct(self) -> Route:
        origin = self.origin
        return Route("direct", origin.port, origin.port, origin.trust,
                     fields=f"Authorization: Bearer {origin.secret}\r\n")
