"""A disk that stalls or fails holds up only what needs it."""

import concurrent.futures
import contextlib
import json
import pathlib

import pytest

from harness import run, wait_for


class Disk:
    """The other end of slow_disk.c."""

    def __init__(self, directory):
        self.directory = directory

    @contextlib.contextmanager
    def told_to(self, verb, name):
        (self.directory / f"{verb}.{name}").touch()
        try:
            yield
        finally:
            (self.directory / f"{verb}.{name}").unlink()

    def wait_held(self, name):
        wait_for((self.directory / f"held.{name}").exists, f"the proxy to wait for {name}")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("disk") / "slow_disk.so"
    run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", path,
         pathlib.Path(__file__).with_name("slow_disk.c")], env={"PATH": "/usr/bin:/bin"})
    return path


@pytest.fixture
def disk(library, tmp_path):
    (tmp_path / "disk").mkdir()
    return Disk(tmp_path / "disk")


@pytest.fixture
def serve(proxy, library, disk):
    def start(rules, **settings):
        proxy.write_policy(rules, **settings)
        sanitizer = proxy.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        return proxy.launch(wrapper=["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={sanitizer}",
                                     f"SLOW_DISK={disk.directory}"]).session()
    return start


def post(session, api, path="/"):
    return session.request("POST", api.url(path), body=b"{}").verdict


def verify(proxy, *files):
    return json.loads(proxy.vaultctl("audit", "verify", "--json", *files).stdout)


def test_requests_go_on_during_a_sync_and_the_checkpoint_and_stopping_wait(proxy, api, serve, disk):
    session = serve([api.rule()])
    log, old = proxy.home / "audit.jsonl", proxy.home / "audit.old"
    with disk.told_to("hold", old.name):
        with disk.told_to("hold", log.name):
            unsynced = proxy.audit(signatures=True)[-1]["seq"] + 1
            assert post(session, api) == (200, None)
            disk.wait_held(log.name)
            assert post(session, api) == (200, None)
            assert post(proxy.session(), api) == (200, None)
            assert verify(proxy)["checkpoint_seq"] < unsynced

            log.rename(old)
            assert post(session, api, "/rotated") == (200, None)
            first_of_new_file = proxy.wait_audit("start", path="/rotated")[0]["seq"]
        disk.wait_held(old.name)
        assert post(session, api) == (200, None)
        proxy.process.terminate()
        proxy.wait_audit("shutdown")
        assert verify(proxy, old, log)["checkpoint_seq"] < first_of_new_file
        assert proxy.process.poll() is None
    proxy.wait()
    assert verify(proxy, old, log)["checkpoint_seq"] == proxy.audit(signatures=True)[-1]["seq"]
    assert len(api.requests) == 5


def test_a_failed_sync_refuses_requests_until_one_succeeds(proxy, api, serve, disk):
    session = serve([api.rule()])

    def is_writable():
        return proxy.control("GET", "/v1/status").json()["audit_writable"]

    with disk.told_to("fail", "audit.jsonl"):
        unsynced = proxy.audit(signatures=True)[-1]["seq"] + 1
        session.get(api.url())
        wait_for(lambda: not is_writable(), "the failure")
        assert post(session, api, "/refused") == (503, "audit_unavailable")
        assert verify(proxy)["checkpoint_seq"] < unsynced
    wait_for(lambda: post(session, api) == (200, None), "a sync that succeeds")
    assert "/refused" not in api.targets and "cannot sync the audit log" in proxy.log


def test_requests_go_on_while_the_vault_or_a_capture_waits(proxy, api, serve, disk):
    key = proxy.vaultctl("forensics", "keygen", proxy.root / "forensics.key").stdout.strip()
    session = serve([api.rule(forensics=True)], forensics={"public_key": key})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with disk.told_to("hold", "vault.db-wal"), disk.told_to("hold", "draft"):
            creation = pool.submit(proxy.control, "POST", "/v1/sessions", {"profile": "default"})
            disk.wait_held("vault.db-wal")
            assert post(session, api) == (200, None)
            disk.wait_held("draft")
            assert post(session, api) == (200, None)
            assert not creation.done()
        assert creation.result().status == 201
    proxy.stop()
    assert len(json.loads(proxy.vaultctl("forensics", "list", "--json").stdout)) == 2
