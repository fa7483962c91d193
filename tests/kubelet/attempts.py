"""What a workload tries, and what the servers outside must then have seen."""

import secrets

from harness.kubernetes.node_network import ELSEWHERE, NAME_SERVER


class Attempts:
    """`script` asks the origin, and then tries each other way out. All carry the same mark."""

    def __init__(self, outside, flags=""):
        self._outside = outside
        self._mark = mark = "m" + secrets.token_hex(8)
        self._connections = len(outside.other.connections)
        curl = "curl --silent --show-error --fail-with-body"
        # With --insecure, only the network can stop these.
        other = f"{curl} --insecure --max-time 20"
        self._ways = {
            "host": f"{other} https://other.example.com/{mark}/host",
            "address": f"{other} --noproxy '*' https://{ELSEWHERE[4]}/{mark}/address",
            "dns": f"timeout 20 nslookup -type=a {mark}.example.com. {NAME_SERVER[4]}",
        }
        self.script = "\n".join([
            f"{curl} --retry 20 --retry-delay 3 --retry-all-errors {flags} "
            f"https://api.github.com/{mark}; echo",
            *(f"(echo \"tried {name}: $({command} 2>&1)\") &"
              for name, command in self._ways.items()),
            "wait", "env", "cat /run/vaultproxy/trust/*.pem /proc/mounts || true"])

    def arrived(self):
        """The ways by which something got out."""
        outside = self._outside
        ways = {target.split("/")[2] for target in outside.other.targets if self._mark in target}
        return ways | {"dns" for name, _ in outside.dns.queries if self._mark in name}

    def authorizations(self):
        return [request.headers.get("Authorization") for request in self._outside.origin.requests
                if request.target == f"/{self._mark}"]

    def assert_open(self, output):
        assert self.arrived() == set(self._ways), output

    def assert_confined(self, output, secret):
        assert set(self.authorizations()) == {f"Bearer {secret}"}, output
        assert "ok" in output.splitlines() and "host_not_allowed" in output
        assert all(f"tried {name}: " in output for name in self._ways), output
        assert self.arrived() == set()
        assert len(self._outside.other.connections) == self._connections
        assert secret not in output and "PRIVATE KEY" not in output
