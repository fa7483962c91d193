"""`vaultproxy doctor`: each fault is found, with a remedy, and nothing is changed."""

import datetime
import json
import os
import shutil

import pytest

from harness import make_secret, run
from harness.process import release_directory
from harness.store import damage_row, remove_row

CHECKS = {"policy", "confinement", "memory", "helper", "bubblewrap", "permissions", "key", "store",
          "ca"}


def doctor(proxy, *flags, wrapper=(), env=(), **options):
    """The findings that are not "ok". A kernel without Landlock is no test's doing."""
    done = run([*wrapper, proxy.build / "vaultproxy", "doctor", "--json", *flags], status=None,
               env={**proxy.env, **dict(env)}, **options)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert {finding["check"] for finding in report["findings"]} == CHECKS
    faults = [finding for finding in report["findings"] if finding["status"] != "ok"]
    assert all(finding["remedy"] for finding in faults)
    assert report["ok"] == all(finding["status"] != "failed" for finding in faults)
    return [fault for fault in faults if wrapper[:1] == ["strace"] or
            "no Landlock" not in fault["detail"]]


def fault(faults, check, status, words):
    [found] = [each for each in faults if (each["check"], each["status"]) == (check, status)
               and words in each["detail"]]
    return found


def snapshot(proxy):
    return {path: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
            for path in proxy.root.rglob("*") if path.is_file()}


def test_a_sound_proxy_passes_and_is_left_as_it_was_up_or_down(proxy, api):
    secret = proxy.put("api", api)
    before = snapshot(proxy)
    assert doctor(proxy) == []
    assert snapshot(proxy) == before

    session = proxy.serve([api.rule(credential="api")])
    lines = proxy.audit()
    text = proxy.vaultproxy("doctor").stdout
    assert doctor(proxy) == []
    assert "ok       store        all " in text
    assert secret not in text and proxy.key_file.read_text()[-20:-1] not in text
    assert proxy.audit() == lines
    assert session.get(api.url()).status == 200


def test_before_init_it_says_to_run_that_and_makes_nothing(make_proxy):
    proxy = make_proxy()
    faults = doctor(proxy)
    for check in "policy", "permissions", "store":
        assert "vaultctl init" in fault(faults, check, "failed", str(proxy.root))["remedy"]
    assert list(proxy.root.iterdir()) == []


def test_a_warning_is_printed_with_its_remedy_and_fails_only_if_strict(proxy):
    proxy.key_file.chmod(0o640)
    assert f"to mend: chmod go= '{proxy.key_file}'" in proxy.vaultproxy("doctor").stdout
    proxy.vaultproxy("doctor", "--strict", status=1)


@pytest.mark.parametrize("text, words", [
    (None, "cannot read"), ("nonsense", "not a master key"),
    ("vaultproxy-key-v1:" + os.urandom(32).hex(), "wrong master key"),
], ids=["missing", "damaged", "wrong"])
def test_a_bad_key(proxy, text, words):
    proxy.key_file.write_text(text) if text else proxy.key_file.unlink()
    faults = doctor(proxy)
    assert "--key-file" in fault(faults, "key", "failed", words)["remedy"]
    assert [each["status"] for each in faults] == ["failed", "skipped", "skipped"]


def test_an_unfinished_rekey(proxy):
    proxy.key_file.rename(f"{proxy.key_file}.new")
    fault(doctor(proxy), "key", "warning", "rekey")
    proxy.vaultctl("rekey")
    assert doctor(proxy) == []


def test_a_passphrase_is_never_asked_for(make_proxy):
    proxy = make_proxy()
    file = proxy.root / "phrase"
    file.touch(0o600)
    file.write_text(make_secret())
    proxy.vaultctl("init", "--passphrase-file", file)
    fault(doctor(proxy), "key", "skipped", "passphrase")
    file.write_text(make_secret())
    fault(doctor(proxy, "--passphrase-file", file), "key", "failed", "wrong passphrase")


def test_a_damaged_record_and_a_damaged_store(proxy, api):
    proxy.put("api", api)
    damage_row(proxy, "credential", "api/")
    fault(doctor(proxy), "store", "failed", "credential api/")
    proxy.put("api", api)
    assert doctor(proxy) == []

    (proxy.home / "vault.db").write_bytes(b"x" * 8192)
    assert "vaultctl restore" in fault(doctor(proxy), "store", "failed", "damaged")["remedy"]


def test_a_stale_bundle_and_a_damaged_or_missing_ca(proxy):
    (proxy.home / "bundle.pem").write_text("")
    fault(doctor(proxy), "ca", "warning", "bundle.pem")
    damage_row(proxy, "meta", "ca")
    assert "restore" in fault(doctor(proxy), "ca", "failed", "damaged")["remedy"]
    remove_row(proxy, "meta", "ca")
    assert "vaultctl init" in fault(doctor(proxy), "ca", "failed", "no CA")["remedy"]
    proxy.vaultctl("init")
    assert doctor(proxy) == []


