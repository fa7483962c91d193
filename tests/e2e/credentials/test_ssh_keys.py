"""SSH keys in the vault, and what the session's agent will and will not sign."""

import base64
import concurrent.futures
import contextlib
import json
import os

import pytest

from harness import Refusal, run, wait_for
from harness.plain_tcp.greeter import Greeter
from harness.ssh.keys import Key, bind, login, packet, sign_request, strings, unstring

SESSION_ID = os.urandom(32)
LIST = strings(b"\x0b")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    kinds = {"ed25519": ["ed25519"], "host": ["ed25519"], "other": ["ed25519"],
             "p256": ["ecdsa"], "p384": ["ecdsa", "-b384"], "p521": ["ecdsa", "-b521"],
             "rsa": ["rsa", "-b2048"], "pem": ["ecdsa", "-mPEM"], "short": ["rsa", "-b1024"]}
    return {name: Key(folder / name, *kind) for name, kind in kinds.items()}


class Server(Greeter):
    """Sends the start of a key exchange, and keeps the connection open."""

    def __init__(self):
        super().__init__()
        self.clients = contextlib.ExitStack()
        self.last_client = None

    def send(self, session, name, *packets):
        self.greeting = b"welcome\r\nSSH-2.0-test\r\n" + b"".join(packets) + b"the end"
        client = self.clients.enter_context(session.connect(f"{name}.test:{self.port}"))
        client.read_until(b"the end")
        self.last_client = client

    def bind(self, session, name, host):
        signature = host.sign(SESSION_ID)
        self.send(session, name, packet(20), packet(31, host.blob, "share", signature))
        return bind(host, SESSION_ID, signature)


@pytest.fixture
def server(dns, keys):
    dns.pinned.update({f"{name}.test": "127.0.0.1" for name in [*keys, "git", "plain", "second"]})
    with Server() as started, started.clients:
        yield started


def put(proxy, name, key, host_keys, port=22, **members):
    return proxy.control("PUT", f"/v1/credentials/{name}", {
        "kind": "ssh-key", "hosts": [f"ssh://{name}.test:{port}"], "user": "git",
        "ssh_key": key, "host_key": host_keys, **members})


def rule(name, port=22, **more):
    return {"host": f"tcp://{name}.test:{port}", "credential": name, **more}


def ask(session, body):
    return session.request("POST", "http://vaultproxy.invalid/ssh-agent", body=body,
                           headers={"Content-Type": "application/octet-stream"})


def login_outcome(session, key, host):
    answer = ask(session, bind(host, SESSION_ID) + sign_request(key, login(key, SESSION_ID, "git")))
    return "signed" if answer.status == 200 else answer.json()["error"]


def listed(session, binds=b""):
    [message] = unstring(ask(session, binds + LIST).body)
    return [name.decode() for name in unstring(message[5:])[1::2]]


