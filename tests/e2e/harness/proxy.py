"""The operator's side: the real binaries on a state directory of their own."""

import json
import os
import re
import secrets
import select
import signal
import socket
import subprocess
import threading

import yaml

from . import procfs
from .client import Client, request_bytes
from .process import assert_no_sanitizer_report, clean_environment, run
from .session import Session
from .wait import PATIENCE, wait_for
from .wire import Response, Stream


def make_secret():
    return "tok_" + secrets.token_hex(20)


def _flags(options):
    """host=[a, b], shared=True becomes --host a --host b --shared. An Origin gives its dest."""
    words = []
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            flag = "--" + name.replace("_", "-")
            words += [flag] if value is True else [flag, getattr(value, "dest", value)]
    return words


class Proxy:
    """`home`, `config` and `key_file` are paths under `root`; `env` points the binaries at them."""

    def __init__(self, root, build, authority, dns):
        self.root = root
        self.build = build
        self.home = root / "state"
        self.config = root / "config" / "config.yaml"
        self.key_file = root / "config" / "master.key"
        self.env = clean_environment(root, VAULTPROXY_HOME=self.home, VAULTPROXY_CONFIG=self.config,
                                     VAULTPROXY_KEY_FILE=self.key_file)
        self.process = None
        self.addresses = []
        self._authority = authority
        self._dns = dns
        self._output = {"stdout": [], "stderr": []}
        self._readers = []
        self._clients = []
        self._gateways = []

    # Commands. The options are those of process.run: stdin, status, and so on.

    def vaultctl(self, *arguments, env=None, **options):
        return run([self.build / "vaultctl", *arguments], env=env or self.env, **options)

    def vaultproxy(self, *arguments, env=None, **options):
        return run([self.build / "vaultproxy", *arguments], env=env or self.env, **options)

    def init(self):
        self.vaultctl("init")
        return self

    def put(self, name, host, secret=None, **flags):
        """Stores a credential for HOST (an Origin, a destination or a list) and returns it."""
        secret = secret or make_secret()
        self.vaultctl("put", name, *_flags({"host": host, **flags}), stdin=secret)
        return secret

    def session(self, profile="default", **flags):
        flags = _flags({"profile": profile, "json": True, **flags})
        return Session(self, json.loads(self.vaultctl("session", "create", *flags).stdout))

    # Policy

    def write_policy(self, rules=None, **settings):
        """Writes a policy: RULES are those of the profile "default", SETTINGS are top-level keys.

        Write `global_` for `global`. `upstream` is merged into the settings that keep the proxy on
        loopback.
        """
        upstream = {"ca_file": str(self._authority.path), "nameservers": [self._dns.address]}
        if self._dns.pinned:
            upstream["hosts"] = self._dns.pinned
        policy = {"listen": "127.0.0.1:0", "workers": 1}
        policy.update({key.rstrip("_"): value for key, value in settings.items()})
        policy["upstream"] = {**upstream, **settings.get("upstream", {})}
        if rules is not None:
            policy["profiles"] = {"default": {"rules": rules}, **settings.get("profiles", {})}
        self.config.parent.mkdir(exist_ok=True)
        # The trip through JSON unshares objects, which would be written as YAML aliases.
        self.config.write_text(
            yaml.dump(json.loads(json.dumps(policy)), Dumper=yaml.CSafeDumper, sort_keys=False))

    def reload(self, rules=None, **settings):
        """Writes the policy if one is given, sends SIGHUP, and returns the reload's audit line."""
        if rules is not None or settings:
            self.write_policy(rules, **settings)
        earlier = len(self.audit("reload"))
        self.process.send_signal(signal.SIGHUP)
        return self.wait_audit("reload", earlier + 1)[-1]

    # vaultproxy serve

    def start(self, rules=None, **settings):
        """Writes the policy if one is given, and starts to serve."""
        if rules is not None or settings:
            self.write_policy(rules, **settings)
        return self.launch()

    def serve(self, rules, **settings):
        """Starts to serve RULES, and returns a session that has them."""
        return self.start(rules, **settings).session()

    def launch(self, *arguments, stdin="", wrapper=(), **options):
        """Runs `WRAPPER... vaultproxy serve ARGUMENTS...` until it listens. OPTIONS go to Popen."""
        assert self.process is None, "the proxy is already running"
        listen = yaml.load(self.config.read_text(), yaml.CSafeLoader).get("listen")
        expected = len(listen) if isinstance(listen, list) else 1
        earlier = len(self.log)
        self.process = subprocess.Popen(
            [*wrapper, self.build / "vaultproxy", "serve", *arguments], env=self.env, cwd=self.root,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
            errors="backslashreplace", **options)
        self._readers = [threading.Thread(target=self._collect, daemon=True,
                                          args=[getattr(self.process, name), lines])
                         for name, lines in self._output.items()]
        for reader in self._readers:
            reader.start()
        with self.process.stdin as pipe:
            pipe.write(stdin)

        def listening():
            if self.process.poll() is not None:
                raise AssertionError(f"serve exited with {self.wait(None)}:\n{self.log}")
            found = re.findall(r"listening on \[?([0-9a-f.:]+)\]?:(\d+)", self.log[earlier:])
            return len(found) >= expected and found

        self.addresses = [(host, int(port)) for host, port in wait_for(listening, "a listener")]
        self._note_gateways()
        return self

    def _note_gateways(self):
        """Must be called while serve runs, since an orphan cannot be told from another's."""
        if self.process.poll() is None:
            self._gateways += procfs.open_gateways(self.process.pid)

    def _end_gateways(self, patience):
        """Returns whether one was still running after PATIENCE seconds, and had to be killed."""
        handles, self._gateways, outlived = self._gateways, [], False
        for handle in handles:
            if not select.select([handle], [], [], patience)[0]:
                outlived = True
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                select.select([handle], [], [], PATIENCE)
            os.close(handle)
        return outlived

    def wait(self, status=0, gateway_patience=PATIENCE):
        """Waits for serve and its gateway to end, and asserts the exit STATUS (None: any)."""
        self._note_gateways()
        process, self.process = self.process, None
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            outlived = self._end_gateways(gateway_patience)
            for reader in self._readers:
                reader.join(PATIENCE)
        assert not outlived, "the gateway outlived serve"
        assert not any(reader.is_alive() for reader in self._readers), "a helper outlived serve"
        assert_no_sanitizer_report(self.log)
        assert status in (None, process.returncode), (
            f"serve exited with {process.returncode}:\n{self.log}")
        return process.returncode

    def stop(self):
        """Closes the test's clients, so that there is nothing to drain, and sends SIGTERM."""
        while self._clients:
            self._clients.pop().close()
        self._note_gateways()
        self.process.terminate()
        self.wait()

    def kill(self, **options):
        self._note_gateways()
        self.process.kill()
        self.wait(-signal.SIGKILL, **options)

    def restart(self):
        """The port changes. A Session's own requests follow it, and its environment does not."""
        self.stop()
        return self.start()

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            print(self.log, end="")  # pytest shows this if the test failed.

    @staticmethod
    def _collect(pipe, lines):
        with pipe:
            for line in pipe:
                lines.append(line)

    # Looking at it

    @property
    def log(self):
        """All that serve has written to standard error, across restarts."""
        return "".join(self._output["stderr"])

    @property
    def stdout(self):
        return "".join(self._output["stdout"])

    def wait_log(self, text):
        wait_for(lambda: text in self.log, f"{text!r} in the log")

    @property
    def address(self):
        return self.addresses[0]

    def client(self, address=None, **options):
        """A new connection to the proxy, which has sent nothing yet."""
        self._clients.append(Client(address or self.address, **options))
        return self._clients[-1]

    def control(self, method, path, body=None):
        """Calls the control API. BODY is sent as JSON unless it is bytes."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        headers = {} if body is None else {"Content-Type": "application/json"}
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(PATIENCE)
            sock.connect(str(self.home / "control.sock"))
            stream = Stream(sock)
            stream.send(request_bytes(method, path, "localhost", headers, body))
            response = Response(stream.read_until(b"\r\n\r\n"))
            return response if response.status == 204 else stream.read_body(response)

    @property
    def gateway_pid(self):
        return self.control("GET", "/v1/status").json()["gateway_pid"]

    def pids(self, name):
        """The processes below serve that are called NAME."""
        return [pid for pid in procfs.descendants(self.process.pid)
                if procfs.status(pid)["Name"] == name]

    def stored_bytes(self):
        """The contents of every file in the state directory."""
        return b"".join(path.read_bytes() for path in self.home.iterdir() if path.is_file())

    def audit(self, event=None, *, signatures=False, **fields):
        """The whole lines now in the audit log that have this EVENT and these FIELDS.

        Signatures come on a timer, so they are left out unless they are asked for.
        """
        path = self.home / "audit.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        wanted = {"event": event, **fields} if event else fields
        return [line for line in map(json.loads, lines)
                if all(line.get(key) == value for key, value in wanted.items())
                and (signatures or event or line["event"] != "log_signed")]

    def wait_audit(self, event="request", count=1, **fields):
        """Waits until at least COUNT lines match, and returns all that do."""
        def enough():
            lines = self.audit(event, **fields)
            return len(lines) >= count and lines
        return wait_for(enough, f"{count} audit lines of {event} with {fields}")