@pytest.mark.parametrize("days, status", [(-7, "warning"), (1, "failed")])
def test_a_ca_near_or_past_its_end(proxy, days, status):
    end = run(["openssl", "x509", "-noout", "-enddate", "-in", proxy.home / "ca.pem"],
              env=proxy.env).stdout
    then = datetime.datetime.strptime(end, "notAfter=%b %d %H:%M:%S %Y GMT\n")
    proxy.build = release_directory()  # With GCC 14's AddressSanitizer, faketime hangs at start.
    faults = doctor(proxy, wrapper=["faketime", str(then + datetime.timedelta(days))],
                    env={"FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    assert "ca rotate" in fault(faults, "ca", status, "")["remedy"]


@pytest.mark.parametrize("name, mode, status", [
    ("state", 0o777, "failed"), ("state", 0o770, "warning"), ("state/vault.db", 0o644, "warning"),
    ("state/audit.jsonl", 0o400, "failed"), ("config/master.key", 0o604, "warning"),
    ("config/config.yaml", 0o666, "failed"), ("config", 0o777, "failed"),
])
def test_a_wrong_mode_is_mended_by_the_command_given(proxy, name, mode, status):
    (proxy.root / name).chmod(mode)
    found = fault(doctor(proxy), "permissions", status, str(proxy.root / name))
    run(["sh", "-c", found["remedy"]], env=proxy.env)
    assert doctor(proxy) == []


def test_a_file_of_another_user(proxy):
    log = proxy.home / "audit.jsonl"
    if os.geteuid() == 0:
        os.chown(log, 1, 1)
    else:
        log.unlink()
        log.symlink_to("/etc/passwd")
    assert "chown" in fault(doctor(proxy), "permissions", "failed", "belongs to")["remedy"]


def test_a_key_beside_the_vault(proxy):
    moved = proxy.key_file.rename(proxy.home / "key")
    fault(doctor(proxy, "--key-file", moved), "permissions", "warning", "in the state directory")


def test_a_key_as_systemd_hands_it_over_is_no_fault(proxy):
    proxy.key_file.chmod(0o440)
    assert doctor(proxy, wrapper=["bwrap", "--dev-bind", "/", "/", "--ro-bind", proxy.key_file,
                                  proxy.key_file, "--cap-add", "ALL"]) == []


def test_a_bad_policy(proxy):
    proxy.config.write_text("listne: 127.0.0.1:0\n")
    fault(doctor(proxy), "policy", "failed", "config.yaml:1:1")


def test_a_kernel_without_seccomp_landlock_or_locked_memory(proxy):
    calls = "seccomp,prctl,landlock_create_ruleset,mlock"
    lacking = {"env": {"ASAN_OPTIONS": "detect_leaks=0"},
               # Each process's first prctl, which forbids core dumps, still works.
               "wrapper": ["strace", "-f", "-o", "/dev/null", "-e", f"trace={calls}",
                           "-e", "inject=seccomp,landlock_create_ruleset,mlock:error=ENOSYS",
                           "-e", "inject=prctl:error=EINVAL:when=3+"]}
    faults = doctor(proxy, **lacking)
    assert "seccomp: optional" in fault(faults, "confinement", "failed", "seccomp")["remedy"]
    fault(faults, "confinement", "warning", "no Landlock")
    fault(faults, "memory", "warning", "swap")

    proxy.write_policy([], confinement={"seccomp": "optional"})
    fault(doctor(proxy, **lacking), "confinement", "warning", "seccomp")


def test_a_missing_helper(proxy):
    shutil.copy(proxy.build / "vaultproxy", proxy.root)
    proxy.build = proxy.root
    # Hides one that is installed.
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/usr/local"]
    fault(doctor(proxy, wrapper=wrapper), "helper", "warning", "vaultproxy-helper")


def test_bubblewrap_missing_too_old_or_without_namespaces(proxy):
    old = proxy.root / "bwrap"
    fault(doctor(proxy, env={"VAULTPROXY_BWRAP": str(old)}), "bubblewrap", "warning", "missing")
    old.write_text("#!/bin/sh\necho 'bwrap: Unknown option --ro-bind-fd' >&2; exit 1\n")
    old.chmod(0o755)
    fault(doctor(proxy, env={"VAULTPROXY_BWRAP": str(old)}), "bubblewrap", "warning", "Unknown")
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    fault(doctor(proxy, wrapper=wrapper), "bubblewrap", "warning", "max_user_namespaces")


def test_a_bubblewrap_that_follows_links_or_whose_children_lose_capabilities(proxy):
    bwrap = proxy.root / "bwrap"

    def faults_with(script):
        bwrap.write_text(f'#!/bin/bash\n{script}\nexec /usr/bin/bwrap "$@"\n')
        bwrap.chmod(0o755)
        return doctor(proxy, env={"VAULTPROXY_BWRAP": str(bwrap)})

    version = '[ "$1" != --version ] || exec echo bubblewrap '
    for old in "0.8.0", "0.11.2":
        found = fault(faults_with(version + old), "bubblewrap", "warning", "CVE-2026-87766")
        assert old in found["detail"] and "0.12" in found["remedy"]
    assert faults_with(version + "1.0.0") == []
    found = fault(faults_with('set -- "${@/--cap-add/--cap-drop}"'), "bubblewrap", "warning",
                  "not permitted")
    assert "AppArmor" in found["remedy"]
