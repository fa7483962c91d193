"""Debian's kernel under QEMU, with cgroup v2, no network device and the programs under test."""

import base64
import os
import pathlib
import re
import select
import shutil
import subprocess

HERE = pathlib.Path(__file__).resolve().parent
BUILD = pathlib.Path(os.environ.get("VAULTPROXY_RELEASE_BUILD", HERE.parents[1] / "build"))
GUEST = pathlib.Path(os.environ.get("VAULTPROXY_GUEST", BUILD / "guest"))
PROGRAMS = ["/usr/bin/bwrap", "/usr/bin/setpriv", "/usr/bin/setfattr", "/usr/bin/systemd-run",
            "/usr/bin/systemctl", "/usr/bin/dbus-daemon", "/lib/systemd/systemd"]
USER_UNITS = {
    "default.target": "[Unit]\nWants=dbus.socket\n",
    "dbus.socket": "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=%t/bus\n",
    "dbus.service": "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/usr/bin/dbus-daemon "
                    "--session --address=systemd: --nofork --systemd-activation\n",
}


def place(root, path, source=None, text=None):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        shutil.copy(source or path, target)
    else:
        target.write_text(text)


def place_program(root, path, source):
    place(root, path, source)
    needs = subprocess.run(["ldd", source], capture_output=True, text=True, check=True).stdout
    for library in re.findall(r"(/\S+) \(0x", needs):
        place(root, library)


def make_initramfs(root, archive):
    busybox = next(GUEST.glob("**/bin/busybox"))
    place(root, "/bin/busybox", busybox)
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    # Debian 13's systemd starts each service through one more program.
    for path in [*PROGRAMS, *pathlib.Path("/lib/systemd").glob("systemd-executor")]:
        place_program(root, path, path)
    for name in "vaultproxy", "vaultctl", "vaultproxy-keeper", "vaultproxy-gateway":
        place_program(root, f"/usr/bin/{name}", BUILD / name)
    for name, text in USER_UNITS.items():
        place(root, f"/etc/systemd/user/{name}", text=text)
    for path in "/etc/ssl/certs/ca-certificates.crt", "/usr/share/dbus-1/session.conf":
        place(root, path)
    place(root, "/init", HERE / "init")
    place(root, "/etc/passwd", text="root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n")
    place(root, "/etc/group", text="root:x:0:\nuser:x:1000:\n")
    place(root, "/etc/machine-id", text=os.urandom(16).hex() + "\n")
    subprocess.run(["sh", "-c", 'find . | "$0" cpio -o -H newc -R 0:0 >"$1"', busybox, archive],
                   cwd=root, check=True)


class Guest:
    patience = 240

    def __init__(self, directory):
        make_initramfs(directory / "root", directory / "initramfs")
        self.console = directory / "console"
        self.process = subprocess.Popen(
            ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "768", "-nodefaults",
             "-nic", "none", "-display", "none", "-no-reboot",
             "-serial", f"file:{self.console}", "-serial", "stdio",
             "-kernel", next(GUEST.glob("boot/vmlinuz-*")), "-initrd", directory / "initramfs",
             "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def answer(self):
        text = b""
        while not (end := re.search(rb"^== (\d+)\n", text, re.M)):
            is_ready = select.select([self.process.stdout], [], [], self.patience)[0]
            more = self.process.stdout.read(4096) if is_ready else b""
            assert more, f"the guest is silent:\n{self.console.read_text()}"
            text += more
        output = text[:end.start()].decode().rstrip("\n")
        assert end[1] == b"0", output
        return output

    def sh(self, script):
        """Runs SCRIPT as root under `sh -e`, and returns both its outputs."""
        self.process.stdin.write(base64.b64encode(script.encode()) + b"\n")
        return self.answer()