def test_the_agent_signs_a_bound_login_and_nothing_else(proxy, keys, api, server):
    names = ["ed25519", "p256", "p384", "p521", "rsa", "pem"]
    proxy.start([*(rule(name, server.port) for name in names), api.rule()])
    host, other, key, rsa = keys["host"], keys["other"], keys["ed25519"], keys["rsa"]
    hosts = dict(zip(names, [host, rsa, keys["p256"], keys["p384"], keys["p521"], host]))
    for name in names:
        assert put(proxy, name, keys[name].text, hosts[name].public, server.port).status < 300
    session = proxy.session()
    bound, good = bind(host, SESSION_ID), login(key, SESSION_ID, "git", host)

    for name in names:
        binds = server.bind(session, name, hosts[name])
        for named in (hosts[name], None):
            data = login(keys[name], SESSION_ID, "git", named)
            answer = ask(session, binds + sign_request(keys[name], data))
            keys[name].verify(data, answer.body)
        starts = proxy.audit("start", operation="ssh login", credential=name, host=f"{name}.test")
        assert [(line["port"], line["name"]) for line in starts] == [(server.port, "git")] * 2
    assert listed(session) == names
    assert listed(session, bound) == ["ed25519", "pem"]
    assert listed(session, bind(other, SESSION_ID)) == []

    def signs(data, binds=bound, by=key):
        return binds + sign_request(by, data)

    refusals = [
        ("another user", signs(login(key, SESSION_ID, "root", host))),
        ("not one that is sealed", signs(login(key, SESSION_ID, "git"), bind(other, SESSION_ID))),
        ("not one that is sealed", signs(login(key, SESSION_ID, "git"), bind(rsa, SESSION_ID))),
        ("did not sign", signs(good, bind(host, SESSION_ID, other.sign(SESSION_ID)))),
        ("did not sign", signs(good, bind(host, SESSION_ID, host.sign(bytes(32))))),
        ("did not sign", signs(login(keys["p256"], SESSION_ID, "git"),
                               bind(rsa, SESSION_ID, rsa.sign(SESSION_ID, "ssh-rsa")),
                               keys["p256"])),
        ("did not bind", signs(good, b"")),
        ("forwarded", signs(good, bind(host, SESSION_ID, forwarding=True))),
        ("forwarded", signs(good, bind(host, bytes(32)) + bound)),
        ("not for the SSH session", signs(login(key, bytes(32), "git", host))),
        ("not for the SSH session", signs(login(key, SESSION_ID, "git", other))),
        ("SHA-1", signs(login(rsa, SESSION_ID, "git", algorithm="ssh-rsa"),
                        bind(keys["p521"], SESSION_ID), rsa)),
        ("no such SSH key", signs(login(other, SESSION_ID, "git"), by=other)),
        ("nothing but a login", signs(good + b"\0")),
        ("nothing but a login", signs(login(key, SESSION_ID, "git", service="ssh-other"))),
        ("nothing but a login", signs(b"SSHSIG" + strings("git", "", "sha512", bytes(64)))),
        ("nothing but a login", signs(b"")),
        ("malformed", signs(good)[:-1]),
        ("malformed", signs(good) + LIST),
        *(("only lists", bound + strings(bytes([kind]))) for kind in (17, 18, 19, 22, 23, 25, 27)),
    ]
    for words, body in refusals:
        answer = ask(session, body)
        assert answer.status == 403 and words in answer.text, (words, answer.text)
    assert ask(session, bytes(40000)).status == 400
    assert len(proxy.audit("start", operation="ssh login")) == 2 * len(names)

    for each in (key, rsa):
        sent = session.request("POST", api.url("/"), body=each.text)
        assert "secret_in_request" in sent.text and "credential:" in sent.text
        assert session.request("POST", api.url("/"), body=each.public).status == 200
    put(proxy, "pem", other.text.replace("\n", " "), host.public)
    assert "credential:pem" in session.request("POST", api.url("/"), body=other.text).text
    shown = proxy.control("GET", "/v1/credentials").text
    assert key.public in shown and host.public in shown
    assert key.text.splitlines()[4] not in shown + proxy.log + str(proxy.stored_bytes())


