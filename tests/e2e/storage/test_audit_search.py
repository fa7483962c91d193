"""Finding lines in the audit log, and what the lines say of who asked and why it was refused."""

import gzip
import json
import random
import secrets

from harness import wait_for
from harness.approver import AT_ONCE, pending_id
from harness.orchestrator import Orchestrator, control_settings, make_token, refusal

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def line(seq, ts, chain="a", **members):
    return json.dumps({"v": 1, "chain": chain * 16, "seq": seq, "ts": ts, "event": "request",
                       **members, "key": 1, "prev": "0" * 32, "mac": f"{seq:032x}"},
                      separators=(",", ":")) + "\n"


def second(number):
    return f"2020-01-02T{number // 3600:02}:{number // 60 % 60:02}:{number % 60:02}.000Z"


def found(runner, *arguments, **options):
    done = runner.vaultctl("audit", "search", "--json", *arguments, **options)
    return [json.loads(text) for text in done.stdout.splitlines()]


def pages(call, query):
    items, after = [], ""
    for _ in range(100):
        page = call("GET", f"/v1/audit?{query}{after}").json()
        items += page["items"]
        if page["next"] is None:
            return items
        after = "&after=" + page["next"]
    raise AssertionError("the pages do not end")


def test_gathered_files_are_one_log(proxy):
    first = [line(n, second(2 * n), host="a.example.com", name="b.test") for n in range(1, 200)]
    other = [line(n, second(2 * n + 1), "b", host="b.test", tags={"job": 'x "y"'})
             for n in range(1, 200)]
    files = {f"part{n}": "".join(first[2 * n:2 * n + 5]).encode() for n in range(100)}
    files["packed"] = gzip.compress("".join(other[:150]).encode())
    files["collected"] = ("\ufeff" + "".join(
        "2020-01-02T00:00:00Z stdout F " + text.replace("\n", "\r\n") for text in other[100:])
        + '{"ts":"2020-01-02T00:00:00.000Z","event":"diagnostic"}\nvaultproxy: hello\n\n'
        + other[0][:90] + other[1] + "\0\0\0\n" + other[2][:90]).encode()
    for name, content in files.items():
        (proxy.root / name).write_bytes(content)
    paths = [proxy.root / name for name in files]
    random.Random(1).shuffle(paths)

    done = proxy.vaultctl("audit", "search", "--json", *paths)
    assert done.stdout == "".join(a + b for a, b in zip(first, other))
    assert "345 repeated, 2 diagnostic, 3 damaged" in done.stderr
    assert len(found(proxy, "--host", "B.test", "--tag", 'job=x "y"', *paths)) == 199
    assert found(proxy, "--host", "example.com", *paths) == []
    tokyo = {**proxy.env, "TZ": "JST-9"}
    within = found(proxy, "--host", "*.example.com", "--since", "2020-01-02 09:00:10",
                   "--until", "2020-01-01T19:00:16-05:00", *paths, env=tokyo)
    assert [item["seq"] for item in within] == [5, 6, 7]
    assert len(found(proxy, "--since", "2020-01-02", "--until", "2020-01-02", "-",
                     stdin="".join(first), env=tokyo)) == 199

    (proxy.root / "cut").write_bytes(files["packed"][:-200])
    done = proxy.vaultctl("audit", "search", proxy.root / "cut", status=1)
    assert "cut short" in done.stderr and "b.test" in done.stdout
    assert "No such file" in proxy.vaultctl("audit", "search", "absent", status=1).stderr
    for option, value in ("--since", "2020-02-30"), ("--decision", "no"), ("--host", "a.test:1"):
        assert f"{option} takes" in proxy.vaultctl("audit", "search", option, value,
                                                   status=2).stderr


def test_text_hides_signatures_unless_they_are_asked_for(proxy):
    proxy.init()
    (proxy.home / "audit.jsonl").write_text("".join(
        line(n, second(n), event=["log_signed", "reload"][n % 2]) for n in range(1, 9)))
    for arguments, events in [
        (["search"], ["reload"] * 4),
        (["search", "--event", "log_signed"], ["log_signed"] * 4),
        (["tail", "-n", "3", "--since", "2019-12-31"], ["reload"] * 3),
        (["tail", "-n", "3", "--event", "log_signed"], ["log_signed"] * 3),
    ]:
        assert proxy.vaultctl("audit", *arguments).stdout.split()[1::2] == events, arguments


