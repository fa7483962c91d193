"""vaultctl rekey, backup and restore, also killed at each step that changes a file."""

import base64
import contextlib
import hashlib
import itertools
import json
import resource
import shutil
import signal
import sqlite3

import pytest

from harness import make_secret, run

HOST = "api.test"


def names(proxy, *options, **more):
    listed = json.loads(proxy.vaultctl("list", "--json", *options, **more).stdout)
    assert all(row["state"] == "ok" for row in listed)
    return [row["name"] for row in listed]


def sent(session, api):
    assert session.get(api.url("/")).status == 200
    return api.requests[-1].headers.get("Authorization").removeprefix("Bearer ")


def rows(proxy):
    with contextlib.closing(sqlite3.connect(proxy.home / "vault.db")) as db:
        return {(kind, name): value for kind, name, value in db.execute("SELECT * FROM records")}


def backup(proxy, **options):
    path = proxy.root / "saved"
    proxy.vaultctl("backup", path, **options)
    return path


@pytest.mark.parametrize("running", [True, False])
def test_rekey_keeps_everything_and_shuts_the_old_key_out(proxy, api, running):
    secret = proxy.put("api", api)
    session = proxy.serve([api.rule(credential="api")])
    old_key, before = proxy.key_file.read_text(), rows(proxy)
    if not running:
        proxy.stop()

    proxy.vaultctl("rekey")

    if running:
        assert sent(session, api) == secret
        proxy.put("later", api)
        stored = b"".join(path.read_bytes() for path in proxy.home.glob("vault.db*"))
        assert not any(value[:64] in stored for value in before.values())
        proxy.stop()
    line, = proxy.audit("rekey")
    kept = proxy.key_file.with_name("master.key.old-" + line["old_master_key"])
    assert kept.read_text() == old_key != proxy.key_file.read_text()
    assert {path.stat().st_mode & 0o777 for path in (kept, proxy.key_file)} == {0o600}
    assert "wrong master key" in proxy.vaultctl("list", "--key-file", kept, status=1).stderr
    proxy.vaultctl("audit", "verify")
    proxy.start()
    assert sent(session, api) == secret


def test_rekey_goes_to_a_passphrase_and_back(proxy):
    proxy.put("api", HOST)
    first, second, key = make_secret(), make_secret(), proxy.root / "other.key"
    assert "is empty" in proxy.vaultctl("rekey", "--passphrase", status=1).stderr
    proxy.vaultctl("rekey", "--passphrase", stdin=first)
    saved = backup(proxy, stdin=first)
    proxy.vaultctl("rekey", stdin=f"{first}\n{second}\n")
    assert "wrong passphrase" in proxy.vaultctl("list", stdin=first, status=1).stderr
    proxy.vaultctl("rekey", "--new-key-file", key, stdin=second)

    assert names(proxy, "--key-file", key) == ["api"]
    proxy.vaultctl("audit", "verify", "--key-file", key)
    elsewhere = ["--home", proxy.root / "elsewhere"]
    proxy.vaultctl("restore", saved, *elsewhere, stdin=first)
    assert names(proxy, *elsewhere, stdin=first) == ["api"]


def test_rekey_needs_the_present_key_and_a_different_one(proxy, api):
    proxy.start([api.rule()])
    stranger = base64.b64encode(b"\1" + bytes(64)).decode()
    answer = proxy.control("POST", "/v1/rekey", {"present": stranger, "next": stranger})
    assert answer.status == 403
    assert proxy.control("POST", "/v1/rekey", {"present": 1}).status == 400
    same = proxy.vaultctl("rekey", "--new-key-file", proxy.key_file, status=1)
    assert "is the present one" in same.stderr
    assert proxy.audit("rekey") == []


def test_a_rekey_that_cannot_be_stored_leaves_the_old_key_in_force(proxy, api):
    proxy.start([api.rule()])
    key, unlimited = proxy.key_file.read_text(), resource.RLIM_INFINITY
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (1, unlimited))
    proxy.vaultctl("rekey", status=1)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    proxy.put("later", HOST)
    proxy.stop()
    assert (proxy.key_file.read_text(), names(proxy)) == (key, ["later"])


