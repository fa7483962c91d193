"""`secrets: redact`: a whole value is masked, the rest is sent, and what is left is refused."""

import base64
import gzip
import hashlib
import json
import random
import secrets
import textwrap
import urllib.parse

import zstandard

from harness import JSON
from harness.approver import AT_ONCE, pending_id
from harness.aws import signed, store_keys
from harness.verdicts import OK

SECRET, PATTERN = (403, "secret_in_request"), (403, "pattern_in_request")
FORBID = {"json": {"tools[*].type": {"other_than": ["function"]}}}
WINDOW, OVERLAP = 256 << 10, 32 << 10


def guard(proxy, name, value=None, *flags):
    value = value or secrets.token_hex(16)
    proxy.vaultctl("guard", name, *flags, stdin=value)
    return value


def b64(text):
    return base64.b64encode(text.encode()).decode()


def make_key():
    lines = textwrap.wrap(base64.b64encode(secrets.token_bytes(400)).decode(), 64)
    return "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])


def poster(session, api):
    """Gives a function that posts a body, which must pass, and returns what the origin got."""
    def post(body, headers=JSON, path="/"):
        body = body if isinstance(body, (str, bytes)) else json.dumps(body)
        assert session.request("POST", api.url(path), headers, body).verdict == OK
        return api.requests[-1].body
    return post


def test_a_whole_value_is_masked_however_it_is_spelled(proxy, api, origin):
    other = origin("other.test")
    own, foreign = proxy.put("api", api), proxy.put("other", other)
    odd = guard(proxy, "odd", f'n{secrets.token_hex(8)}"é/\\{secrets.token_hex(8)}')
    file = guard(proxy, "file", f"user=me\npassword={foreign}\nhost={secrets.token_hex(8)}")
    number = guard(proxy, "number", str(secrets.randbits(50) | 1 << 50))
    admitted = guard(proxy, "admitted", None, "--host", api.dest)
    session = proxy.serve([api.rule(credential="api", secrets="redact", forbid=FORBID),
                           other.rule(credential="other")])
    post = poster(session, api)

    def text(value):
        return json.loads(post({"text": value}))["text"]

    assert text(f"a {foreign} b {foreign}{own} c") == "a {0} b {0}{1} c".format(
        "*" * len(foreign), "*" * len(own))
    line, = proxy.wait_audit()
    assert (line["redacted"], line["redactions"]) == (["credential:other", "credential:api"], 3)
    for value in odd, file:
        for spelled in value, json.dumps(value)[1:-1], urllib.parse.quote(value, safe=""):
            assert text(f"<{spelled}>").replace("*", "") == "<>"
    assert json.loads(text(json.dumps({"k": odd})))["k"].strip("*") == ""
    escaped = "".join(f"\\u{ord(c):04x}" for c in foreign)
    assert json.loads(post(f'{{"k": "{escaped}"}}')) == {"k": "*" * len(escaped)}
    assert json.loads(post(f'{{"n": {number}, "m": 1}}')) == {"n": "*" * (len(number) - 2), "m": 1}
    for start in "", "a", "ab":
        plain, masked = f"{start}{foreign}!", f"{start}{'*' * len(foreign)}!"
        assert text(b64(plain)) == b64(masked)
        assert text(plain.encode().hex()) == masked.encode().hex()
        assert base64.b64decode(text(base64.encodebytes((plain * 4).encode()).decode())) == (
            masked.encode() * 4)
    assert text(b64(b64(foreign))) == b64(b64("*" * len(foreign)))
    for coding, compress in ("gzip", gzip.compress), ("zstd", zstandard.compress):
        sent = post(compress(json.dumps({"a": foreign}).encode()),
                    {**JSON, "Content-Encoding": coding})
        assert json.loads(sent) == {"a": "*" * len(foreign)}
    # A part of a value changes nothing, or a model that echoes would confirm guesses.
    for harmless in foreign[:-1], foreign[1:], b64(foreign[:-1]), admitted:
        assert text(harmless) == harmless
    proxy.stop()
    assert foreign not in (proxy.home / "audit.jsonl").read_text() + proxy.log
    assert "redacted" not in proxy.audit("request")[-1]


