"""The tutorial and each guide's opening example, typed into a shell as they are written there.

A `yaml` block that opens with POLICY is saved as the policy. In a `console` block, each line after
`$ ` is a command, and the lines below it are what it must print, with `...` for any text. The hosts
that a page calls are replaced by origins on loopback.
"""

import contextlib
import json
import re
import shutil
import subprocess
import types

import pytest

from harness import PATIENCE, SOURCE, closed_port, make_secret, respond, wait_for
from harness.git import GitServer
from harness.plain_tcp.redis import start_redis
from harness.process import assert_no_sanitizer_report

POLICY = "# ~/.config/vaultproxy/config.yaml\n"
ID = r"\b[sa]-[0-9a-f]{16}\b"
# These differ from run to run: ids of sessions, approvals and requests, and times.
VARYING = rf"{ID}|\b[0-9a-f]{{24}}\b|\d{{4}}-\d\d-\d\dT[\d:.]+Z"


def squeezed(text):
    return " ".join(text.split())


class Reader:
    """Follows a page in one shell. `typed` is the answer to any question for a secret."""

    def __init__(self, user, origin, authority):
        self.user, self.make_origin = user, origin
        self.ca_file = shutil.copy(authority.path, user.house / "origins.pem")
        self.typed, self.origins, self.ids, self.serving = make_secret(), {}, {}, False
        env = {name: value for name, value in user.env.items()
               if not name.startswith("VAULTPROXY_")}
        env["PATH"] = f"{user.build}:{env['PATH']}"
        self.shell = user.spawn("bash", env=env, stdin=subprocess.PIPE)
        self.enter("trap 'kill $(jobs -p); wait' EXIT")

    def close(self):
        self.shell.communicate(timeout=PATIENCE)
        for log in self.user.house.rglob("serve.log"):
            assert_no_sanitizer_report(log.read_text())

    def host(self, name, handler):
        self.origins[name] = self.make_origin(f"{name.split('.')[0]}.test", handler)
        return self.origins[name]

    def to_loopback(self, text):
        for name, origin in self.origins.items():
            text = text.replace(name, origin.authority)
        return text

    def from_loopback(self, text):
        for name, origin in self.origins.items():
            text = text.replace(origin.authority, name).replace(origin.host, name)
        return text

    def enter(self, command):
        """Runs a command, and returns what it printed."""
        output, done = self.user.house / "output", self.user.house / "done"
        self.shell.stdin.write(f"{{ {command}\n}} <<<'{self.typed}' >{output} 2>&1; : >{done}\n")
        self.shell.stdin.flush()
        wait_for(done.exists, command)
        done.unlink()
        if command.endswith("&"):
            self.serving, log = True, self.user.work / "serve.log"
            wait_for(lambda: log.exists() and "listening on" in log.read_text(), "the proxy")
        elif not self.serving:
            # The proxy that `run` started stops a moment after it, and would keep the old policy.
            socket = self.user.house / ".local/state/vaultproxy/control.sock"
            wait_for(lambda: not socket.exists(), "the proxy of `run` to stop")
        return output.read_text()

    def save_policy(self, text):
        hosts = json.dumps({origin.host: "127.0.0.1" for origin in self.origins.values()})
        (self.user.house / ".config/vaultproxy/config.yaml").write_text(
            f"{self.to_loopback(text)}listen: 127.0.0.1:0\n"
            f"upstream: {{ca_file: {self.ca_file}, hosts: {hosts}}}\n")

    def check(self, command, expected):
        printed = self.enter(self.to_loopback(re.sub(ID, lambda id: self.ids[id[0]], command)))
        assert_no_sanitizer_report(printed)
        assert self.typed not in printed
        self.ids.update(zip(re.findall(ID, expected), re.findall(ID, printed)))
        wanted, got = (squeezed(re.sub(VARYING, "#", text))
                       for text in (expected, self.from_loopback(printed)))
        pattern = ".*".join(re.escape(part.strip()) for part in wanted.split("..."))
        assert re.fullmatch(pattern, got), f"$ {command}\n{printed}"

    def follow(self, text):
        blocks = re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
        assert "console" in dict(blocks)
        for language, block in blocks:
            if block.startswith(POLICY):
                self.save_policy(block)
            else:
                assert language == "console"
                for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                    self.check(*step.split("\n", 1))

    def follow_guide(self, name, edit=str):
        example = (SOURCE / f"docs/guides/{name}.md").read_text().split("\n## ")[1]
        self.enter("vaultctl init")
        self.follow(edit(example))


