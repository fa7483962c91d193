"""Made-up bodies and secrets that are shaped like real ones, and the same in every run."""

import base64
import functools
import json
import pathlib
import random
import string
import uuid

# Text that comes with Python, so that it is real and does not change with this project.
LIBRARY = pathlib.Path(json.__file__).parents[1]
SOURCES = ["pydoc_data/topics.py", "asyncio/*.py", "email/*.py", "logging/*.py", "json/*.py"]
ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
SHORT_PASSWORD = "p@ss w0rd!"
# A prefix, an alphabet and a whole length, as well-known services' secrets have them.
SHAPES = [("ghp_", ALPHANUMERIC, 40), ("sk-ant-api03-", URL_SAFE, 108), ("sk-proj-", URL_SAFE, 164),
          ("", ALPHANUMERIC + "+/", 40), ("", "0123456789abcdef", 32), ("glpat-", URL_SAFE, 26),
          ("pypi-AgEIcHlwaS5vcmc", URL_SAFE, 179), ("AIza", URL_SAFE, 39),
          ("github_pat_", ALPHANUMERIC, 93)]


def tokens(count: int, seed: int = 1) -> list[str]:
    """Secrets of each shape in turn."""
    chance = random.Random(f"tokens {seed}")
    return [prefix + "".join(chance.choices(alphabet, k=length - len(prefix)))
            for prefix, alphabet, length in (SHAPES[i % len(SHAPES)] for i in range(count))]


def password() -> str:
    chance = random.Random("password")
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=n)) for n in (7, 5, 7, 6))


@functools.cache
def library_text() -> str:
    return "".join(path.read_text() for each in SOURCES for path in sorted(LIBRARY.glob(each)))


def some_text(chance: random.Random, longest: int) -> str:
    start = chance.randrange(len(library_text()) - longest)
    return library_text()[start:start + chance.randrange(longest // 8, longest)]


def plain_text(size: int) -> bytes:
    """SIZE bytes of prose and source code."""
    whole = library_text().encode()
    return (whole * (size // len(whole) + 1))[:size]


def picture(size: int) -> str:
    """SIZE characters of base64. A compressed image is close to random bytes."""
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(2).randbytes(size)).decode()[:size]


def image_json(size: int) -> bytes:
    return json.dumps({"created": 1713833628, "data": [{"b64_json": picture(size)}]}).encode()


def package_index(size: int) -> bytes:
    """About SIZE bytes of a package's versions, laid out as npm's registry does."""
    chance = random.Random(3)
    words = sorted({word for word in library_text().split() if word.isalpha() and word.islower()})
    needs = {"-".join(chance.sample(words, 2)): "^1.0.0" for _ in range(12)}
    about = " ".join(chance.sample(words, 9))

    def encoded(count: int) -> str:
        return base64.b64encode(chance.randbytes(count)).decode()

    def version(number: str) -> dict[str, object]:
        needs[chance.choice(list(needs))] = f"^{chance.randrange(9)}.{chance.randrange(30)}.0"
        return {"name": "widget", "version": number, "description": about, "license": "MIT",
                "main": "lib/index.js", "engines": {"node": ">=18"}, "dependencies": dict(needs),
                "repository": {"type": "git", "url": "git+https://code.example/acme/widget.git"},
                "gitHead": chance.randbytes(20).hex(),
                "dist": {"shasum": chance.randbytes(20).hex(), "integrity": f"sha512-{encoded(64)}",
                         "tarball": f"https://registry.example/widget/-/widget-{number}.tgz",
                         "fileCount": chance.randrange(400),
                         "unpackedSize": chance.randrange(10 ** 7),
                         "signatures": [{"keyid": f"SHA256:{picture(43)}", "sig": encoded(71)}]}}

    count = size // len(json.dumps(version("1.0.0"), separators=(",", ":")))
    numbers = [f"{i // 200}.{i // 10 % 20}.{i % 10}" for i in range(count)]
    return json.dumps({"name": "widget", "versions": {each: version(each) for each in numbers}},
                      separators=(",", ":")).encode()


def model_request(size: int, screenshot: int = 0) -> bytes:
    """About SIZE bytes for Anthropic's Messages API, and a last result with SCREENSHOT more."""
    chance = random.Random(4)

    def text(longest: int) -> dict[str, object]:
        return {"type": "text", "text": some_text(chance, longest)}

    def tool(number: int) -> dict[str, object]:
        fields = {name: {"type": "string", "description": some_text(chance, 200)}
                  for name in ("path", "pattern", "command")}
        return {"name": f"tool_{number}", "description": some_text(chance, 2000),
                "input_schema": {"type": "object", "properties": fields, "required": ["path"]}}

    def turn(result: dict[str, object]) -> list[object]:
        call = "toolu_01" + "".join(chance.choices(ALPHANUMERIC, k=22))
        thought = {"type": "thinking", "thinking": some_text(chance, 600),
                   "signature": base64.b64encode(chance.randbytes(300)).decode()}
        use = {"type": "tool_use", "id": call, "name": f"tool_{chance.randrange(16)}",
               "input": {"path": f"src/part{chance.randrange(99)}.py", "limit": 200}}
        return [{"role": "assistant", "content": [thought, text(400), use]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": call, "content": [result]}]}]

    messages: list[object] = [{"role": "user", "content": [text(2000)]}]
    request = {"model": "large", "max_tokens": 32000, "stream": True, "system": [text(20000)],
               "tools": [tool(number) for number in range(16)], "messages": messages}
    length = len(json.dumps(request))
    while length < size:
        messages += (added := turn(text(6000)))
        length += len(json.dumps(added, ensure_ascii=False))
    if screenshot:
        messages += turn({"type": "image", "source": {
            "type": "base64", "media_type": "image/png", "data": picture(screenshot)}})
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()


def conversation(size: int) -> bytes:
    """A chat request of exactly SIZE bytes: prose, source code, tool calls, ids and hashes."""
    chance = random.Random(1)
    passage = functools.partial(some_text, chance)

    def turn() -> str:
        call = str(uuid.UUID(int=chance.getrandbits(128)))
        return json.dumps({"role": "assistant", "content": [
            {"type": "text", "text": passage(min(size // 8, 600))},
            {"type": "tool_use", "id": call, "name": "read_file",
             "input": {"commit": chance.randbytes(20).hex(), "line": chance.randrange(2000)}},
            {"type": "tool_result", "tool_use_id": call, "content": passage(min(size // 4, 6000))},
        ]})

    frame = '{"model": "big", "max_tokens": 4096, "messages": [%s{"role": "user", "content": %s}]}'
    turns, room = [], size - len(frame)
    while len(added := turn() + ",") < room:
        turns.append(added)
        room -= len(added)
    # A last question takes the room that is left, since padding would be unusually cheap to read.
    question = passage(room)
    while len(json.dumps(question)) > room + 2:
        question = question[:-1]
    return (frame % ("".join(turns), json.dumps(question))).encode().ljust(size)