def test_lines_name_the_job_and_a_tenant_finds_only_its_own(proxy, authority, api):
    secret = proxy.put("key", api, secrets.token_hex(16), shared=True)
    old = [line(n, second(n), owner=["acme/old", "acme2/old"][n % 2], name="\0" + "x" * 500)
           for n in range(1, 2001)]
    (proxy.home / "audit.jsonl.2.gz").write_bytes(gzip.compress("".join(old[:600]).encode()))
    (proxy.home / "audit.jsonl.1").write_text("".join(old[600:]))
    (proxy.home / "audit.jsonl.1.gz").write_bytes(gzip.compress("".join(old[600:]).encode()))
    proxy.start([api.rule(paths=["/ok"], credential="key")], control=control_settings(authority),
                limits={"denial_rate": "2/s"})
    tags = {"job": 'a "b" <c>\\', "host": "x"}
    parent = proxy.session(owner="acme/ann", tag=[f"{key}={value}" for key, value in tags.items()])
    child = proxy.session(parent=parent.id, tag="step=2")
    stranger = proxy.session(owner="acme2/bob")
    for bad in {"a b": "c"}, {"a": "\x1b[2J"}, {"a": 1}, {"a": "x" * 257}, {"key": "x"}, {
            f"k{n}": "v" for n in range(15)}:
        assert proxy.control("POST", "/v1/sessions",
                             {"parent": parent.id, "tags": bad}).status == 400, bad

    parents = [f"00-{TRACE}-00f067aa0ba902b7-01", f"00-{TRACE.upper()}-00f067aa0ba902b7-01",
               f"00-{TRACE}-00f067aa0ba902b7-01-x", f"00-{'0' * 32}-00f067aa0ba902b7-01"]
    for value in parents:
        assert child.get(api.url("/ok"), headers={"traceparent": value}).status == 200
    child.get(api.url("/ok"), headers={"traceparent": f"00-{secret}-00f067aa0ba902b7-01"})
    lines = proxy.wait_audit(count=5, session=child.id)
    assert [item.get("trace_id") for item in lines] == [TRACE, None, None, None, None]
    assert {item["client"] for item in lines} == {"127.0.0.1"} and "message" not in lines[0]
    told = parent.request("POST", api.url("/no?private=1"), body="private").json()["message"]
    assert proxy.wait_audit(session=parent.id)[0]["message"] == told
    stranger.get(api.url("/ok"))
    for _ in range(12):
        parent.get(api.url("/no"))
    proxy.control("DELETE", f"/v1/sessions/{parent.id}")
    proxy.wait_audit("denials", session=parent.id, owner="acme/ann")
    assert all(item["tags"] == tags for item in proxy.audit(session=parent.id))
    assert all(item["tags"] == {**tags, "step": "2"} for item in proxy.audit(session=child.id))
    assert secret not in json.dumps(proxy.audit()) and "private" not in json.dumps(proxy.audit())

    assert found(proxy, "--tag", "step=2", "--since", "2 hours ago") == proxy.audit(
        session=child.id)
    tail = proxy.vaultctl("audit", "tail", "--json", "-n", "2", "--decision", "allow",
                          "--tag", "step").stdout
    assert list(map(json.loads, tail.splitlines())) == proxy.audit(
        session=child.id, decision="allow")[-2:]

    for order, step in ("oldest", 1), ("newest", -1):
        items = pages(proxy.control, f"until=2021-01-01&limit=333&order={order}")
        assert [item["seq"] for item in items] == list(range(1, 2001))[::step]
    assert pages(proxy.control, f"q={api.url('/ok')}+{TRACE}") == lines[:1]
    assert pages(proxy.control, f"q=get+{api.url('/ok').upper()}+{TRACE.upper()}") == lines[:1]

    token = proxy.control("POST", "/v1/tokens/acme", {"scopes": ["audit"], "tenant": "acme"})
    acme = Orchestrator(proxy, authority, token.json()["token"])
    items = found(acme)
    assert {item.get("owner") for item in items} == {"acme/old", "acme/ann", None}
    assert [item["event"] for item in items if "owner" not in item] == ["token_create"]
    assert sum(item.get("owner") == "acme/old" for item in items) == 1000
    assert not any({"seq", "prev", "mac"} & set(item) for item in items)
    for query in f"session={stranger.id}", "q=acme2", "q=:1000,":
        assert pages(acme.call, query) == []
    assert refusal(acme.call("GET", "/v1/audit?owner=acme2/bob")) == (403, "wrong_tenant")
    page = proxy.control("GET", "/v1/audit?limit=1").json()
    assert page["replicas"] == {"covered": ["local"], "missing": []}
    for query in f"after={page['next']}", "after=0", "limit=0", "sesion=x", "since=soon":
        assert refusal(acme.call("GET", f"/v1/audit?{query}")) == (400, "bad_request")
    other = Orchestrator(proxy, authority, make_token(proxy, "other", "sessions"))
    assert refusal(other.call("GET", "/v1/audit")) == (403, "wrong_scope")

    # A cursor outlasts the rotation and the compression of its file.
    page = proxy.control("GET", "/v1/audit?order=oldest&limit=700").json()
    (proxy.home / "audit.jsonl.1").unlink()
    (proxy.home / "audit.jsonl.1.gz").rename(proxy.home / "audit.jsonl.3.gz")
    page = proxy.control("GET", f"/v1/audit?order=oldest&limit=1&after={page['next']}").json()
    assert page["items"][0]["seq"] == 701
    proxy.vaultctl("audit", "verify")


