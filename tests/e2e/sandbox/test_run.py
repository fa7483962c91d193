"""`vaultproxy run`: the session's life, the terminal, limits, results and reports."""

import fcntl
import json
import os
import re
import select
import signal
import struct
import termios

import pytest
import yaml

from harness import PATIENCE, SOURCE, make_secret, wait_for


def state_of(user, session):
    return json.loads(user.vaultctl("session", "show", session, "--json").stdout)["state"]


def serve(user, rules=(), **sandbox):
    user.start(profiles={"default": {"rules": list(rules), "sandbox": sandbox}})


def test_init_put_and_run_call_an_api_and_end_with_a_summary(user, api):
    secret = user.put("api", api, env="API_TOKEN")
    user.write_policy([api.rule(credential="api", methods=["GET"])])

    done = user.sh(f"curl -sS {api.url('/a')}; curl -sS -d x {api.url('/b')} >/dev/null; exit 3",
                   flags=["--tag", "ticket=OPS-7"], status=3)

    assert done.stdout == "ok"
    assert [line["tags"] for line in user.audit("request")] == [{"ticket": "OPS-7"}] * 2
    assert [r.headers.get("Authorization") for r in api.requests] == [f"Bearer {secret}"]
    for text in ("2 requests, 1 denied", f"hosts: {api.dest}", "credentials: api",
                 f'{{host: "{api.dest}", methods: [POST], paths: ["/b"], credential: "api"}}',
                 "vaultproxy suggest"):
        assert text in done.stderr
    assert len(user.audit("session_revoke")) == 1
    assert list((user.home / "run").iterdir()) == []


def test_a_draft_is_not_offered_for_a_denial_that_no_rule_would_mend(user, api):
    user.write_policy([api.rule(credential="api")])

    summary = user.sh(f"curl -sS {api.url()}").stderr

    assert "needs its credential" in summary and "suggest" not in summary


def test_concurrent_runs_share_a_proxy_that_stops_after_the_last(user, api):
    user.write_policy([api.rule()])
    first, _ = user.begin("echo; read line")
    second, _ = user.begin(f"echo; read line; curl -sS {api.url()}")

    first.communicate("\n", PATIENCE)
    assert second.communicate("\n", PATIENCE)[0] == "ok"

    assert not user.is_served()
    assert len(user.audit("startup")) == 1


def test_killing_run_ends_the_command_and_the_session(user):
    serve(user)
    process, session = user.begin("setsid sleep 100 & echo; sleep 100")

    process.kill()

    process.communicate(timeout=PATIENCE)  # Its pipes close only when both sleeps are gone.
    assert state_of(user, session) == "revoked"


def test_revocation_and_halt_stop_the_command(user):
    serve(user)
    revoked, session = user.begin("echo; sleep 100")
    halted, _ = user.begin("trap '' TERM; echo; sleep 100")

    user.vaultctl("session", "revoke", session)
    assert "its session is revoked" in revoked.communicate(timeout=PATIENCE)[1]
    user.vaultctl("halt", "--tenant", "acme")
    assert "is halted" in user.run("true", flags=["--owner", "acme/ci"], status=1).stderr
    user.run("true")
    assert halted.poll() is None
    halted.send_signal(signal.SIGSTOP)
    user.vaultctl("halt")

    assert "halted" in halted.communicate(timeout=PATIENCE)[1]
    assert (revoked.returncode, halted.returncode) == (1, 1)
    assert "vaultctl resume" in user.sh("touch ran", status=1).stderr
    assert not (user.work / "ran").exists()


def test_signals_input_and_exit_statuses_pass_through(user):
    serve(user)
    assert user.run("cat", stdin="typed", flags=["-q"]).stdout == "typed"
    user.sh("kill -USR1 $$", status=-signal.SIGUSR1)
    # A signal to the command's whole group must not reach the shell that started `run`.
    outer = user.host("sh", "-c", '"$@"; echo survived', "sh",
                      *user.run_line("sh", "-c", "kill -KILL 0"), start_new_session=True)
    assert outer.stdout == "survived\n"
    assert "cannot run no-such-tool" in user.run("no-such-tool", status=127).stderr

    process, _ = user.begin("trap 'exit 7' TERM; echo; sleep 100 & wait")
    process.terminate()
    assert process.wait(PATIENCE) == 7


