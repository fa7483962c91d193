"""The audit log: it has every decision, and shows tampering."""

import contextlib
import gzip
import json
import os
import re
import select
import shutil
import subprocess

import pytest

from harness import PATIENCE, respond, wait_for
from harness.audit import complaint, verify
from harness.store import file_size_limit


@pytest.fixture
def session(proxy, api):
    return proxy.serve([api.rule(paths=["/ok/**"])])


@pytest.fixture
def log(proxy):
    return proxy.home / "audit.jsonl"


def visit(session, api, name):
    assert session.get(api.url(f"/ok/{name}")).status == 200
    return session.proxy.wait_audit(path=f"/ok/{name}")[0]


def rename(log, old):
    log.rename(old)


def copy_and_truncate(log, old):
    shutil.copy(log, old)
    os.truncate(log, 0)


def test_a_request_line_has_every_field_and_no_value(proxy, api, log):
    secret = proxy.put("api", api, owner="ann")
    api.handler = respond("reply-body", 201)
    proxy.start([api.rule(name="main", credential="api")])
    session = proxy.session(owner="ann")
    session.request("POST", api.url(f"/a/{secret}?q=query-value"), {"X-A": "header-value"},
                    b"request-body")
    line, = proxy.wait_audit()
    expected = {
        "v": 1, "session": session.id, "owner": "ann", "profile": "default", "method": "POST",
        "scheme": "https", "host": "api.test", "port": api.port, "path": "/a/" + "*" * len(secret),
        "decision": "allow", "reason": None, "rule": "main", "credential": "api", "labels": [],
        "approval": None, "status": 201, "outcome": "complete",
    }
    assert {name: line[name] for name in expected} == expected
    assert line["bytes_up"] >= 12 and line["bytes_down"] >= 10 and line["duration_ms"] >= 0
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line["ts"])
    for value in secret, session.token, "query-value", "header-value", "request-body", "reply-body":
        assert value not in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_a_denial_has_the_id_and_reason_that_the_sandbox_saw(proxy, session, api):
    answer = session.get(api.url("/no")).json()
    line, = proxy.wait_audit(request_id=answer["request_id"])
    assert (line["decision"], line["reason"], line["status"], line["outcome"]) == (
        "deny", answer["error"], 403, "not_sent")


def test_a_change_is_on_the_record_before_the_origin_sees_it(proxy, session, api):
    api.handler = lambda exchange: exchange.respond(json.dumps(proxy.audit("start", path="/ok/x")))
    start, = session.request("DELETE", api.url("/ok/x")).json()
    assert (start["method"], start["session"]) == ("DELETE", session.id)
    assert proxy.wait_audit(request_id=start["request_id"])[0]["seq"] > start["seq"]


def test_verify_names_the_first_wrong_line(proxy, session, api, log):
    at = visit(session, api, "a")["seq"] - 1
    visit(session, api, "b")
    proxy.stop()
    lines = log.read_text().splitlines(keepends=True)
    assert verify(proxy)["lines"] == len(lines)
    before, line, after = lines[:at], lines[at], lines[at + 1:]
    for changed, number, word in [
        ([*before, line.replace("/ok/a", "/ok/z"), *after], at + 1, "edited"),
        ([*before, "{}\n", line, *after], at + 1, "inserted"),
        ([*before, *after], at + 1, "removed"),
        ([*before, after[0], line, *after[1:]], at + 1, "reordered"),
        (lines[1:], 1, "removed"),
        (before, at + 1, "cut"),
        ([], 1, "cut"),
    ]:
        log.write_text("".join(changed))
        assert re.search(rf"audit\.jsonl:{number}: .*{word}", complaint(proxy))


def test_a_running_proxy_keeps_its_checkpoint_fresh(proxy, session, api, log):
    seq = visit(session, api, "a")["seq"]
    wait_for(lambda: verify(proxy)["checkpoint_seq"] >= seq, "a checkpoint")
    proxy.kill()
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:seq - 1]))
    assert "cut" in complaint(proxy)
    proxy.start()
    visit(session, api, "b")
    assert f"audit.jsonl:{seq}: lines were removed" in complaint(proxy)


def test_another_vault_cannot_vouch_for_a_log(proxy, make_proxy, log):
    assert "another vault" in complaint(make_proxy().init(), log)


def test_one_chain_spans_restarts_and_a_torn_line(proxy, session, api, log):
    visit(session, api, "a")
    proxy.restart()
    visit(session, api, "b")
    proxy.kill()
    with log.open("a") as file:
        file.write('{"v":1,"cha')
    proxy.start()
    visit(session, api, "c")
    proxy.stop()
    lines = proxy.audit(signatures=True)
    assert [line["seq"] for line in lines] == list(range(1, len(lines) + 1))
    assert proxy.audit("log_repaired")[0]["fragment"] == '{"v":1,"cha'
    assert verify(proxy)["lines"] == len(lines)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_the_chain_spans_rotation(proxy, session, api, log, rotate):
    files = [log.with_name(f"audit.jsonl.{number}") for number in (2, 1)]
    for old in files:
        visit(session, api, old.name)
        rotate(log, old)
    visit(session, api, "last")
    proxy.stop()
    last = proxy.audit(signatures=True)[-1]["seq"]
    files[0].write_bytes(gzip.compress(files[0].read_bytes()))
    assert verify(proxy, log, *files)["lines"] == last
    assert verify(proxy)["first_seq"] > 1
    assert verify(proxy, "--partial", *files)["first_seq"] == 1
    assert "removed" in complaint(proxy, files[0], log)