@pytest.fixture
def reader(user, origin, authority):
    with contextlib.closing(Reader(user, origin, authority)) as made:
        yield made


def test_the_tutorial(reader):
    replies = {"/user": '{"login": "octocat"}\n', "/rate_limit": '{"rate": {"limit": 5000}}\n'}
    api = reader.host("api.github.com", lambda exchange: exchange.respond(replies[exchange.target]))

    # The first step needs a terminal, so test_readme.py types it.
    steps = (SOURCE / "docs/start/tutorial.md").read_text().partition("\n## 2. ")[2]
    # The preset would seal the token to GitHub, and not to the origin that stands for it here.
    reader.follow(steps.replace("--preset github\n", "--host api.github.com\n"))

    assert [(each.target, each.headers.get("Authorization")) for each in api.requests] == [
        (target, f"Bearer {reader.typed}") for target in replies]


def test_agents(reader):
    reader.follow_guide("agents")


def test_policy(reader):
    reader.follow_guide("policy")


def test_credentials(reader):
    api = reader.host("api.example.com", lambda exchange: exchange.respond(
        json.dumps({"you_sent": exchange.headers.get("X-Api-Key")})))
    reader.follow_guide("credentials")
    assert [each.headers.get("X-Api-Key") for each in api.requests] == [reader.typed]


def test_data_flow(reader):
    search = reader.host("search.example.com", respond("3 results\n"))
    reader.host("git.example.com", respond("the plan\n"))
    reader.follow_guide("data-flow")
    assert search.targets == ["/?q=parsers"]


def test_approvals(reader):
    api = reader.host("api.example.com", respond('{"merged": true}'))
    reader.follow_guide("approvals")
    assert api.targets == ["/pulls/7/merge"]


def test_protocols(reader, tmp_path):
    server = GitServer(tmp_path)
    server.commit({"main": b"hello\n"})
    reader.host("git.example.com", server)
    reader.typed = server.password
    reader.follow_guide("protocols")
    assert server.git("branch", "--format=%(refname:short)").split() == ["agent/fix", "main"]


def test_sandbox(reader):
    api = reader.host("api.example.com", respond("ok\n"))
    other = reader.host("other.example.com", respond("ok\n"))
    reader.follow_guide("sandbox")
    assert api.targets == ["/", "/"] and other.connections == []


def test_clients(reader):
    api = reader.host("api.example.com", respond("ok\n"))
    reader.follow_guide("clients")
    assert api.targets == ["/", "/"]


def test_troubleshooting(reader):
    api = reader.host("api.example.com", respond("ok\n"))
    reader.follow_guide("troubleshooting")
    assert api.connections == []


def test_audit(reader):
    api = reader.host("api.example.com", respond("ok\n"))
    reader.follow_guide("audit")
    assert api.connections == []


def test_tokens(reader):
    api = reader.host("api.example.com", respond(
        '{"model": "claude-x", "usage": {"input_tokens": 25, "output_tokens": 70}}\n'))
    reader.follow_guide("tokens")
    assert api.targets == ["/v1/messages"]


def test_beyond_http(reader, tmp_path):
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(closed_port("127.0.0.4"))
        start_redis(stack, tmp_path, "cache", "127.0.0.1", port)
        reader.origins["cache.example.com"] = types.SimpleNamespace(host="cache.test",
                                                                    authority="cache.test")
        reader.follow_guide("beyond-http", lambda text: text.replace("6379", str(port)))


def test_every_guide_opens_with_an_example_that_is_run():
    for page in SOURCE.glob("docs/guides/*.md"):
        assert page.read_text().split("\n## ")[1].startswith("Example\n"), page
        # The example of ci.md is a script, which sandbox/test_run.py runs.
        assert page.stem == "ci" or f"test_{page.stem.replace('-', '_')}" in globals()
