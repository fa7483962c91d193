"""Debian's sshd on loopback. It lets the user who runs the tests log in with the given keys."""

import getpass
import os
import subprocess

from ..origin import closed_port
from ..wait import PATIENCE, wait_for

USER = getpass.getuser()


class Sshd:
    def __init__(self, directory, host_key, keys):
        directory.mkdir()
        self.directory, self.host_key = directory, host_key
        with closed_port() as port:
            self.port = port
        (directory / "authorized").write_text("".join(key.public + "\n" for key in keys))
        (directory / "log").touch()
        (directory / "config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {host_key.path}
            AuthorizedKeysFile {directory}/authorized
            AuthenticationMethods publickey
            KexAlgorithms curve25519-sha256,diffie-hellman-group-exchange-sha256
            PidFile none
            StrictModes no
            PermitUserRC no
            SetEnv HOME={directory}
            Subsystem sftp internal-sftp
            """)
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self._process = subprocess.Popen(
            ["/usr/sbin/sshd", "-D", "-f", directory / "config", "-E", directory / "log"])
        wait_for(lambda: "Server listening" in self.log, "sshd to listen")

    @property
    def log(self):
        return (self.directory / "log").read_text()

    @property
    def logins(self):
        return self.log.count("Accepted publickey")

    def close(self):
        self._process.terminate()
        self._process.wait(PATIENCE)
