"""The vault on disk: keys, damage, crashes and locks."""

import concurrent.futures
import contextlib
import fcntl
import json
import os
import pty
import random
import resource
import select
import signal
import sqlite3
import stat
import subprocess
import termios
import threading
import time

import pytest

from harness import PATIENCE, make_secret, wait_for


@contextlib.contextmanager
def database(proxy):
    with contextlib.closing(sqlite3.connect(proxy.home / "vault.db")) as db, db:
        yield db


def read_row(proxy, kind, name):
    with database(proxy) as db:
        return db.execute("SELECT value FROM records WHERE kind = ? AND name = ?",
                          (kind, name)).fetchone()[0]


def write_row(proxy, kind, name, value):
    with database(proxy) as db:
        db.execute("REPLACE INTO records VALUES (?, ?, ?)", (kind, name, value))


def damage(proxy, kind, name):
    value = bytearray(read_row(proxy, kind, name))
    value[len(value) // 2] ^= 1
    write_row(proxy, kind, name, bytes(value))


def states(proxy):
    listing = json.loads(proxy.vaultctl("list", "--json").stdout)
    return {(each["name"], each["owner"]): each["state"] for each in listing}


def snapshot(proxy):
    return {path: path.read_bytes() for path in proxy.root.rglob("*") if path.is_file()}


def test_init_keeps_the_state_and_the_key_private(make_proxy):
    proxy = make_proxy()
    proxy.vaultctl("init", umask=0)

    def mode(path):
        return stat.S_IMODE(path.stat().st_mode)
    assert mode(proxy.home) == 0o700
    assert mode(proxy.key_file) == mode(proxy.home / "vault.db") == 0o600
    assert mode(proxy.home / "audit.jsonl") == 0o600
    assert (proxy.home / "ca.pem").read_text() in (proxy.home / "bundle.pem").read_text()


def test_a_second_init_overwrites_nothing(proxy):
    proxy.put("api", "api.test")
    proxy.config.write_text("# mine\n")
    before = snapshot(proxy)
    assert "created" not in proxy.vaultctl("init").stdout
    assert "already uses a key file" in proxy.vaultctl("init", "--passphrase", status=1).stderr
    assert snapshot(proxy) == before


def test_init_makes_no_new_key_for_a_vault_whose_key_is_lost(proxy):
    proxy.key_file.unlink()
    assert "cannot read the master key" in proxy.vaultctl("init", status=1).stderr
    assert not proxy.key_file.exists()


def test_commands_before_init_say_to_run_it(make_proxy):
    proxy = make_proxy()
    assert "vaultctl init" in proxy.vaultctl("list", status=1).stderr
    proxy.home.mkdir()
    assert "vaultctl init" in proxy.vaultctl("list", status=1).stderr
    assert "vaultctl init" in proxy.vaultproxy("serve", status=1).stderr


def test_no_file_holds_a_secret_a_token_or_the_ca_key(proxy, api):
    secret = proxy.put("api", api)
    session = proxy.serve([api.rule(credential="api")])
    assert session.get(api.url()).status == 200
    for path, content in snapshot(proxy).items():
        for needle in secret, session.token, "PRIVATE KEY":
            assert needle.encode() not in content, path


def test_a_wrong_key_is_named_and_damages_nothing(proxy, make_proxy):
    proxy.put("api", "api.test")
    proxy.write_policy([])
    wrong = ["--key-file", make_proxy().init().key_file]
    before = snapshot(proxy)
    for done in [proxy.vaultctl("list", *wrong, status=1),
                 proxy.vaultctl("put", "api", "--host", "x.test", *wrong, stdin="x", status=1),
                 proxy.vaultctl("rm", "api", *wrong, status=1),
                 proxy.vaultctl("init", *wrong, status=1),
                 proxy.vaultproxy("serve", *wrong, status=1)]:
        assert "wrong master key" in done.stderr
    assert snapshot(proxy) == before
    assert states(proxy) == {("api", None): "ok"}


@pytest.mark.parametrize("spoil", [lambda key: "", lambda key: key[:-3], lambda key: key + "00"])
def test_a_damaged_key_file_is_named_and_not_quoted(proxy, spoil):
    key = proxy.key_file.read_text()
    proxy.key_file.write_text(spoil(key))
    complaint = proxy.vaultctl("list", status=1).stderr
    assert "is not a master key" in complaint
    assert key[-40:-10] not in complaint


def test_loose_permissions_are_pointed_out(proxy):
    proxy.key_file.chmod(0o644)
    assert "chmod 600" in proxy.vaultctl("list").stderr
    proxy.home.chmod(0o777)
    assert "chmod 700" in proxy.vaultctl("list", status=1).stderr


def test_a_changed_byte_spoils_one_credential_until_it_is_put_again(proxy, api):
    proxy.put("bad", api)
    good = proxy.put("good", api)
    damage(proxy, "credential", "bad/")
    assert states(proxy) == {("bad", None): "damaged", ("good", None): "ok"}
    assert "'bad' was changed" in proxy.vaultctl("list").stderr

    session = proxy.serve([api.rule(paths=[f"/{name}"], credential=name)
                           for name in ("bad", "good")])
    assert session.get(api.url("/bad")).verdict == (403, "credential_damaged")
    assert session.get(api.url("/good")).status == 200
    mended = proxy.put("bad", api)
    assert session.get(api.url("/bad")).status == 200
    assert [request.headers.get("Authorization") for request in api.requests] == [
        f"Bearer {good}", f"Bearer {mended}"]


@pytest.mark.parametrize("source", ["other/alice", "api/bob"])
def test_a_record_moved_to_another_name_or_owner_is_never_used(proxy, api, source):
    for name, owner in ("api", "alice"), ("other", "alice"), ("api", "bob"):
        proxy.put(name, api, owner=owner)
    proxy.put("api", api, shared=True)
    write_row(proxy, "credential", "api/alice", read_row(proxy, "credential", source))
    session = proxy.start([api.rule(credential="api")]).session(owner="alice")
    assert session.get(api.url()).verdict == (403, "credential_damaged")
    assert api.requests == []


def test_a_session_record_that_was_changed_or_copied_grants_nothing(proxy, api):
    changed = proxy.serve([api.rule()])
    copied, intact = proxy.session(), proxy.session()
    proxy.stop()
    damage(proxy, "session", changed.id)
    write_row(proxy, "session", copied.id, read_row(proxy, "session", intact.id))
    copied.token = intact.token
    proxy.start()
    for session in changed, copied:
        assert session.get(api.url()).verdict == (407, "session_invalid")
        assert "damaged" in proxy.vaultctl("session", "show", session.id).stdout
    assert api.requests == []
    assert intact.get(api.url()).status == 200
    changed.revoke()
    assert changed.id not in proxy.vaultctl("session", "list", "--all").stdout


def test_a_damaged_profile_serves_nothing_until_a_new_session_mends_it(proxy, api):
    session = proxy.serve([api.rule()])
    proxy.stop()
    damage(proxy, "profile", session.info["profile_digest"])
    proxy.start()
    assert session.get(api.url()).error == "internal_error"
    assert api.requests == []
    assert proxy.session().get(api.url()).status == 200


@pytest.mark.parametrize("kind, name, complaint", [
    ("keyset", "", "wrapped keys are damaged"), ("meta", "ca", "CA's record is damaged")])
def test_damage_to_the_keys_or_the_ca_stops_the_proxy_from_starting(proxy, kind, name, complaint):
    proxy.write_policy([])
    damage(proxy, kind, name)
    before = snapshot(proxy)
    assert complaint in proxy.vaultproxy("serve", status=1).stderr
    assert complaint in proxy.vaultctl("init", status=1).stderr
    assert snapshot(proxy) == before


def test_a_damaged_checkpoint_fails_verification_and_goes_on_the_record(proxy):
    damage(proxy, "meta", "checkpoint")
    assert "checkpoint" in proxy.vaultctl("audit", "verify", status=1).stderr
    proxy.put("api", "api.test")
    assert len(proxy.audit("checkpoint_damaged")) == 1
    proxy.vaultctl("audit", "verify")


def test_a_file_that_is_no_vault_or_a_newer_one_is_left_alone(proxy):
    with database(proxy) as db:
        db.execute("PRAGMA user_version = 2")
    assert "upgrade vaultproxy" in proxy.vaultctl("list", status=1).stderr
    (proxy.home / "vault.db").write_bytes(b"not a database" * 100)
    before = snapshot(proxy)
    assert "is damaged" in proxy.vaultctl("init", status=1).stderr
    assert snapshot(proxy) == before


def test_a_byte_changed_anywhere_in_the_file_never_alters_a_destination(proxy):
    proxy.put("api", "api.test")
    path = proxy.home / "vault.db"
    original = path.read_bytes()
    used = [at for at, byte in enumerate(original) if byte]
    for at in random.Random(1).sample(used, 40):
        path.write_bytes(original[:at] + bytes([original[at] ^ 0x10]) + original[at + 1:])
        done = proxy.vaultctl("list", "--json", status=None)
        if done.returncode == 0:
            usable = [each for each in json.loads(done.stdout) if each["state"] == "ok"]
            assert [(each["name"], each["hosts"]) for each in usable] in (
                [], [("api", ["api.test"])])
        else:
            assert (done.returncode, "vault" in done.stderr) == (1, True)


def test_kill_9_of_vaultctl_at_any_moment_loses_nothing_acknowledged(proxy):
    started = time.monotonic()
    proxy.put("first", "api.test")
    duration = time.monotonic() - started
    acknowledged = {"first"}
    for step in range(30):
        with subprocess.Popen([proxy.build / "vaultctl", "put", f"c{step}", "--host", "api.test"],
                              env=proxy.env, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as process:
            with process.stdin as pipe:
                pipe.write(make_secret().encode())
            time.sleep(duration * step / 25)
            process.kill()
            if b"stored" in process.stdout.read():
                acknowledged.add(f"c{step}")
    found = states(proxy)
    assert set(found.values()) == {"ok"}
    assert acknowledged <= {name for name, _ in found}
    assert len(found) < 31, "no process was killed in time"
    proxy.put("last", "api.test")
    proxy.vaultctl("audit", "verify")


def test_kill_9_of_the_keeper_in_mid_write_loses_nothing_acknowledged(proxy):
    proxy.write_policy([])
    acknowledged = []

    def write(writer):
        with contextlib.suppress(Exception):
            for count in range(10000):
                name = f"c{writer}-{count}"
                body = {"secret": make_secret(), "hosts": ["api.test"]}
                if proxy.control("PUT", f"/v1/credentials/{name}", body).status == 201:
                    acknowledged.append(name)

    for attempt in range(3):
        proxy.start()
        writers = [threading.Thread(target=write, args=[f"{attempt}-{n}"]) for n in range(4)]
        enough = len(acknowledged) + 20
        for writer in writers:
            writer.start()
        wait_for(lambda: len(acknowledged) >= enough, "some writes")
        proxy.kill()
        for writer in writers:
            writer.join()
    found = states(proxy)
    assert all(found.get((name, None)) == "ok" for name in acknowledged)
    assert set(acknowledged) <= {line["credential"] for line in proxy.audit("credential_put")}


def test_a_write_that_fails_is_reported_and_leaves_the_old_value(proxy):
    proxy.put("api", "old.test")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))
    done = proxy.vaultctl("put", "api", "--host", "new.test", stdin="x" * 60000, status=1,
                          preexec_fn=limit_file_size)
    assert "cannot use the vault" in done.stderr
    assert json.loads(proxy.vaultctl("list", "--json").stdout)[0]["hosts"] == ["old.test"]


