"""Each program links only what its job needs, and the keeper's children are of its own build."""

import os
import re
import shutil
import signal

import pytest

from harness import procfs, run
from harness.process import SOURCE, release_directory

# The toolchain decides these, and llhttp is shared only where the system has it so.
TOOLCHAIN = {"c", "m", "gcc_s", "stdc++", "asan", "ubsan", "tsan", "llhttp"}
CORE = {"crypto", "sodium", "yaml-0", "jansson", "event_core-2"}
CODINGS = {"z", "brotlidec", "zstd"}
NEEDED = {
    "vaultproxy-keeper": CORE | {"sqlite3", "z"},  # It searches its own gzipped logs.
    "vaultproxy-gateway": CORE | CODINGS | {"ssl", "cares", "nghttp2", "hs", "isal", "seccomp",
                                            "idn"},
}


def output(*command):
    return run(command, env={"PATH": os.environ["PATH"], "LC_ALL": "C"}).stdout


def needed(program):
    headers = output("objdump", "-p", release_directory() / program)
    return set(re.findall(r"NEEDED +lib([^.\s]+)", headers))


def symbols(*files):
    listing = output("nm", "--defined-only", "--extern-only", "--format=just-symbols", *files)
    return {name for name in listing.split() if not name.startswith("_") and name != "main"}


@pytest.mark.parametrize("program", NEEDED)
def test_a_program_links_only_the_libraries_on_its_list(program):
    assert needed(program) - TOOLCHAIN == NEEDED[program]


def test_the_keeper_maps_at_most_ten_libraries():
    listing = output("ldd", release_directory() / "vaultproxy-keeper")
    mapped = set(re.findall(r"lib([^.\s]+)\S* =>", listing))
    if mapped & {"asan", "tsan"}:
        mapped -= TOOLCHAIN - {"c", "m"}
    assert "sqlite3" in mapped and len(mapped - {"llhttp"}) <= 10


def test_the_gateway_has_no_code_of_the_vault_or_the_ca():
    build = release_directory()
    objects = [made for folder in ("vault", "ca") for source in (SOURCE / folder).rglob("*.c")
               if (made := build / source.relative_to(SOURCE).with_suffix(".o")).exists()]
    private = symbols(*objects)

    assert {"vault_get", "ca_free"} <= private & symbols(build / "vaultproxy-keeper")
    assert not private & symbols(build / "vaultproxy-gateway")


def test_an_installed_keeper_restarts_its_own_gateway_after_the_file_is_replaced(proxy, api):
    libexec = proxy.root / "libexec/vaultproxy"
    for directory, names in [(proxy.root / "bin", ["vaultproxy", "vaultctl"]),
                             (libexec, ["vaultproxy-keeper", "vaultproxy-gateway"])]:
        directory.mkdir(parents=True)
        for name in names:
            shutil.copy(proxy.build / name, directory)
    proxy.build = proxy.root / "bin"
    session = proxy.serve([api.rule()])
    (libexec / "vaultproxy-gateway").unlink()
    shutil.copy("/bin/false", libexec / "vaultproxy-gateway")

    os.kill(proxy.gateway_pid, signal.SIGKILL)
    proxy.wait_audit("gateway_exit", 1)

    assert session.get(api.url()).status == 200
    assert procfs.status(proxy.process.pid)["Name"] == "vaultproxy"
    assert procfs.status(proxy.gateway_pid)["Name"] == "vaultproxy-gw"