def test_a_backup_of_a_running_proxy_serves_on_another_machine(proxy, make_proxy, api):
    secret = proxy.put("api", api)
    proxy.start([api.rule(credential="api")])
    saved = backup(proxy)
    assert saved.stat().st_mode & 0o777 == 0o600
    assert not any(plain in saved.read_bytes() for plain in (secret.encode(), b"credential"))
    assert proxy.audit("backup")[0]["file"] == str(saved)
    assert "stop it first" in proxy.vaultctl("restore", saved, "--force", status=1).stderr

    other = make_proxy()
    refusal = other.vaultctl("restore", saved, status=1).stderr
    assert proxy.audit("backup")[0]["master_key"] in refusal and not other.home.exists()
    done = other.vaultctl("restore", saved, "--backup-key-file", proxy.key_file)
    assert "a halt made after the backup may be lifted" in done.stdout
    assert (other.home / "ca.pem").read_text() == (proxy.home / "ca.pem").read_text()
    assert sent(other.serve([api.rule(credential="api")]), api) == secret
    other.vaultctl("audit", "verify")


def test_restore_keeps_what_it_replaces_and_turns_back_neither_key_nor_sessions(proxy, api):
    secret = proxy.put("api", api)
    revoked = proxy.serve([api.rule(credential="api")])
    live, saved = proxy.session(), backup(proxy)
    revoked.revoke()
    proxy.put("api", api)
    proxy.put("later", api)
    proxy.vaultctl("rekey")
    proxy.stop()
    key, before = proxy.key_file.read_text(), rows(proxy)

    assert "give --force" in proxy.vaultctl("restore", saved, status=1).stderr
    proxy.vaultctl("restore", saved, "--check")
    assert rows(proxy) == before
    proxy.vaultctl("restore", saved, "--force")

    assert (names(proxy), proxy.key_file.read_text()) == (["api"], key)
    proxy.start()
    assert sent(live, api) == secret
    assert revoked.get(api.url("/")).verdict == (407, "session_revoked")
    proxy.stop()
    proxy.vaultctl("restore", proxy.audit("restore")[0]["kept"], "--force")
    assert names(proxy) == ["api", "later"]
    proxy.vaultctl("audit", "verify")


def test_a_restore_lifts_no_halt(proxy):
    def halts():
        return json.loads(proxy.vaultctl("halts", "--json").stdout)

    proxy.vaultctl("halt", "--owner", "ann")
    saved = backup(proxy)
    proxy.vaultctl("resume", "--owner", "ann")
    proxy.vaultctl("halt")
    later, = halts()

    said = proxy.vaultctl("restore", saved, "--force").stdout
    assert "kept 1 halt that" in said and "may be lifted" not in said
    assert halts()[0] == later and halts()[1]["owner"] == "ann"

    # The vault's key is lost, and only the backup's is left.
    proxy.vaultctl("rekey")
    old, = proxy.key_file.parent.glob("master.key.old-*")
    old.replace(proxy.key_file)
    said = proxy.vaultctl("restore", saved, "--set-aside").stdout
    assert "kept 1 halt that" in said and "may be lifted" not in said
    assert [halt["owner"] for halt in halts()] == [None, "ann"]


def test_a_restore_does_not_hide_a_cut_log(proxy):
    saved, log = backup(proxy), proxy.home / "audit.jsonl"
    early = log.read_bytes()
    proxy.put("hidden", HOST)
    log.write_bytes(early)
    proxy.vaultctl("restore", saved, "--force")
    assert "removed" in proxy.vaultctl("audit", "verify", status=1).stderr


def test_a_vault_that_cannot_be_opened_is_set_aside_only_on_request(proxy):
    proxy.put("api", HOST)
    saved = backup(proxy)
    (proxy.home / "vault.db").write_bytes(wreck := b"not a database" * 500)
    assert "--set-aside" in proxy.vaultctl("restore", saved, "--force", status=1).stderr
    assert "may be lifted" in proxy.vaultctl("restore", saved, "--set-aside").stdout
    assert [path.read_bytes() for path in proxy.home.glob("replaced-*.db")] == [wreck]
    assert names(proxy) == ["api"]
    proxy.vaultctl("audit", "verify")


def test_a_bad_backup_is_named_and_changes_nothing(proxy):
    saved = backup(proxy)
    good, before = saved.read_bytes(), rows(proxy)
    altered = good[:-20] + bytes([good[-20] ^ 1]) + good[-19:-16]
    for complaint, bad in [
            ("not a file that", b""), ("cut short", good[:-1]), ("cut short", good + b"x"),
            ("damaged", altered + good[-16:]), ("format 2", good[:18] + b"\2" + good[19:]),
            ("altered", altered + hashlib.blake2b(altered, digest_size=16).digest())]:
        saved.write_bytes(bad)
        assert complaint in proxy.vaultctl("restore", saved, "--force", status=1).stderr
    assert rows(proxy) == before