def test_standard_output_carries_the_same_chain(proxy, api, log):
    session = proxy.serve([api.rule()], audit={"output": "stdout"})
    session.get(api.url("/first"))
    proxy.stop()
    proxy.put("offline", api)
    proxy.start()
    session.get(api.url("/second"))
    proxy.stop()
    paths = [json.loads(line).get("path") for line in proxy.stdout.splitlines()]
    assert [path for path in paths if path] == ["/first", "/second"]
    assert proxy.audit("request") == []
    captured = proxy.root / "captured"
    captured.write_text(proxy.stdout)
    assert verify(proxy, log, captured)["first_seq"] == 1


def test_a_log_that_cannot_be_opened_stops_all_requests(proxy, session, api, log):
    old = log.with_name("old")
    os.link(log, old)
    blocker = log.with_name("blocker")
    blocker.symlink_to(proxy.root)
    blocker.replace(log)
    assert session.request("POST", api.url("/ok/a"), body=b"x").verdict == (
        503, "audit_unavailable")
    wait_for(lambda: session.get(api.url("/no")).status == 503, "the gate to close")
    assert session.get(api.url("/ok/b")).verdict == (503, "audit_unavailable")
    assert api.requests == []

    log.unlink()
    wait_for(lambda: session.get(api.url("/ok/c")).status == 200, "service to resume")
    proxy.wait_audit(path="/ok/a", reason="audit_unavailable", outcome="not_sent")
    assert verify(proxy, old, log)["first_seq"] == 1


def test_a_full_disk_stops_requests_and_loses_no_line(proxy, session, api, log):
    visit(session, api, "a")
    with file_size_limit(proxy, log.stat().st_size + 50):
        assert session.request("PUT", api.url("/ok/b"), body=b"x").verdict == (
            503, "audit_unavailable")
        assert api.targets == ["/ok/a"]
        proxy.wait_log("cannot write the audit log")
    wait_for(lambda: session.get(api.url("/ok/c")).status == 200, "service to resume")
    proxy.wait_audit(path="/ok/b", reason="audit_unavailable")
    assert verify(proxy)["first_seq"] == 1


def test_denials_past_the_rate_are_counted_for_each_session(proxy, api):
    loud = proxy.serve([api.rule(paths=["/ok/**"])], limits={"denial_rate": "2/s"})
    quiet = proxy.session()
    with loud.tunnel(api) as client:
        for _ in range(60):
            assert client.get("/no").status == 403
    for _ in range(30):
        with proxy.client() as client:
            assert client.connect(api.authority).status == 407
    quiet.get(api.url("/no"))
    visit(loud, api, "still-listed")
    proxy.stop()
    for name, total in (loud.id, 60), (None, 30):
        listed = len(proxy.audit("request", session=name, decision="deny"))
        counted = sum(line["count"] for line in proxy.audit("denials", session=name))
        assert listed > 0 and counted > 0 and listed + counted == total
    assert list(proxy.audit("denials", session=loud.id)[0]["reasons"]) == ["path_not_allowed"]
    assert len(proxy.audit("request", session=quiet.id)) == 1


def test_tail_shows_the_last_lines(proxy, session, api, log):
    visit(session, api, "a")
    session.get(api.url("/no"))
    proxy.wait_audit(path="/no")
    allowed, denied = proxy.vaultctl("audit", "tail", "-n", "2").stdout.splitlines()
    assert f" allow 200 GET  {api.url('/ok/a')} session={session.id} " in allowed
    assert f" deny  403 GET  {api.url('/no')} reason=path_not_allowed " in denied
    proxy.stop()
    assert proxy.vaultctl("audit", "tail", "-n", "1").stdout.split()[1:] == ["shutdown"]
    assert proxy.vaultctl("audit", "tail", "--json", "-n", "99").stdout == log.read_text()


def test_tail_keeps_text_from_acting_on_the_terminal(proxy, session, api, log):
    for path in "/\x1b[2J", "/\x9b2J", "/\xe2\x80\xae":
        session.get(api.url(path))
    proxy.wait_audit(count=3)
    proxy.stop()
    with log.open("ab") as file:
        file.write(b'\x1b]0;title\x07\n{"event":"\\u001b[2J","\\r":["\xc2\x9b"]}\n')
    for flags in [], ["--json"]:
        shown = proxy.vaultctl("audit", "tail", *flags).stdout
        assert "title" in shown and re.fullmatch(r"[ -~\n]*", shown)


@pytest.mark.parametrize("rotate, filters", [
    (rename, []), (copy_and_truncate, []), (rename, ["--decision", "allow", "--since", "1h"])])
def test_tail_follows_rotation_and_ends_with_its_reader(proxy, session, api, log, rotate, filters):
    command = [proxy.build / "vaultctl", "audit", "tail", "--follow", *filters]
    with contextlib.ExitStack() as stack:
        tail = stack.enter_context(
            subprocess.Popen(command, env=proxy.env, stdout=subprocess.PIPE, bufsize=0))
        stack.callback(tail.kill)
        shown = b""
        for name in "one", "two", "three":
            visit(session, api, name)
            while name.encode() not in shown:
                assert select.select([tail.stdout], [], [], PATIENCE)[0], shown
                shown += tail.stdout.read(65536) or pytest.fail("tail ended")
            rotate(log, log.with_name(name))
        assert re.findall(rb"/ok/(\w+)", shown) == [b"one", b"two", b"three"]
        assert (b"log_opened" in shown) == (not filters)
        tail.stdout.close()
        tail.wait(PATIENCE)
