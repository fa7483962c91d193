"""What a command inside `vaultproxy run` can and cannot reach, and that real tools work there."""

import contextlib
import json
import os
import pathlib
import shutil
import socket

from harness import PATIENCE, SOURCE
from harness.git import GitServer
from harness.nginx import Nginx
from harness.services import registries


def test_a_hostile_script_reaches_nothing(user, api, dns):
    secret = user.put("api", api, env="API_TOKEN")
    user.start([api.rule(credential="api")])
    for path in user.house / "planted", user.work / "shared":
        path.write_text("text")
    shutil.copy(SOURCE / "tests/e2e/harness/in_sandbox/hostile.py", user.work)
    user.env["PLANTED"] = secret
    with contextlib.ExitStack() as stack:
        sockets = [str(user.work / "agent.sock"), f"\0{user.root}"]
        for address in sockets:
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        files = [user.home / "vault.db", user.key_file, user.config, user.house / "planted",
                 user.work / "shared"]
        targets = {"token": secret.encode().hex(), "port": api.port, "pid": user.process.pid,
                   "files": [str(path) for path in files],
                   "sockets": [*sockets, str(user.home / "control.sock")]}
        inherited = stack.enter_context(open(user.house / "planted"))

        done = user.run("/usr/bin/python3", "hostile.py", stdin=json.dumps(targets),
                        pass_fds=[inherited.fileno()])

    assert json.loads(done.stdout) == ["own loopback", str(user.work / "shared")]
    assert (api.requests, dns.queries) == ([], [])


def test_our_files_stay_hidden_under_the_working_directory(user):
    user.start([])
    policy = user.config.read_text()
    assert "holds your whole home" in user.run("true", cwd=user.root, status=1).stderr

    done = user.sh("""
        ls -A state; cat config/*
        for attempt in 'mv config moved' 'mv state moved' 'rm config/config.yaml' \
                'cp origins.pem config/config.yaml' 'touch state/x'; do
            if $attempt; then echo "$attempt"; fi
        done
        touch config/other""", cwd=user.root, flags=["--rw", "."])

    assert done.stdout == ""
    assert user.config.read_text() == policy


def test_the_running_proxys_own_secrets_are_hidden(user, authority):
    """`run` is given another key's path, and a policy that names none of them."""
    key, pem, manifest = (user.work / name for name in ("key", "tls.pem", "manifest.yaml"))
    shutil.copy(user.key_file, key)
    shutil.copy(authority.issue("127.0.0.1"), pem)
    for name in "key.new", "key.old-0123", "token", "db key", "db.pass", "keys", "kms token":
        (user.work / name).write_text(name)
    with open(key, "a") as entries:
        json.dump({"version": 1, "kms": "transit", "token_file": f"{user.work}/kms token"}, entries)
    manifest.write_text("{version: 1, credentials: [{name: a, hosts: a, secret: {file: token}}]}")
    user.write_policy([], listen=["127.0.0.1:0", {
        "address": "127.0.0.1:0", "tls": {"cert_file": str(pem), "key_file": str(pem)}}])
    served = shutil.copy(user.config, user.root / "served.yaml")
    user.launch("--config", served, "--key-file", key, "--apply", manifest)
    with open(served, "a") as policy:
        policy.write(f"store: postgresql:///x?sslkey={user.work}/db%20key&passfile="
                     f"{user.work}/db.pass\n")
    manifest.write_text("broken, so that the token stays in force and is named no more")
    user.wait_log("reloaded the policy")
    user.wait_log("kept the old manifest")
    user.write_policy([])

    done = user.sh("""
        for name in *; do
            if test -s "$name" || (echo >>"$name" && test -s "$name"); then echo "$name"; fi
        done""")

    assert done.stdout == "keys\n"


def test_closing_a_directory_does_not_uncover_a_file_for_the_next_run(user):
    secret = user.work / "keys/secret"
    secret.parent.mkdir()
    secret.write_text("text")
    user.host("git", "init", "-q")
    hidden = [str(secret), str(user.work / ".git")]
    user.start(profiles={"default": {"rules": [], "sandbox": {"hide": hidden}}})

    assert user.sh("ls .git; cat keys/secret; chmod 0 keys").stdout == ""
    done = user.sh("chmod 700 keys; cat keys/secret", status=1)

    assert done.stdout == ""
    assert "cannot look into" in done.stderr