def test_a_tenant_learns_nothing_of_other_callers(proxy, authority, api):
    proxy.start([api.rule(action="ask")], control=control_settings(authority), approvals=AT_ONCE)

    def caller(name, **grant):
        token = proxy.control("POST", f"/v1/tokens/{name}",
                              {"scopes": ["audit", "sessions", "approvals"], **grant}).json()
        return Orchestrator(proxy, authority, token["token"])

    operator, acme = caller("night-shift"), caller("own", tenant="acme")
    session = proxy.session(owner="acme/ann")
    for who in operator, acme, None:
        approval = pending_id(session.get(api.url(f"/{secrets.token_hex(4)}")))
        call = who.call if who else proxy.control
        target, by = f"/v1/approvals/{approval}", "ann" if who is acme else "night-shift"
        assert call("POST", f"{target}/deny", {"by": by}).status == 200
        assert operator.call("GET", target).json()["decided_by"].startswith(f"{by} (as ")
        shown = "ann (as token:own)" if who is acme else "the operator"
        assert acme.call("GET", target).json()["decided_by"] == shown
        assert f"decided by {shown}," in acme.call("POST", f"{target}/approve", {}).text
    assert "night-shift" not in acme.call("GET", "/v1/approvals?all=true").text
    assert operator.call("POST", "/v1/halt", {"tenant": "acme", "by": "night-shift"}).status == 200
    operator.call("DELETE", f"/v1/sessions/{session.id}")
    assert acme.call("GET", "/v1/audit?owner=other/bob").status == 403

    callers = [{name: item[name] for name in ("actor", "actor_address", "user", "uid")
                if name in item} for item in found(acme, "--event", "approval_deny")]
    assert callers[0] == callers[2] == {} and callers[1]["user"] == "token:own"
    [refused] = found(acme, "--event", "control_denied")
    assert refused["actor"] == "own" and "omitted" not in refused
    assert "night-shift" not in json.dumps(found(acme))
    for guess in "night-shift", "omitted":
        assert pages(operator.call, f"q={guess}") != [] == pages(acme.call, f"q={guess}")


def test_a_container_s_whole_log_is_json(proxy, api):
    declared = {"profile": "default", "tags": {"job": "sidecar"}}
    proxy.write_policy([api.rule(action="ask")], audit={"output": "stdout"},
                       listen=["127.0.0.1:0", {"address": "127.0.0.1:0", "session": declared}],
                       approvals={"command": ["sh", "-c", "echo 'a \"hook\" says' >&2"],
                                  **AT_ONCE})
    proxy.env["VAULTPROXY_POD_NAME"] = "agent-7"
    proxy.launch()
    proxy.session().get(api.url("/"))
    wait_for(lambda: "hook" in proxy.log, "the hook's words")
    page = proxy.control("GET", "/v1/audit").json()
    assert page["replicas"] == {"covered": [], "missing": ["local"]}
    assert "standard output" in page["warnings"][0]
    second_proxy = proxy.vaultproxy("serve", status=1)
    assert json.loads(second_proxy.stderr)["level"] == "error"
    proxy.stop()

    said = [json.loads(text) for text in proxy.log.splitlines()]
    assert {tuple(item) for item in said} == {("ts", "level", "event", "process", "message")}
    assert ("child", 'a "hook" says') in [(item["process"], item["message"]) for item in said]
    made, = found(proxy, "--tag", "job=sidecar", "-", stdin=proxy.log + proxy.stdout)
    assert (made["event"], made["tags"]["pod"]) == ("session_create", "agent-7")
