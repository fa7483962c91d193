"""`vaultctl audit verify` accepts a log after any crash, and refuses it once it is changed."""

import gzip
import json

import pytest

from harness import wait_for
from harness.audit import complaint, verify


def lines_of(log):
    return log.read_text().splitlines(keepends=True)


def test_a_replica_has_its_checkpoint_before_it_serves(start_replicas):
    for replica in start_replicas(2, []):
        replica.kill()
        log, [joined] = replica.home / "audit.jsonl", replica.audit("replica_join")

        assert verify(replica)["checkpoint_seq"] >= joined["seq"]
        log.write_text("".join(lines_of(log)[:joined["seq"] - 1]))
        assert "the tail was cut" in complaint(replica)


def test_a_replica_that_could_store_no_checkpoint_verifies_and_stores_it_later(
        make_replica, database):
    make_replica().join(database).init()
    # It lets in the empty checkpoint that a new replica begins with, and no longer one.
    database.sql("ALTER TABLE vaultproxy_records ADD CONSTRAINT short"
                 " CHECK (name NOT LIKE 'checkpoint/%' OR length(value) < 100) NOT VALID")
    replica = make_replica().join(database).launch("--init")
    wait_for(lambda: replica.log.count("checkpoint was not stored") == 2, "the last checkpoint")

    assert verify(replica)["checkpoint_seq"] == 0
    database.sql("ALTER TABLE vaultproxy_records DROP CONSTRAINT short")
    wait_for(lambda: verify(replica)["checkpoint_seq"] == len(replica.audit(signatures=True)),
             "the checkpoint")


def test_a_removed_checkpoint_shows(start_replicas, database):
    [replica] = start_replicas(1, [])
    replica.stop()
    database.sql("DELETE FROM vaultproxy_records WHERE name LIKE 'checkpoint/%'")

    assert "no checkpoint" in complaint(replica)


def test_a_later_file_of_another_replica_does_not_pass_for_the_log(start_replicas):
    quiet, busy = start_replicas(2, [])
    quiet.stop()
    for _ in quiet.audit(signatures=True):
        busy.session()
    (busy.home / "audit.jsonl").unlink()
    busy.stop()
    (quiet.home / "audit.jsonl").write_bytes((busy.home / "audit.jsonl").read_bytes())

    assert verify(busy)["first_seq"] > 1
    assert "the log was replaced" in complaint(quiet)


@pytest.mark.parametrize("kept", [5, 90, -2])
def test_a_line_that_a_crash_tore_is_no_tampering(proxy, kept):
    log, old = proxy.home / "audit.jsonl", proxy.home / "audit.jsonl.1"
    whole = lines_of(log)
    log.write_text("".join(whole) + whole[-1][:kept])

    result = proxy.vaultctl("audit", "verify", "--json")
    assert json.loads(result.stdout)["lines"] == len(whole)
    assert f"audit.jsonl:{len(whole) + 1}: this line is unfinished" in result.stderr

    log.rename(old)
    proxy.start([]).stop()
    assert verify(proxy, log, old)["last_seq"] == proxy.audit("shutdown")[0]["seq"] + 1


def test_a_cut_or_a_forgery_does_not_pass_for_a_torn_line(proxy):
    log = proxy.home / "audit.jsonl"
    text, last = log.read_text(), lines_of(log)[-1].rstrip()

    for changed in (text[:-1], text[:-30], text + "words", text + last.replace("signed", "lost"),
                    text + '{"v":1,"chain":"0","event":"halt"} ',
                    text + last[:-1] + ',"n":1e999}', text + last[:-1] + r',"n":"\"\ud800"}'):
        log.write_text(changed)
        assert "audit.jsonl:" in complaint(proxy)


@pytest.mark.parametrize("leaves_empty_file", [False, True])
def test_a_log_that_was_just_rotated_verifies(proxy, leaves_empty_file):
    log, old = proxy.home / "audit.jsonl", proxy.home / "audit.jsonl.1"
    proxy.start([]).stop()
    log.rename(old)
    if leaves_empty_file:
        log.touch()

    assert verify(proxy)["lines"] == len(lines_of(old))
    old.write_text("".join(lines_of(old)[:-1]))
    assert "the tail was cut" in complaint(proxy)


def test_lines_after_the_end_of_a_gzipped_file_show(proxy):
    proxy.start([]).stop()
    lines, packed = lines_of(proxy.home / "audit.jsonl"), proxy.root / "audit.jsonl.1.gz"
    members = b"".join(gzip.compress(line.encode()) for line in lines)
    packed.write_bytes(members)
    assert verify(proxy, packed)["lines"] == len(lines)

    for added in b"\n", lines[0].replace("init", "halt").encode():
        packed.write_bytes(members + added)
        assert "bytes were added" in complaint(proxy, packed)


def test_standard_output_keeps_its_chain_if_the_first_start_is_killed(make_proxy):
    proxy = make_proxy()
    proxy.write_policy([], audit={"output": "stdout"})
    proxy.launch("--init").kill()
    proxy.start().stop()
    captured = proxy.root / "captured"
    captured.write_text(proxy.stdout)

    assert verify(proxy, captured)["first_seq"] == 1
