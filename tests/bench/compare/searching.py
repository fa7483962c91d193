"""The time and memory of `vaultctl audit search` on a long audit log."""

import json
import re
import subprocess
import time
from pathlib import Path

from .route import Bench
from .rows import KIB, Lines, Tables
from .system import ENVIRONMENT, PROC, expect

LINES = 2_000_000


def write_log(path: Path) -> None:
    """A hundred lines a second, from a thousand sessions."""
    line = json.dumps({
        "v": 1, "chain": "0" * 16, "seq": "%d", "ts": "2030-01-02T%02d:%02d:%02d.%02d0Z",
        "event": "request", "request_id": "%024x", "session": "s-%016x", "owner": "acme/ann",
        "client": "10.1.2.3", "profile": "default", "method": "GET", "scheme": "https",
        "host": "api.example", "port": 443, "path": "/v1/buckets/reports/objects", "rule": "api",
        "credential": "api", "labels": [], "approval": None, "detector": None, "place": None,
        "decision": "allow", "reason": None, "status": 200, "bytes_up": 0, "bytes_down": 1234,
        "duration_ms": 12, "outcome": "complete", "key": 1, "prev": "0" * 32, "mac": "0" * 32,
    }, separators=(",", ":")).replace('"%d"', "%d").encode() + b"\n"
    with path.open("wb") as log:
        log.writelines(line % (i + 1, i // 360000, i // 6000 % 60, i // 100 % 60, i % 100, i,
                               i % 1000) for i in range(LINES))


def cost(program: Path, log: Path, *options: str) -> str:
    start, most = time.monotonic(), 0
    with subprocess.Popen([program, "audit", "search", log, *options], stdout=subprocess.DEVNULL,
                          env={**ENVIRONMENT, "HOME": str(log.parent)}) as process:
        while found := re.search(r"VmHWM:\s*(\d+)", (PROC / f"{process.pid}/status").read_text()):
            most = int(found[1])
            time.sleep(0.01)
    expect(process.returncode == 0, "`audit search` failed")
    return f"{time.monotonic() - start:.1f} s, {most / KIB:.0f} MiB"


def audit_search(bench: Bench) -> Lines:
    log = bench.directory() / "audit.jsonl"
    write_log(log)
    searches = {"one session's": ["--session", f"s-{7:016x}"], "all, as JSON": ["--json"]}
    rows = [{"": f"`audit search` of 2,000,000 lines for {name}",
             "vaultproxy": cost(bench.build / "vaultctl", log, *options)}
            for name, options in searches.items()]
    log.unlink()
    return rows


TABLES: Tables = {"memory": [audit_search]}
