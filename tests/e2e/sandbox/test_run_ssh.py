"""ssh, scp, rsync and git in `vaultproxy run`, against Debian's sshd."""

import contextlib

from harness import PATIENCE, run
from harness.approver import deciding
from harness.ssh.keys import Key
from harness.ssh.server import USER, Sshd


def seal(user, name, host, server, key):
    scanned = user.root / "scanned"
    scanned.write_text(f"[{host}]:{server.port} {server.host_key.public}\n")
    user.vaultctl("put", name, "--host", f"ssh://{host}:{server.port}", "--user", USER,
                  "--host-key", scanned, stdin=key.text)
    return {"host": f"tcp://{host}:{server.port}", "credential": name}


def test_clients_log_in_with_no_options_and_only_where_the_key_is_sealed(user, dns, tmp_path):
    key, second = Key(tmp_path / "key"), Key(tmp_path / "second", "rsa", "-b2048")
    with contextlib.ExitStack() as stack:
        server, other = (
            stack.enter_context(contextlib.closing(
                Sshd(tmp_path / name, Key(tmp_path / f"{name}-key", kind), [key, second])))
            for name, kind in [("server", "ed25519"), ("other", "ecdsa")])
        dns.pinned.update({name: "127.0.0.1" for name in ["git.test", "forge.test", "other.test"]})
        user.start([seal(user, "deploy", "git.test", server, key),
                    seal(user, "second", "forge.test", server, second),
                    {"host": "forge.test", "git": {"push": ["refs/heads/agent/*"]}},
                    {"host": "git.test"}, {"host": f"tcp://other.test:{other.port}"}])
        there = server.directory
        run(["git", "init", "-q", "--bare", "-b", "main", there / "app.git"], env=None)
        # Split in two, so that the search does not find the script itself.
        needle = key.text.splitlines()[4]

        done = user.sh(f"""
            ssh git.test echo hello
            ssh -oKexAlgorithms=diffie-hellman-group-exchange-sha256 forge.test echo rsa
            echo copied > a; scp a git.test:{there}/a; rsync git.test:{there}/a b; cat b
            git clone -q git.test:{there}/app.git; cd app
            git -c user.name=A -c user.email=a@a.test commit -q --allow-empty -m pushed
            git push -q origin HEAD:main
            git ls-remote --get-url git@git.test:app; git ls-remote --get-url git@forge.test:app

            refused() {{ if "$@" >&2; then echo "allowed: $*"; fi; }}
            refused ssh -oBatchMode=yes daemon@git.test true
            refused ssh -oBatchMode=yes -oStrictHostKeyChecking=no -p {other.port} \\
                {USER}@other.test true
            ssh -A git.test 'ssh-add -L || echo not forwarded' | tail -n 1
            ssh-add -L | head -n 1 > key.pub; cat key.pub
            refused ssh-keygen -Y sign -n git -f key.pub key.pub
            refused ssh-add -D
            ssh-keygen -q -t ed25519 -N '' -f own; refused ssh-add own
            a='{needle[:30]}' b='{needle[30:]}'; echo "$a$b" > /tmp/needle
            grep -rlsFf /tmp/needle /run /etc/ssh "$HOME" /proc/[0-9]*/environ || true
            """)

        assert done.stdout.splitlines() == [
            "hello", "rsa", "copied", "git@git.test:app", "https://forge.test/app",
            "not forwarded", f"{key.public} deploy"], done.stderr
        assert "pushed" in run(["git", "-C", there / "app.git", "log"], env=None).stdout
        assert (server.logins, other.logins) == (7, 0)
        assert "Connection closed by authenticating user" in other.log

        unlisted = user.host("unshare", "-U", "--map-user=54321", "--map-group=54321",
                             *user.run_line("sh", "-ec", "id -un; ssh git.test echo hello"))
        assert unlisted.stdout.split() == ["sandbox", "hello"]

        # The checkout's own remote is not rewritten either, and `rm` cuts a connection.
        user.host("git", "init", "-q")
        user.host("git", "remote", "add", "origin", f"{USER}@git.test:app")
        shell, _ = user.begin("""test "$(git ls-remote --get-url | cut -d@ -f2)" = git.test:app
                                 ssh git.test 'echo; exec cat' """)
        user.vaultctl("rm", "deploy")
        assert shell.wait(PATIENCE) == 255
    logins = user.audit("start", operation="ssh login", name=USER, port=server.port)
    assert [line["credential"] for line in logins] == ["deploy", "second", *["deploy"] * 7]


def test_ssh_waits_for_a_person_and_stops_at_its_budget(user, dns, tmp_path):
    key = Key(tmp_path / "key")
    with contextlib.closing(Sshd(tmp_path / "server", Key(tmp_path / "host"), [key])) as server:
        dns.pinned["git.test"] = "127.0.0.1"
        user.start([{**seal(user, "deploy", "git.test", server, key), "action": "ask",
                     "budget": {"requests": 1}}])
        with deciding(user, lambda approval: "approve") as answered:
            done = user.sh("ssh git.test echo first; ssh git.test echo second || echo $?")
        assert (done.stdout.split(), server.logins) == (["first", "255"], 1), done.stderr
    assert {approval["url"] for approval in answered} == {f"tcp://git.test:{server.port}"}
    assert user.wait_audit(reason="budget_exceeded", host="git.test")