def test_a_signature_needs_its_rule_its_key_and_its_tunnel_at_that_moment(proxy, keys, api, server):
    rules = [rule("git", server.port), {"host": "tcp://shadowed.test:22"}, rule("shadowed"),
             {"host": f"tcp://plain.test:{server.port}"}, rule("second", server.port),
             api.rule(labels=["private"])]
    proxy.start(rules, profiles={"web": {"rules": [api.rule()]}})
    key, host = keys["ed25519"], keys["host"]
    put(proxy, "git", key.text, host.public, server.port)
    put(proxy, "second", keys["p256"].text, host.public, server.port)
    put(proxy, "shadowed", keys["other"].text, host.public)
    session = proxy.session()

    def outcome(asker=session, by=key):
        return login_outcome(asker, by, host)

    def connected(asker=session):
        server.bind(asker, "git", host)
        return outcome(asker)

    # Only the server's own reply counts, in this session and under this key's rule.
    reply = [host.blob, "share", host.sign(SESSION_ID)]
    assert outcome() == "credential_not_allowed"
    server.send(session, "git", packet(31, host.blob, "share", host.sign(bytes(32))),
                packet(31, *reply))
    server.send(session, "git", packet(1, *reply), packet(2, packet(31, *reply)))
    server.send(session, "git", packet(21), packet(31, *reply))
    server.bind(session, "plain", host)
    server.bind(session, "second", host)
    server.bind(proxy.session(parent=session.id), "git", host)
    assert outcome() == "credential_not_allowed"
    server.send(session, "git", packet(31, "prime", "generator"), packet(33, *reply))
    assert outcome() == "signed"
    server.clients.close()
    wait_for(lambda: outcome() == "credential_not_allowed", "the tunnel to end")

    assert connected() == "signed"
    assert outcome(by=keys["other"]) == "credential_not_allowed"
    assert outcome(proxy.session("web")) == "credential_not_allowed"
    assert connected(proxy.session(parent=session.id)) == "signed"
    assert outcome(proxy.session(parent=proxy.session("web").id)) == "credential_not_allowed"
    for which in ([], ["--credential", "git"]):
        proxy.vaultctl("halt", *which)
        assert outcome() == ("credential_not_allowed" if which else "halted")
        proxy.vaultctl("resume", *which)
        assert connected() == "signed"
    proxy.reload(rules, global_={"deny": [{"host": ["git.test", "second.test"]}]})
    assert (outcome(), listed(session)) == ("global_deny", [])
    proxy.reload(rules)
    proxy.control("DELETE", "/v1/credentials/git")
    assert outcome() == "credential_not_allowed"
    put(proxy, "git", key.text, host.public, server.port)
    assert connected() == "signed"
    session.get(api.url("/"))
    assert outcome() == "flow_not_allowed"
    proxy.vaultctl("session", "revoke", session.id)
    assert outcome() == "session_revoked"


def test_an_approval_and_a_budget_bind_the_login_through_its_connection(proxy, keys, server,
                                                                        approver):
    proxy.start([rule("git", server.port, action="ask"),
                 rule("second", server.port, budget={"requests": 2, "upload": 10})])
    asking, limited, host = keys["ed25519"], keys["p256"], keys["host"]
    put(proxy, "git", asking.text, host.public, server.port)
    put(proxy, "second", limited.text, host.public, server.port)
    session = proxy.session()

    def wait_until_unsigned(key):
        wait_for(lambda: login_outcome(session, key, host) == "credential_not_allowed",
                 "the connection to end")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.bind, session, "git", host)
        card = approver.show(approver.wait())
        assert (card["url"], card["credential"]) == (f"tcp://git.test:{server.port}", "git")
        assert login_outcome(session, asking, host) == "credential_not_allowed"
        assert server.count == 0
        approver.approve(card["id"])
        waiting.result()
        # The person is asked about the connection, and not again about the signature.
        assert login_outcome(session, asking, host) == "signed"
        assert approver.listing() == []
        server.clients.close()
        wait_until_unsigned(asking)

        waiting = pool.submit(server.bind, session, "git", host)
        approver.deny(approver.wait())
        assert waiting.exception().response.error == "approval_denied"
        assert login_outcome(session, asking, host) == "credential_not_allowed"
        assert server.count == 1

    # A signature costs neither a request nor bytes, or the second connection would be refused.
    server.bind(session, "second", host)
    assert [login_outcome(session, limited, host) for _ in range(3)] == ["signed"] * 3
    server.clients.close()
    wait_until_unsigned(limited)
    server.bind(session, "second", host)
    assert login_outcome(session, limited, host) == "signed"
    server.last_client.send("eleven more")
    proxy.wait_audit(host="second.test", outcome="cut", reason="budget_exceeded")
    assert login_outcome(session, limited, host) == "credential_not_allowed"
    with pytest.raises(Refusal) as refused:
        server.bind(session, "second", host)
    assert (refused.value.response.error, server.count) == ("budget_exceeded", 3)


