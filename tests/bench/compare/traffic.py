"""Rows for the traffic that agents have, and for sessions that have many secrets."""

import contextlib
import dataclasses
import gzip
import json
from collections.abc import Sequence

from . import bodies, origin
from .clients import Load, Workload
from .measure import cpu_per_request
from .ours import Ours, Settings
from .route import Bench, Route
from .rows import KIB, MIB, Lines, Tables, against_first, cpu_line, start, use_each_session
from .system import memory

REPLY_SIZE = 4 * MIB
MODEL_REQUEST_SIZE = 430_000
GUARDS = 1000
GUARDED_SESSIONS = 4000


def with_secrets(bench: Bench, secrets: Sequence[str], rules: Sequence[Settings] = ()) -> Route:
    return Ours(bench, bench.origin.port, rules, secrets=secrets).start().route()


def one_and_ten(bench: Bench, title: str, work: Workload, rules: Sequence[Settings] = ()) -> Lines:
    """Sessions with 1 and with 10 credentials take turns with the rivals."""
    routes = [with_secrets(bench, bodies.tokens(more), rules) for more in (0, 9)]
    routes += [start(bench, name, bench.origin.port) for name in bench.rivals]
    one, ten, *others = cpu_per_request(bench, [Load(bench, each, work) for each in routes])
    rivals = dict(zip(bench.rivals, others))
    return [cpu_line(f"{title}, 1 credential", {"vaultproxy": one, **rivals}),
            cpu_line(f"{title}, 10 credentials", {"vaultproxy": ten, **rivals})]


def getting(bench: Bench, name: str, body: bytes) -> Workload:
    return Workload(bench.origin.publish(name, body), reply_size=len(body), connections=2)


def getting_index(bench: Bench) -> Workload:
    return getting(bench, "index", bodies.package_index(REPLY_SIZE))


def getting_image(bench: Bench) -> Workload:
    return getting(bench, "image", bodies.image_json(REPLY_SIZE))


def index(bench: Bench) -> Lines:
    return one_and_ten(bench, "a 4 MiB package index down", getting_index(bench))


def gzipped(bench: Bench) -> Lines:
    body = bodies.package_index(REPLY_SIZE)
    work = getting(bench, "gzip/index", gzip.compress(body, 6, mtime=0))
    return one_and_ten(bench, "the same index, gzip-coded",
                       dataclasses.replace(work, decoded_size=len(body)))


def image(bench: Bench) -> Lines:
    return one_and_ten(bench, "4 MiB of base64 down", getting_image(bench))


def to_model(bench: Bench, title: str, body: bytes) -> Lines:
    rule = {"use": "anthropic", "host": f"{origin.HOST}:{bench.origin.port}", "credential": "api"}
    return one_and_ten(bench, title, Workload(origin.MODEL_PATH, body, reply_size=0, connections=2),
                       [rule])


def model(bench: Bench) -> Lines:
    return to_model(bench, "a 430 KB model request", bodies.model_request(MODEL_REQUEST_SIZE))


def screenshot(bench: Bench) -> Lines:
    return to_model(bench, "the same request with a 1 MiB screenshot",
                    bodies.model_request(MODEL_REQUEST_SIZE, MIB))


def request(bench: Bench) -> Lines:
    return one_and_ten(bench, "a 1 KiB GET", Workload())


def post(bench: Bench) -> Lines:
    return one_and_ten(bench, "a 1 KiB POST",
                       Workload(origin.UPLOAD_PATH, bodies.conversation(KIB), reply_size=0))


def password(bench: Bench) -> Lines:
    without, spaced = with_secrets(bench, []), with_secrets(bench, [bodies.password()])
    random_bytes = Workload(origin.LARGE_PATH, reply_size=origin.LARGE_SIZE, connections=2)
    short = with_secrets(bench, [bodies.SHORT_PASSWORD])
    lines: Lines = []
    for name, work in (("a package index", getting_index(bench)), ("base64", getting_image(bench)),
                       ("random bytes", random_bytes),
                       ("prose and source code",
                        getting(bench, "text", bodies.plain_text(REPLY_SIZE))),
                       ("a chat in JSON",
                        getting(bench, "chat", bodies.conversation(REPLY_SIZE)))):
        routes = {"": without,
                  f"{name} down, with a password that has spaces, against none": spaced,
                  f"{name} down, with a short password that has a space, against none": short}
        with contextlib.ExitStack() as stack:
            lines += against_first(dataclasses.replace(bench, stack=stack), routes, work)
    return lines


def with_guards(bench: Bench, count: int, sessions: int = 1) -> Route:
    """Every second guard is the sessions' owner's, since one owner can have only 512."""
    ours = Ours(bench, bench.origin.port).start()
    entries = [{"name": f"guard{i}", "value": value, **({"owner": "team"} if i % 2 else {})}
               for i, value in enumerate(bodies.tokens(count, seed=2))]
    manifest = ours.root / "manifest.yaml"
    manifest.write_text(json.dumps({"version": 1, "guards": entries}, indent=1))
    manifest.chmod(0o600)
    ours.vaultctl("apply", str(manifest))
    return ours.route(sessions, owner="team")


def guards(bench: Bench) -> Lines:
    work = Workload(origin.UPLOAD_PATH, bodies.image_json(MIB), reply_size=0, connections=2)
    return against_first(bench, {
        "": with_guards(bench, 1),
        "1 MiB of base64 up, with 1,000 guards, against 1": with_guards(bench, GUARDS)}, work)


def guarded(bench: Bench) -> Lines:
    lines: Lines = []
    for count, name in (1, "1 guard"), (GUARDS, "1,000 guards"):
        route = with_guards(bench, count, GUARDED_SESSIONS)
        use_each_session(bench, route)
        lines.append({"": f"anonymous memory with 4,000 sessions and {name}",
                      "vaultproxy": f"{memory(route.pid, 'Anonymous') / MIB:.0f} MiB"})
    return lines


TABLES: Tables = {
    "CPU, as a multiple of HAProxy's": [index, gzipped, image, model, screenshot, request, post],
    "CPU of a request, as a multiple": [password, guards],
    "memory": [guarded],
}