def test_the_terminal_resizes_suspends_and_interrupts(user):
    serve(user)
    master, slave = os.openpty()
    modes, seen = termios.tcgetattr(slave), bytearray()

    def resize(rows):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, 80, 0, 0))

    def expect(text):
        while text not in seen:
            assert select.select([master], [], [], PATIENCE)[0], seen
            seen.extend(os.read(master, 4096))

    resize(31)
    script = ("import os, signal\n"
              "def size(*_): os.write(1, b'rows %d\\n' % os.get_terminal_size().lines)\n"
              "signal.signal(signal.SIGWINCH, size)\n"
              "signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
              "size()\n"
              "for line in open('/dev/tty'): print(line.upper())\n")
    process = user.spawn("setsid", "--ctty", *user.run_line("/usr/bin/python3", "-c", script),
                         stdin=slave, stdout=slave, stderr=slave)
    expect(b"rows 31\r\n")
    resize(42)
    expect(b"rows 42")
    os.write(master, b"\x1a")
    wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG), "the suspension")
    assert termios.tcgetattr(slave) == modes
    process.send_signal(signal.SIGCONT)
    os.write(master, b"hello\n")
    expect(b"HELLO")
    os.write(master, b"\x03")

    assert process.wait(PATIENCE) == -signal.SIGINT
    assert termios.tcgetattr(slave) == modes
    os.close(master)
    os.close(slave)


def test_limits_bind_and_are_explained(user):
    serve(user, cpu="1s", memory="64MiB", processes=8, tmp="1MiB")

    done = user.sh("""
        ulimit -t
        head -c 2M /dev/zero >/tmp/big || echo full
        /usr/bin/python3 -c 'bytearray(100 << 20)' || echo no memory
        sh -c 'for i in 1 2 3 4 5 6 7 8 9; do sleep 9 & done' || echo no processes""")

    assert done.stdout.splitlines() == ["1", "full", "no memory", "no processes"]
    assert "time is up" in user.run("sleep", "100", flags=["--timeout", "100ms"], status=124).stderr
    assert "limits: by rlimits, on each process alone, since" in done.stderr
    spun = user.sh("while :; do :; done", status=-signal.SIGXCPU)
    assert "reached the limit `cpu`" in spun.stderr
    contract = user.run(flags=["--explain"]).stdout
    for text in f"writable   {user.work}", "64 MiB of private memory", "by rlimits", "No cgroup":
        assert text in contract


def test_explain_shows_that_a_profile_learns(user):
    user.write_policy([], profiles={"open": {"mode": "learn", "rules": []}})
    assert "mode: learn" in user.run(flags=["--explain"], profile="open").stdout
    assert "mode: learn" not in user.run(flags=["--explain"]).stdout


def test_it_has_its_own_namespaces_and_only_the_variables_passed(user):
    serve(user, pass_env=["LISTED"])
    user.env.update(LISTED="a", FLAGGED="b", OTHER="c")
    links = [f"/proc/self/ns/{name}" for name in ("cgroup", "ipc", "mnt", "net", "pid", "user")]

    inside = user.run("readlink", *links).stdout.split()

    assert len(inside) == len(links)
    assert not set(inside) & set(user.host("readlink", *links).stdout.split())
    assert user.sh("echo $LISTED$FLAGGED$OTHER", flags=["--pass-env", "FLAGGED"]).stdout == "ab\n"


def test_out_copies_only_plain_files_under_the_cap(user):
    serve(user, out="1MiB")

    done = user.sh("""
        ! touch results/direct
        cd "$VAULTPROXY_OUT"
        mkdir sub; echo hello >sub/tool; chmod 6777 sub/tool; ln -s /etc/passwd link; mkfifo pipe
        """, flags=["--out", "results"])

    results = user.work / "results"
    assert sorted(path.name for path in results.rglob("*")) == ["sub", "tool"]
    assert (results / "sub/tool").read_text() == "hello\n"
    assert (results / "sub/tool").stat().st_mode & 0o7122 == 0o100
    assert "link is not a plain file" in done.stderr
    assert "not empty" in user.run("true", flags=["--out", "results"], status=1).stderr
    done = user.sh('truncate -s 1G "$VAULTPROXY_OUT/holes"', flags=["--out", "more"], status=1)
    assert "pass their cap" in done.stderr
    assert list((user.work / "more").iterdir()) == []


def test_a_kept_home_and_the_directory_remember_labels(user, api):
    rules = [api.rule(paths=["/private"], labels=["private"]), api.rule(paths=["/public"])]
    user.start(rules, profiles={"kept": {"rules": rules, "sandbox": {"keep_home": True}}})
    (user.house / "other").mkdir()
    public = f"curl -sS {api.url('/public')}"

    user.sh(f"curl -sS {api.url('/private')} >~/notes", profile="kept")

    elsewhere = user.sh(f"cat ~/notes; {public}", profile="kept", cwd=user.house / "other").stdout
    assert elsewhere.startswith("ok") and "flow_not_allowed" in elsewhere
    assert "flow_not_allowed" in user.sh(f"test ! -e ~/notes; {public}").stdout
    assert api.targets == ["/private"]
    assert user.sh(public, flags=["--forget-labels"]).stdout == "ok"


