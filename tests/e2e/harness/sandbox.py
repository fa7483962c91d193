"""`vaultproxy run` as an ordinary user, even when the tests run as root."""

import contextlib
import fcntl
import os
import pathlib
import pwd
import shutil
import subprocess
import tempfile
import types

from . import procfs
from .process import build_directory, run
from .proxy import Proxy
from .wait import wait_for

NOBODY = pwd.getpwnam("nobody")
AS_USER = ({"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
           if os.getuid() == 0 else {})


class User(Proxy):
    """A Proxy whose commands a user runs. `house` is their home, and `work` their checkout."""

    def __init__(self, root, build, authority, dns):
        # The user may be unable to reach the originals.
        (root / "bin").mkdir()
        names = ["vaultproxy", "vaultctl"]
        if not (root / "libexec").exists():
            names += ["vaultproxy-keeper", "vaultproxy-gateway", "vaultproxy-helper"]
        for name in names:
            shutil.copy(build / name, root / "bin")
        trusted = types.SimpleNamespace(path=shutil.copy(authority.path, root / "origins.pem"))
        super().__init__(root, root / "bin", trusted, dns)
        self.house = root / "house"
        self.work = self.house / "project"
        self.work.mkdir(parents=True)
        self.env["HOME"] = str(self.house)
        self._started = []

    def _own(self):
        """Gives the user what the test has written."""
        if AS_USER:
            subprocess.run(["chown", "-Rfh", "--from=0", f"{NOBODY.pw_uid}:{NOBODY.pw_gid}",
                            self.root])

    def host(self, *command, **options):
        """Runs a command as the user, outside any sandbox. The options are process.run's."""
        self._own()
        return run(command, **{"env": self.env, "cwd": self.work, **AS_USER, **options})

    def spawn(self, *command, **options):
        self._own()
        options = {"env": self.env, "cwd": self.work, "stdin": subprocess.DEVNULL, "text": True,
                   "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **AS_USER, **options}
        self._started.append(subprocess.Popen(command, **options))
        return self._started[-1]

    def vaultctl(self, *arguments, **options):
        return self.host(self.build / "vaultctl", *arguments, **options)

    def vaultproxy(self, *arguments, **options):
        return self.host(self.build / "vaultproxy", *arguments, **options)

    def launch(self, *arguments, **options):
        self._own()
        return super().launch(*arguments, **AS_USER, **options)

    def run_line(self, *command, flags=(), profile="default"):
        return [self.build / "vaultproxy", "run", "--profile", profile, *flags, "--", *command]

    def run(self, *command, flags=(), profile="default", **options):
        return self.host(*self.run_line(*command, flags=flags, profile=profile), **options)

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def begin(self, script, **options):
        """Starts a sandbox, and returns it and its session's id once SCRIPT has a line of output.

        The script must end that line itself, with `echo`.
        """
        line = self.run_line("sh", "-ec", f'printf "$VAULTPROXY_SESSION"; {script}', **options)
        process = self.spawn(*line, stdin=subprocess.PIPE)
        session = process.stdout.readline().strip()
        assert session, process.stderr.read()
        return process, session

    def is_served(self):
        with open(self.home / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def close(self):
        for process in self._started:
            with process:
                process.kill()
        super().close()
        # A `run` that a shell or tmux started is no child of ours, and writes state as it ends.
        wait_for(lambda: not procfs.started_from(self.build), "the user's programs to end")
        if (self.home / "lock").exists():
            wait_for(lambda: not self.is_served(), "the proxy that `run` started to stop")


@contextlib.contextmanager
def make_user(authority, dns):
    """A User, for whom `vaultctl init` has run."""
    with tempfile.TemporaryDirectory(prefix="vp-", dir="/tmp") as root:
        made = User(pathlib.Path(root), build_directory(), authority, dns)
        with contextlib.closing(made):
            yield made.init()