def test_backup_overwrites_only_a_backup_and_only_on_request(proxy):
    saved = backup(proxy)
    first = saved.read_bytes()
    assert "--force" in proxy.vaultctl("backup", saved, status=1).stderr
    assert saved.read_bytes() == first
    proxy.vaultctl("backup", saved, "--force")
    assert saved.read_bytes() != first
    proxy.vaultctl("backup", proxy.key_file, "--force", status=1)
    assert names(proxy) == []


STEPS = ["write", "pwrite64", "fsync", "fdatasync", "ftruncate", "?rename,?renameat,renameat2",
         "?link,linkat", "?unlink,unlinkat"]
MOST_STEPS = 100


def killer(calls, count):
    return ["strace", "-o", "/dev/null", f"--trace={calls}",
            f"--inject={calls}:signal=KILL:when={count}"]


def kills(proxy, *arguments):
    """Yields after each kill of vaultctl ARGUMENTS, which starts from the same files each time."""
    env = {**proxy.env, "ASAN_OPTIONS": "detect_leaks=0"}  # It cannot work under a tracer.
    places = [proxy.home, proxy.key_file.parent]
    for place in places:
        shutil.copytree(place, f"{place}.before")
    for calls in STEPS:
        for count in itertools.count(1):
            assert count < MOST_STEPS
            for place in places:
                shutil.rmtree(place)
                shutil.copytree(f"{place}.before", place)
            done = run([*killer(calls, count), proxy.build / "vaultctl", *arguments], env=env,
                       status=None)
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            yield


def test_rekey_can_be_killed_at_any_step(proxy):
    proxy.put("api", HOST)
    outcomes = set()
    for _ in kills(proxy, "rekey"):
        unfinished = "did not finish" in proxy.vaultctl("audit", "verify").stderr
        outcomes.add(unfinished)
        proxy.vaultctl("rekey")
        assert not proxy.key_file.with_name("master.key.new").exists()
        assert names(proxy) == ["api"]
    assert outcomes == {True, False}


def test_a_keeper_can_be_killed_once_it_has_stored_a_rekey(proxy, api):
    proxy.put("api", api)
    proxy.write_policy([api.rule()])
    # Its first truncation is that of the journal, after the commit and before the answer.
    proxy.launch(wrapper=[*killer("ftruncate", 1), "-P", proxy.home / "vault.db-wal"])
    assert "no answer" in proxy.vaultctl("rekey", status=1).stderr
    proxy.wait(-signal.SIGKILL)
    assert "did not finish" in proxy.vaultctl("rekey").stderr
    assert names(proxy) == ["api"]
    proxy.vaultctl("audit", "verify")


def test_backup_can_be_killed_at_any_step(proxy):
    proxy.put("api", HOST)
    saved, outcomes = proxy.key_file.with_name("saved"), set()
    for _ in kills(proxy, "backup", saved):
        outcomes.add(saved.exists())
        if saved.exists():
            proxy.vaultctl("restore", saved, "--check")
        assert names(proxy) == ["api"]
    assert outcomes == {True, False}


def test_restore_can_be_killed_at_any_step(proxy):
    proxy.put("old", HOST)
    saved, outcomes = backup(proxy), set()
    proxy.vaultctl("rm", "old")
    proxy.put("new", HOST)
    for _ in kills(proxy, "restore", saved, "--force"):
        name, = names(proxy)
        outcomes.add(name)
        assert name == "new" or (list(proxy.home.glob("replaced-*.backup"))
                                 and proxy.audit("restore"))
        proxy.vaultctl("audit", "verify")
    assert outcomes == {"old", "new"}


def test_a_restore_into_a_new_vault_can_be_killed_and_run_again(proxy):
    proxy.put("api", HOST)
    saved = backup(proxy)
    (proxy.home / "vault.db").write_bytes(wreck := b"not a database" * 500)
    count = 0
    for count, _ in enumerate(kills(proxy, "restore", saved, "--set-aside"), 1):
        proxy.vaultctl("restore", saved, "--set-aside")
        assert names(proxy) == ["api"]
        assert wreck in [path.read_bytes() for path in proxy.home.glob("replaced-*.db")]
    assert count > 10
