"""Debian 13 under QEMU, whose one cable leads to a network namespace of the test's own."""

import base64
import ipaddress
import pathlib
import subprocess
import tempfile

from harness import SOURCE, DnsServer, Origin
from harness.kubernetes.node_network import ELSEWHERE, NAME_SERVER, NODE, ORIGIN, NodeNetwork
from qemu import Guest

CACHE = SOURCE / "build/kubelet"
IMAGE = "registry.example.com/vaultproxy:0.1.0"
WORKLOAD = "registry.example.com/workload:1"
# All are reserved for documentation.
OUTSIDE, PODS, SERVICES = "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"
HOST, GUEST = NODE[4], "192.0.2.10"


class Outside(NodeNetwork):
    """What the guest can reach: a name server, the allowed origin, and one that nothing allows."""

    def __init__(self, stack, authority):
        super().__init__()
        stack.callback(self.close)
        self.authority = authority
        self.ip("tuntap add guest mode tap", "link set guest master pods up",
                f"route add {PODS} via {GUEST}")
        ranges = [ipaddress.ip_network(each) for each in (OUTSIDE, SERVICES)]
        self.dns = self.call(DnsServer, (NAME_SERVER[4], 53), ranges)
        stack.callback(self.dns.close)
        self.origin = self._serve(stack, "api.github.com", ORIGIN[4])
        self.other = self._serve(stack, "other.example.com", ELSEWHERE[4])

    def _serve(self, stack, host, address):
        self.dns.set(host, address)
        origin = self.call(Origin, host, certificate=self.authority.issue(host), address=address,
                           port=443)
        stack.callback(origin.close)
        return origin


def make_disk(disk, files):
    """FILES maps paths in the guest to what is copied there."""
    assert CACHE.is_dir(), f"{CACHE} is missing: `scripts/test kubelet` makes it"
    with tempfile.TemporaryDirectory(dir=CACHE) as directory:
        root = pathlib.Path(directory, "root")
        subprocess.run(["cp", "--archive", "--link", CACHE / "guest", root], check=True)
        images = {name: CACHE / name for name in ("vaultproxy.tar", "workload.tar")}
        for path, source in {"init": SOURCE / "tests/kubelet/init", **images, **files}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "--archive", source, root / path], check=True)
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum",
                        "-d", root, disk, "8G"], check=True)


class Machine(Guest):
    patience = 900

    def __init__(self, stack, directory, outside, files):
        self.console = directory / "console"
        make_disk(directory / "disk", files)
        self.process = stack.enter_context(outside.call(
            subprocess.Popen,
            ["qemu-system-x86_64", "-machine", "q35", "-accel", "tcg", "-cpu", "Nehalem",
             "-m", "3072", "-nodefaults", "-display", "none", "-no-reboot",
             "-netdev", "tap,id=cable,ifname=guest,script=no,downscript=no",
             "-device", "virtio-net-pci,netdev=cable,romfile=", "-device", "virtio-rng-pci",
             "-drive", f"file={directory}/disk,format=raw,if=none,id=disk,cache=unsafe",
             "-device", "nvme,drive=disk,serial=1",
             "-serial", f"file:{self.console}", "-serial", "stdio",
             "-kernel", next(CACHE.glob("guest/boot/vmlinuz-*")),
             "-append", "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 "
                        "mitigations=off cryptomgr.notests init_on_alloc=0 audit=0"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True))
        stack.callback(self.process.kill)
        self.answer()
        (directory / "disk").unlink()
        self.sh(f"""ip address add {GUEST}/24 dev eth0; ip link set eth0 up
            ip route add default via {HOST}
            echo nameserver {NAME_SERVER[4]} >/etc/resolv.conf
            echo 127.0.0.1 localhost >/etc/hosts
            echo root:x:0:0::/root:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group
            tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id""")

    def write(self, path, text):
        self.sh(f"mkdir -p $(dirname {path})\n"
                f"echo {base64.b64encode(text.encode()).decode()} | base64 -d >{path}")

    def start(self, name, arguments=""):
        self.sh(f"{name} {arguments} >/var/log/{name} 2>&1 &")