def test_labels_follow_results_and_a_checkout_among_the_systems_files(user):
    serve(user)
    user.sh("true", flags=["--label", "private", "--out", "../results"])
    assert "label 'private'" in user.run("true", cwd=user.house / "results").stderr

    (user.home / "marks.json").write_text(json.dumps(
        {"version": 1, "paths": {"/usr/share": ["private"], "/usr/gone": ["other"]}}))
    assert user.run(flags=["--explain"]).stdout.endswith("Labels at the start\n  private\n")


def test_without_isolation_it_refuses_unless_told(user, api):
    serve(user, [api.rule()])
    user.env["VAULTPROXY_BWRAP"] = str(user.root / "missing")

    assert "install that package" in user.sh("touch ran", status=1).stderr
    user.env["VAULTPROXY_BWRAP"] = "/bin/false"
    assert "could not be built" in user.sh("touch ran", status=1).stderr
    assert not (user.work / "ran").exists()

    done = user.run("curl", "-sS", api.url(), flags=["--no-isolation"])
    assert done.stdout == "ok"
    assert "warning: --no-isolation" in done.stderr


def test_without_user_namespaces_it_refuses_and_names_the_setting(user):
    serve(user)
    # The setting belongs to the namespace that is made here.
    deprived = ["unshare", "--user", "--map-current-user", "--keep-caps", "sh", "-ec",
                'echo 0 >/proc/sys/user/max_user_namespaces; '
                'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]

    done = user.host(*deprived, *user.run_line("touch", "ran"), status=1)

    assert "user.max_user_namespaces" in done.stderr and "--no-isolation" in done.stderr
    assert not (user.work / "ran").exists()
    assert len(user.audit("session_revoke")) == 1
    user.host(*deprived, *user.run_line("touch", "ran", flags=["--no-isolation"]))
    assert (user.work / "ran").exists()


def test_the_recipe_for_ci_works(user, api):
    page = (SOURCE / "docs/guides/ci.md").read_text()
    script, policy = re.findall(r"```\w+\n(.*?)```", page, re.S)
    user.write_policy(**yaml.safe_load(policy.replace("registry.example.com", api.dest)))
    user.config.rename(user.work / "ci-policy.yaml")
    (user.work / "untrusted").mkdir()
    (user.work / "untrusted/build.sh").write_text(
        f'{{ curl -sS {api.url()}; echo "$REGISTRY_TOKEN"; }} >"$VAULTPROXY_OUT/log"')
    token = make_secret()
    user.env.update(REGISTRY=api.dest, REGISTRY_TOKEN=token, TMPDIR=str(user.root),
                    PATH=f"{user.build}:{user.env['PATH']}")

    user.host("sh", "-ec", script)

    assert (user.work / "results/log").read_text() == "ok\n"
    assert api.requests[0].headers.get("Authorization") == f"Bearer {token}"


def test_a_proxy_that_cannot_start_says_why(user, api):
    user.write_policy([], monitor=f"127.0.0.1:{api.port}")
    assert "the proxy did not start: " in user.run("true", status=1).stderr


@pytest.mark.parametrize("flags, status, complaint", [
    (["--publish", "0"], 2, "takes a port"),
    (["--no-isolation", "--ro", "/usr"], 2, "needs a sandbox"),
    (["--hide", "missing"], 2, "cannot hide"),
    (["--ro", "missing"], 1, "No such file"),
    (["--ro", "../../state"], 1, "must not see"),
])
def test_mistakes_are_explained(user, flags, status, complaint):
    user.write_policy([])
    assert complaint in user.run("true", flags=flags, status=status).stderr


@pytest.mark.parametrize("flag, status, words", [("--timeout", 124, "time is up"),
                                                 ("--ttl", 1, "session is expired")])
def test_time_runs_out_while_the_proxy_is_stuck(user, flag, status, words):
    serve(user)
    process, session = user.begin("echo; sleep 100", flags=[flag, "2s"])

    user.process.send_signal(signal.SIGSTOP)
    try:
        errors = process.communicate(timeout=PATIENCE)[1]
    finally:
        user.process.send_signal(signal.SIGCONT)

    assert process.returncode == status and words in errors and "does not answer" in errors
    wait_for(lambda: state_of(user, session) != "active", "the end of the session")