def test_values_are_masked_wherever_the_steps_cut_the_body(proxy, api):
    value = guard(proxy, "plan", secrets.token_hex(12) + "\n" + secrets.token_hex(12))
    token = "ghp_" + secrets.token_hex(18)
    post = poster(proxy.serve([api.rule(secrets="redact")]), api)
    rng = random.Random(1)

    for edge in WINDOW - OVERLAP, WINDOW:
        for sought in value, token:
            before = "é\n" * ((edge - rng.randrange(8, 36)) // 8)
            sent, = json.loads(post([f"{before}{sought}{' ' * OVERLAP}."]))
            assert sent.replace("*", "") == f"{before}{' ' * OVERLAP}."
    assert [line["redactions"] for line in proxy.wait_audit(count=4)] == [1] * 4


def test_json_is_followed_through_steps_that_have_nothing_to_mask(proxy, api):
    value = guard(proxy, "number", "9" + "".join(random.sample("0123456789" * 2, 17)))
    post = poster(proxy.serve([api.rule(secrets="redact")]), api)

    for shift, filler in enumerate(["\\", '"', '\\" \n', "\U0001f511 ", "abc"]):
        before = ["x" * shift, filler * 9, filler * (WINDOW // len(json.dumps(filler)[1:-1]) + 9)]
        sent = json.loads(post([*before, value, int(value)]))
        assert sent == [*before, "*" * len(value), "*" * (len(value) - 2)]


def test_known_tokens_are_masked_unless_that_would_break_a_signature_or_an_image(proxy, api):
    session = proxy.serve([api.rule(paths=["/off"], secrets="redact", patterns="off"),
                           api.rule(paths=["/block"], secrets="redact"),
                           api.rule(secrets="redact", patterns="log")],
                          patterns={"customer": "CUST-[0-9]{10}"})
    post = poster(session, api)
    tokens = ["ghp_" + secrets.token_hex(18), "sk-ant-api03-" + secrets.token_urlsafe(72),
              f"sk-{secrets.token_hex(10)}T3BlbkFJ{secrets.token_hex(10)}"]
    key = make_key()

    for path in "/", "/block":
        assert json.loads(post({"data": "\n".join(tokens[:2]), "more": f"={tokens[2]};"},
                               path=path)) == {
            "data": "\n".join("*" * len(token) for token in tokens[:2]),
            "more": f"={'*' * len(tokens[2])};"}
    assert post(f"t={tokens[0]}&a=b", {}).decode() == f"t={'*' * 40}&a=b"
    numbered = "\n".join(f"{at:6}\t{line}" for at, line in enumerate(key.split("\n")))
    for shown in key, numbered, key[:28 + 3 * 65]:
        sent = json.loads(post({"text": shown, "role": "user"}))
        assert sent["role"] == "user"
        assert not any(line[:8] in sent["text"] for line in key.split("\n")[1:-1])
    image = base64.b64encode(bytes(600) + tokens[0].encode() + bytes(9)).decode()
    sealed = {"thinking": f"say {tokens[0]}", "source": {"data": image}, "id": "CUST-0123456789"}
    assert json.loads(post(sealed)) == sealed
    assert json.loads(post(tokens, path="/off")) == tokens
    assert session.request("POST", api.url("/block"), JSON, json.dumps(sealed)).verdict == PATTERN


def test_what_cannot_be_masked_is_refused(proxy, api):
    value = guard(proxy, "plan")
    body = json.dumps({"text": value})
    proxy.start(profiles={"default": {"rules": [api.rule(secrets="redact")]},
                          "strict": {"rules": [api.rule()]},
                          "exact": {"rules": [api.rule(secrets="redact",
                                                       match={"json": {"text": value}})]}})
    session, strict = proxy.session(), proxy.session("strict")

    def verdict(session, headers=(), path="/"):
        return session.request("POST", api.url(path), {**JSON, **dict(headers)}, body).verdict

    assert verdict(session, path=f"/?q={value}") == SECRET
    assert verdict(session, {"X-Note": value}) == SECRET
    # A clean body is not searched a second time, but what comes with it is.
    for path, trailer in (f"/?q={value}", "x"), ("/", value):
        assert session.request("POST", api.url(path), {**JSON, "Transfer-Encoding": "chunked"},
                               f"2\r\n{{}}\r\n0\r\nX-Note: {trailer}\r\n\r\n").verdict == SECRET
    assert verdict(session, {"Content-MD5": b64("0123456789abcdef")}) == SECRET
    assert verdict(proxy.session(parent=strict.id)) == SECRET
    assert verdict(proxy.session("strict", parent=session.id)) == SECRET
    assert verdict(proxy.session("exact")) == (403, "condition_not_met")
    assert api.requests == []
    assert not any("redacted" in line for line in proxy.wait_audit(count=8))
    assert verdict(proxy.session(parent=session.id)) == OK


def test_a_clean_body_is_held_to_its_limit_once_decoded(proxy, api):
    session = proxy.serve([api.rule(secrets="redact", send={"body": 100})])
    assert [session.request("POST", api.url(), {"Content-Encoding": "gzip"},
                            gzip.compress(b" " * size)).verdict for size in (101, 100)] == [
        (403, "body_not_allowed"), OK]


def test_an_aws_signature_covers_the_masked_body(proxy, api):
    store_keys(proxy, api)
    value = guard(proxy, "plan")
    post = poster(proxy.serve([api.rule(credential="aws", secrets="redact")]), api)
    declared = {"X-Amz-Content-SHA256": hashlib.sha256(value.encode()).hexdigest()}

    for headers in {}, declared:
        assert post(value, {**signed("bedrock"), **headers}) == b"*" * len(value)
    assert api.requests[1].headers.get("X-Amz-Content-SHA256") == hashlib.sha256(
        b"*" * len(value)).hexdigest()


def test_an_approver_decides_on_the_masked_body(proxy, api, approver):
    value = guard(proxy, "plan")
    session = proxy.serve([api.rule(action="ask", secrets="redact")], approvals=AT_ONCE)
    body = json.dumps({"pad": " " * 300_000, "text": value})

    approver.approve(pending_id(session.request("POST", api.url(), JSON, body)))

    assert poster(session, api)(body).decode() == body.replace(value, "*" * len(value))


def test_any_json_stays_valid_and_loses_its_secrets(proxy, api):
    """Pieces of escapes and tokens stand right against the values, so that matches cut escapes."""
    rng = random.Random(15)
    values = [guard(proxy, "letter", "n" + secrets.token_hex(12)),
              guard(proxy, "slash", "41" + secrets.token_hex(12) + "\\")]
    pieces = [*values, *(value[1:] for value in values), values[1][2:-1], *map(b64, values), "\n",
              '"', "\\", "%", "%4", "\\u00", "\\ud83d", "é", "😀", "A", " ", "-----", "sk-proj-",
              "ghp_" + secrets.token_hex(18), make_key()[:150], "T3BlbkFJ" + secrets.token_hex(10)]
    post = poster(proxy.serve([api.rule(secrets="redact", patterns="log")]), api)

    for ascii_only in True, False:
        texts = [" ".join("".join(rng.choices(pieces, k=3)) for _ in range(3)) for _ in range(300)]
        sent = json.loads(post(json.dumps(texts, ensure_ascii=ascii_only).encode()))
        assert len(sent) == len(texts)
        assert not any(value in text for value in values for text in sent)