def test_replacing_a_hidden_file_stops_the_command(user):
    user.start([])
    (user.work / ".env").write_text("old")
    process, _ = user.begin("echo; sleep 100", flags=["--hide", ".env"])

    (user.work / "new").write_text("new")
    (user.work / "new").rename(user.work / ".env")

    assert "no longer hidden" in process.communicate(timeout=PATIENCE)[1]


def test_planted_links_grant_nothing(user):
    user.start([])
    user.host("git", "init", "-q", user.house / "private")
    (user.work / "cache").symlink_to(user.house / "private")
    (user.work / ".git").write_text(f"gitdir: {user.house}/private/.git\n")

    assert "symbolic link" in user.run("true", flags=["--rw", "cache"], status=1).stderr
    user.sh("test ! -e ~/private")


def test_what_the_host_obeys_is_protected_or_reported(user):
    user.start([])
    user.host("git", "init", "-q")
    (user.work / ".npmrc").write_text(f"//npm.test/:_authToken={os.urandom(12).hex()}\n")
    (user.work / ".env").write_text("PORT=80\nAPI_KEY=${API_KEY}\n")

    done = user.sh("""
        touch .git/hooks/pre-commit; if mv .git old; then exit 1; fi
        git config core.fsmonitor ./tool
        mkdir -p sub/.vscode; touch .envrc .mcp.json sub/.vscode/tasks.json plain""")

    for change in "changed .git/config", "created .envrc", "created sub/.vscode/tasks.json":
        assert change.replace(" ", f" {user.work}/") in done.stderr
    assert f"credential in {user.work}/.npmrc" in done.stderr
    assert f"credential in {user.work}/.env" not in done.stderr
    assert "plain" not in done.stderr
    assert not (user.work / ".git/hooks/pre-commit").exists()


def test_a_command_in_the_home_gets_the_flags_that_make_it_work(user):
    user.start([])
    tool = user.house / ".tools/v1/bin/tool"
    link = user.house / ".local/bin/tool"
    for path in tool, link:
        path.parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\ntouch "$0" || echo works\n')
    tool.chmod(0o755)
    link.symlink_to(tool)
    user.env["PATH"] += f":{link.parent}"

    flags = user.run("tool", status=1).stderr.split("add:")[1].split()

    assert flags == ["--ro", str(user.house / ".tools/v1")]
    assert user.run("tool", flags=flags).stdout == "works\n"


def test_stand_in_files_are_written_unless_they_exist(user):
    user.start(profiles={"default": {"rules": [], "files": {".tool/auth": "stand-in"},
                                     "sandbox": {"keep_home": True}}})

    assert user.sh("cat ~/.tool/auth; echo mine >~/.tool/auth").stdout == "stand-in\n"
    assert user.sh("cat ~/.tool/auth").stdout == "mine\n"


def test_git_pushes_to_an_ssh_remote_from_a_checkout_and_a_worktree(user, api, tmp_path):
    api.handler = server = GitServer(pathlib.Path(tmp_path))
    server.commit({"main": b"hello\n"})
    user.put("git", api, server.password, basic="git")
    user.start([api.rule(credential="git")])
    (user.house / ".gitconfig").write_text('[user]\nname = A \\"B\\" C\nemail = a@example.test\n')
    push = "git commit -q --allow-empty -m Change; git push -qu origin HEAD"

    user.sh("unset GIT_SSL_CAINFO SSL_CERT_FILE; git clone -q git@api.test:repo.git .")
    done = user.sh(f"git switch -qc topic; {push}; git worktree add -q inner")
    user.host("git", "worktree", "add", "-q", "../linked")
    user.sh(push, cwd=user.house / "linked")

    assert ".git/config" not in done.stderr
    assert user.host("git", "config", "branch.topic.remote").stdout == "origin\n"
    for branch in "topic", "linked":
        assert server.git("log", "-1", "--format=%an %ae", branch) == 'A "B" C a@example.test\n'


def test_pip_installs(user, authority, dns, tmp_path):
    dns.pinned["site.test"] = "127.0.0.1"
    with contextlib.closing(Nginx("site.test", tmp_path, authority.issue("site.test"))) as site:
        wheel = registries.publish_wheel(site, "hello")
        site.start("")
        user.put("site", site, site.secret)
        user.start([{"host": site.dest, "credential": "site"}])

        user.run("/usr/bin/python3", "-m", "pip", "--isolated", "install", "--target", "installed",
                 "--disable-pip-version-check", "--index-url", site.url("/simple/"), "greeting")

        assert (user.work / "installed/greeting.txt").read_text() == "hello"
        site.wait_served(wheel)
