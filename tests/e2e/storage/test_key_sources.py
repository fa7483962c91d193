"""A key file can name a command or a KMS in place of the key."""

import base64
import json
import secrets
import shutil
import urllib.parse

from botocore.credentials import Credentials

from harness import make_secret
from harness.aws import verify
from harness.provider import bearer
from harness.upkeep import make_key


def write_entries(proxy, *entries):
    proxy.key_file.parent.mkdir(exist_ok=True)
    proxy.key_file.write_text("\r\n".join(json.dumps({"version": 1, **entry}, indent=1)
                                          for entry in entries), encoding="utf-8-sig")
    proxy.key_file.chmod(0o600)


class Services:
    """Stands in for AWS, Google and a transit engine, which all give one key."""

    def __init__(self, origin, authority, root):
        self.server = origin("kms.test", self.answer)
        self.identity, self.access = make_secret(), make_secret()
        self.role = Credentials("ASIA" + secrets.token_hex(8).upper(), make_secret(), make_secret())
        raw = secrets.token_bytes(32)
        line = f"vaultproxy-key-v1:{raw.hex()}\n".encode()
        self.keys = {"aws": raw, "google": line, "transit": line}
        (root / "token").write_text(self.identity + "\n")
        self._shared = {"token_file": str(root / "token"), "ca_file": str(authority.path),
                        "address": "127.0.0.1"}

    def entry(self, kms, **more):
        own = {"aws": {"url": self.server.url("/"), "token_url": self.server.url("/role"),
                       "region": "eu-west-1", "role_arn": "arn:aws:iam::1:role/proxy"},
               "google": {"url": self.server.url("/v1/key:decrypt"), "audience": "//pool",
                          "token_url": self.server.url("/exchange")},
               "transit": {"url": self.server.url("/v1/transit/decrypt/key")}}[kms]
        return {"kms": kms, "ciphertext": f"for-{kms}", **self._shared, **own, **more}

    def answer(self, exchange):
        form, headers = dict(urllib.parse.parse_qsl(exchange.text)), exchange.headers
        plain = {name: base64.b64encode(key).decode() for name, key in self.keys.items()}
        body = json.loads(exchange.text) if exchange.text.startswith("{") else None
        if exchange.target == "/role" and form["WebIdentityToken"] == self.identity:
            return exchange.respond(
                f"<Credentials><AccessKeyId>{self.role.access_key}</AccessKeyId>"
                f"<SecretAccessKey>{self.role.secret_key}</SecretAccessKey>"
                f"<SessionToken>{self.role.token}</SessionToken>"
                "<Expiration>2035-01-01T00:00:00Z</Expiration></Credentials>")
        if exchange.target == "/exchange" and form["subject_token"] == self.identity:
            reply = {"access_token": self.access, "token_type": "Bearer"}
        elif (body == {"CiphertextBlob": "for-aws"} and verify(exchange, self.server, self.role)
              and headers.get("X-Amz-Target") == "TrentService.Decrypt"):
            reply = {"Plaintext": plain["aws"]}
        elif (body == {"ciphertext": "for-google"}
              and headers.get("Authorization") == f"Bearer {self.access}"):
            reply = {"plaintext": plain["google"]}
        elif (body == {"ciphertext": "for-transit"}
              and headers.get("X-Vault-Token") == self.identity):
            reply = {"data": {"plaintext": plain["transit"]}}
        else:
            return exchange.respond(json.dumps({"message": self.identity}), 403)
        exchange.respond(json.dumps(reply))


def test_each_source_serves_through_a_rekey_and_a_restore(make_proxy, origin, authority, api):
    proxy = make_proxy()
    services = Services(origin, authority, proxy.root)
    printed = proxy.root / "a key; no shell"
    printed.write_text(make_key())
    command, transit = {"command": ["cat", str(printed)]}, services.entry("transit")
    write_entries(proxy, command)
    secret = proxy.init().put("api", api)
    session = proxy.serve([api.rule(credential="api")])
    assert "add a new key at its end" in proxy.vaultctl("rekey", status=1).stderr

    write_entries(proxy, command, transit)
    proxy.vaultctl("rekey")
    write_entries(proxy, services.entry("google"))
    proxy.vaultctl("backup", proxy.root / "backup")
    assert bearer(session, api) == secret
    proxy.stop()
    write_entries(proxy, services.entry("aws"))
    proxy.vaultctl("restore", proxy.root / "backup", "--force")

    assert [path.name for path in proxy.key_file.parent.glob("master*")] == ["master.key"]
    seen = proxy.log.encode() + proxy.stored_bytes() + proxy.key_file.read_bytes()
    assert not any(key.strip() in seen for key in [printed.read_bytes(), *services.keys.values()])

    for entry, words in [
            ({"command": "cat key"}, "list of strings"),
            ({"command": ["false"]}, "exited with status 1"),
            ({"command": ["echo", services.identity]}, "gave no master key"),
            ({"version": 2, "command": ["true"]}, '"version": 1'),
            (services.entry("transit", ciphertext="other"), "answered 403"),
            (services.entry("transit", url="http://kms.test/"), "https://"),
            (services.entry("transit", ca_file=None), "certificate"),
            (services.entry("transit", tokenfile="x"), "unknown member")]:
        write_entries(proxy, entry)
        complaint = proxy.vaultctl("list", status=1).stderr
        assert words in complaint and services.identity not in complaint


def test_what_is_said_while_the_key_is_fetched_is_json_too(proxy, origin, authority):
    services = Services(origin, authority, proxy.root)
    services.keys["transit"] = proxy.key_file.read_bytes()
    built, proxy.build = proxy.build, proxy.root / "bin"
    proxy.build.mkdir()
    shutil.copy(built / "vaultproxy", proxy.build)
    shutil.copy(built / "vaultproxy-keeper", proxy.build)
    (proxy.build / "vaultproxy-gateway").symlink_to(built.resolve() / "vaultproxy-gateway")
    helper = proxy.build / "vaultproxy-helper"
    helper.write_text(f"#!/bin/sh\necho a warning >&2\nexec {built.resolve() / helper.name}\n")
    helper.chmod(0o700)
    proxy.write_policy([], audit={"output": "stdout"})
    command = {"command": ["sh", "-c", "echo a secret >&2"]}

    write_entries(proxy, command, services.entry("transit", ciphertext="other"))
    failed = proxy.vaultproxy("serve", status=1).stderr
    write_entries(proxy, command, services.entry("transit"))
    proxy.launch().stop()

    for log in failed, proxy.log:
        assert "a warning" in [json.loads(line)["message"] for line in log.splitlines()]
        assert "a secret" not in log


def test_an_operator_s_slip_at_a_rekey_loses_no_key(make_proxy):
    proxy = make_proxy().init()
    old, new = proxy.key_file.read_text(), make_key()
    maker = {"version": 1,
             "command": ["sh", "-c", "echo vaultproxy-key-v1:$(openssl rand -hex 32)"]}
    proxy.key_file.write_text(old + json.dumps(maker))
    assert "the same key each time" in proxy.vaultctl("rekey", status=1).stderr

    # A rekey that was refused leaves this file, and its key is a natural one to list.
    left = proxy.key_file.with_name("master.key.new")
    left.write_text(new)
    proxy.key_file.write_text(old + new)
    proxy.vaultctl("backup", proxy.root / "backup")
    proxy.vaultctl("rekey")
    proxy.vaultctl("restore", proxy.root / "backup", "--force")
    proxy.key_file.write_text(new + old)
    assert "put the newest key last" in proxy.vaultctl("rekey", status=1).stderr
    assert proxy.key_file.read_text() == new + old