def test_keys_are_read_as_people_have_them(proxy, keys, tmp_path):
    proxy.start([rule("git"), rule("ssh.git"),
                 {"host": "git.test", "git": {"push": ["refs/heads/agent/*"]}}])
    key, host, other = keys["ed25519"], keys["host"], keys["other"]
    known = tmp_path / "known_hosts"
    known.write_text(f"other.test {other.public}\n[git.test]:2222 {other.public}\n"
                     f"git.test {host.public}\n")
    run(["ssh-keygen", "-Hf", known], env=None)

    for text in [known.read_text(), host.public_path.read_text(),
                 f"# git.test:22 SSH-2.0\r\nGIT.test,192.0.2.1\t{host.public}\r\n"
                 f"@cert-authority git.test {other.public}\r\ngit.test ssh-dss AAAA\r\n"]:
        view = put(proxy, "git", key.text.replace("\n", " \r\n"), text).json()
        assert (view["host_key"], view["public_key"]) == (host.public + "\n", key.public)
    pem = keys["pem"]
    compressed = run(["openssl", "ec", "-conv_form", "compressed"], stdin=pem.text, env=None)
    assert put(proxy, "git", compressed.stdout, host.public).json()["public_key"] == pem.public
    blob = strings("sk-ssh-ed25519@openssh.com", bytes(32), "ssh:")
    hardware = base64.b64encode(b"openssh-key-v1\0" + strings("none", "none", "") + b"\0\0\0\1"
                                + strings(blob, bytes(8) + blob)).decode()
    for words, text, host_keys, members in [
        ("hardware", f"{key.text.splitlines()[0]}\n{hardware}\n", None, {}),
        ("passphrase", Key(tmp_path / "a", "ed25519", "-a1", passphrase="guess").text, None, {}),
        ("passphrase", Key(tmp_path / "b", "ecdsa", "-mPEM", passphrase="guess").text, None, {}),
        ("is a public key", key.public, None, {}),
        ("no SSH private key", "hunter2", None, {}),
        ("2048", keys["short"].text, None, {}),
        ("damaged", key.text[:200], None, {}),
        ("other names", key.text, f"other.test {other.public}", {}),
        ("is a private key", key.text, host.text, {}),
        ("@revoked", key.text, f"{host.public}\n@revoked * {host.public}", {}),
        ("damaged", key.text, host.public[:-8], {}),
        ("one host", key.text, None, {"hosts": ["git.test"]}),
        ("one host", key.text, None, {"hosts": ["ssh://a.test", "ssh://b.test"]}),
        ("SSH user", key.text, None, {"user": "git ProxyCommand"}),
    ]:
        answer = put(proxy, "git", text, host_keys or host.public, **members)
        assert answer.status == 400 and words in answer.text, (words, answer.text)
    assert "only a credential of kind ssh-key" in proxy.control(
        "PUT", "/v1/credentials/git", {"hosts": ["ssh://git.test"], "secret": "a" * 20}).text

    (tmp_path / "manifest.yaml").write_text(json.dumps({"version": 1, "credentials": [{
        "name": "listed", "kind": "ssh-key", "hosts": "ssh://git.test", "user": "deploy",
        "ssh_key": {"file": str(key.path)}, "host_key": {"file": "known_hosts"}}]}))
    proxy.vaultctl("apply", tmp_path / "manifest.yaml")
    assert "SSH login as deploy" in proxy.vaultctl("list").stdout
    assert "--host-key is missing" in proxy.vaultctl(
        "put", "git", "--host", "ssh://git.test", "--user", "git", status=None).stderr
    assert "kind ssh-key" in proxy.vaultctl("source", "git", "--host", "ssh://git.test", "--user",
                                            "git", "--file", key.path, status=None).stderr
    put(proxy, "ssh.git", key.text, host.public)
    checked = proxy.vaultproxy("check", status=None)
    assert "opens SSH to git.test, where the 'git' limits" in checked.stdout + checked.stderr
    assert "opens SSH to ssh.git.test, where" in checked.stdout + checked.stderr
    assert "uses credential" not in checked.stdout + checked.stderr