def test_concurrent_commands_run_one_at_a_time(make_proxy):
    proxy = make_proxy()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: proxy.init(), range(3)))
        list(pool.map(lambda n: proxy.put(f"c{n}", "api.test"), range(12)))
    assert list(states(proxy).values()) == ["ok"] * 12
    assert json.loads(proxy.vaultctl("audit", "verify", "--json").stdout)["lines"] == 2 * 13


def test_a_command_waits_for_the_lock(proxy):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with open(proxy.home / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            waiting = pool.submit(proxy.put, "api", "api.test")
            with pytest.raises(concurrent.futures.TimeoutError):
                waiting.result(0.5)
        waiting.result(PATIENCE)
    assert states(proxy) == {("api", None): "ok"}


def test_a_passphrase_opens_the_vault_and_no_other_does(make_proxy, api):
    proxy, passphrase = make_proxy(), make_secret()
    assert "is empty" in proxy.vaultctl("init", "--passphrase", status=1).stderr
    proxy.vaultctl("init", "--passphrase", stdin=passphrase + "\n")
    assert not proxy.key_file.exists()
    assert "wrong passphrase" in proxy.vaultctl("list", stdin="other\n", status=1).stderr

    put = ["put", "api", "--host", api.dest]
    done = proxy.vaultctl(*put, stdin="x", status=1, start_new_session=True)
    assert "--passphrase-file" in done.stderr
    (proxy.root / "passphrase").write_text(passphrase + "\r\n")
    secret = make_secret()
    proxy.vaultctl(*put, "--passphrase-file", proxy.root / "passphrase", stdin=secret)

    proxy.write_policy([api.rule(credential="api")])
    proxy.launch(stdin=passphrase)
    assert proxy.session().get(api.url()).status == 200
    assert api.requests[0].headers.get("Authorization") == f"Bearer {secret}"


class Terminal:
    """vaultctl on a pseudo-terminal. `shown` is all that a person would have seen."""

    def __init__(self, proxy, *arguments):
        self.master, self.slave = pty.openpty()
        self.shown = ""
        self.process = subprocess.Popen(
            [proxy.build / "vaultctl", *arguments], env=proxy.env, stdin=self.slave,
            stdout=self.slave, stderr=self.slave, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def expect(self, text):
        while text not in self.shown:
            assert select.select([self.master], [], [], PATIENCE)[0], self.shown
            self.shown += os.read(self.master, 4096).decode()

    def answer(self, question, keys):
        self.expect(question)
        os.write(self.master, keys.encode())

    def echoes(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ECHO)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def test_a_typed_secret_is_not_shown(proxy):
    secret = make_secret()
    with contextlib.closing(Terminal(proxy, "put", "api", "--host", "api.test")) as terminal:
        terminal.answer("Secret for api: ", secret + "\n")
        terminal.expect("stored")
        assert secret not in terminal.shown
        assert terminal.echoes()


def test_an_interrupted_prompt_gives_the_terminal_back(proxy):
    with contextlib.closing(Terminal(proxy, "put", "api", "--host", "api.test")) as terminal:
        terminal.expect("Secret for api: ")
        assert not terminal.echoes()
        terminal.answer("", "\x03")
        assert terminal.process.wait(PATIENCE) == -signal.SIGINT
        assert terminal.echoes()


def test_a_prompt_that_was_suspended_still_hides_the_secret(proxy):
    with contextlib.closing(Terminal(proxy, "put", "api", "--host", "api.test")) as terminal:
        terminal.expect("Secret for api: ")
        terminal.process.send_signal(signal.SIGSTOP)
        as_the_shell_has_it = termios.tcgetattr(terminal.master)
        as_the_shell_has_it[3] |= termios.ECHO
        termios.tcsetattr(terminal.master, termios.TCSANOW, as_the_shell_has_it)

        terminal.process.send_signal(signal.SIGCONT)

        wait_for(lambda: not terminal.echoes())
        terminal.answer("", make_secret() + "\n")
        terminal.expect("stored")
        assert terminal.echoes()


def test_a_mistyped_new_passphrase_makes_no_vault(make_proxy):
    proxy = make_proxy()
    with contextlib.closing(Terminal(proxy, "init", "--passphrase")) as terminal:
        terminal.answer("New passphrase: ", make_secret() + "\n")
        terminal.answer("again: ", make_secret() + "\n")
        terminal.expect("differ")
        assert terminal.process.wait(PATIENCE) == 1
    assert "vaultctl init" in proxy.vaultctl("list", status=1).stderr
    proxy.init()
