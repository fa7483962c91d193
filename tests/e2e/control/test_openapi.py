"""Holds the server to docs/reference/openapi.yaml, and the file to the server."""

import base64
import re
import secrets
import urllib.parse

import jsonschema
import yaml

from harness import SOURCE, make_secret
from harness.approver import pending_id
from harness.mcp import McpServer, TOOLS
from harness.orchestrator import Orchestrator, SCOPES, control_settings, make_token, refusal
from harness.provider import Provider, SigningKey
from harness.session import Session
from harness.ssh.keys import Key
from harness.store import damage_row, unwritable_store

SPEC = yaml.safe_load((SOURCE / "docs/reference/openapi.yaml").read_text())
METHODS = ["GET", "PUT", "POST", "DELETE", "PATCH"]
OPERATIONS = {(method.upper(), path): operation for path, item in SPEC["paths"].items()
              for method, operation in item.items() if method != "parameters"}
QUERIES = {"owner": "alice", "all": "true", "revoke": "false", "watch": "1", "session": "s-0",
           "limit": "1", "after": "61", "local": "true", "tenant": "acme"}


def follow(node):
    found = SPEC
    for key in node["$ref"].split("/")[1:]:
        found = found[key]
    return found


def resolved(node):
    return follow(node) if "$ref" in node else node


def flattened(node):
    """NODE with its references and its `allOf` merged into it."""
    if isinstance(node, list):
        return [flattened(each) for each in node]
    if not isinstance(node, dict):
        return node
    own = {key: flattened(value) for key, value in node.items() if key not in ("$ref", "allOf")}
    for base in flattened([follow(node)] if "$ref" in node else node.get("allOf", [])):
        merged = {key: base[key] + own[key] if key == "required" else {**base[key], **own[key]}
                  for key in ("required", "properties") if key in base and key in own}
        own = {**base, **own, **merged}
    return own


def closed(node):
    """The file lets replies grow. Here, a member that it does not describe is a fault."""
    if isinstance(node, list):
        return [closed(each) for each in node]
    if not isinstance(node, dict):
        return node
    shut = {"additionalProperties": False} if "properties" in node and "type" in node else {}
    return {**shut, **{key: closed(value) for key, value in node.items()}}


def schema_of(described):
    return flattened(resolved(described)["content"]["application/json"]["schema"])


def validate(value, described):
    jsonschema.Draft202012Validator(closed(schema_of(described))).validate(value)


def example(path):
    return re.sub(r"\{\w+\}", "0", path)


class Checked:
    """Makes calls, and validates what is sent and what comes back."""

    def __init__(self, call):
        self.call = call
        self.seen = set()

    def __call__(self, method, target, status, body=None):
        path = urllib.parse.urlsplit(target).path
        key, = [key for key in OPERATIONS if key[0] == method
                and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", key[1]), path)]
        reply = self.call(method, target, body)
        assert reply.status == status, reply.text
        assert reply.headers.get("Content-Type") == "application/json"
        responses = OPERATIONS[key]["responses"]
        described = responses[str(status) if str(status) in responses or status < 400
                              else "default"]
        validate(reply.json(), described)
        if status < 400 and body is not None:
            validate(body, OPERATIONS[key]["requestBody"])
        self.seen.add((key, str(status)))
        return reply.json()


def test_the_file_has_the_routes_and_the_errors_that_the_source_has():
    keeper = SOURCE / "src" / "keeper"
    routes = "".join(path.read_text() for path in keeper.glob("api/routes/*.c"))
    rows = re.findall(r'\{"([A-Z]+)",\s+"(/v1/[^"]*)"', routes)
    assert {(method, re.sub(r"/$", "/*", path)) for method, path in rows} == {
        (method, re.sub(r"\{\w+\}", "*", path)) for method, path in OPERATIONS}

    described = {code for response in SPEC["components"]["responses"].values()
                 for code in schema_of(response)["properties"]["error"]["enum"]}
    code = "".join(path.read_text() for path in keeper.rglob("*.c"))
    assert set(re.findall(r'call_refuse\(\s*call,\s*\d+,\s*"(\w+)"', code)) <= described
    assert [each for each in described if not re.search(rf'"{each}\\?"', code)] == []
    for schema in SPEC["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(flattened(schema))


def test_the_guide_has_every_route_with_its_scope():
    guide = (SOURCE / "docs/reference/control-api.md").read_text()
    rows = re.findall(r"^\| `([A-Z]+) (/v1/\S+)` \| (\w+) \|", guide, re.M)
    assert {(method, re.sub(r"[A-Z]+", "*", path)): scope for method, path, scope in rows} == {
        (method, re.sub(r"\{\w+\}", "*", path)): (operation["security"] or [{"token": ["local"]}])
        [0]["token"][0] for (method, path), operation in OPERATIONS.items()}


def test_methods_queries_and_bodies_are_taken_only_as_described(proxy):
    proxy.start([])
    for path in SPEC["paths"]:
        for method in METHODS:
            operation = OPERATIONS.get((method, path))
            reply = proxy.control(method, example(path), b"?")
            if operation is None:
                assert refusal(reply) == (405, "method_not_allowed")
                validate(reply.json(), SPEC["components"]["responses"]["Failure"])
                continue
            assert reply.status == 400
            assert ("takes no body" in reply.text) == ("requestBody" not in operation)
            described = {resolved(each)["name"] for each in operation.get("parameters", [])}
            for name, value in QUERIES.items():
                reply = proxy.control(method, f"{example(path)}?{name}={value}", b"?")
                assert ("the query has" not in reply.text) == (name in described), (method, path)
            if "requestBody" in operation:
                reply = proxy.control(method, example(path))
                assert ("must be a JSON object" in reply.text) == operation["requestBody"].get(
                    "required", False)


def test_each_scope_opens_the_operations_that_name_it_and_no_other(proxy, authority):
    proxy.start([], control=control_settings(authority))
    tokens = {None: "", **{scope: make_token(proxy, scope, scope) for scope in SCOPES}}
    for scope, token in tokens.items():
        call = Checked(Orchestrator(proxy, authority, token).call)
        for (method, path), operation in OPERATIONS.items():
            needs = [each["token"][0] for each in operation["security"]]
            assert (needs == []) == ("local" in operation.get("tags", []))
            # The body is no JSON, so a call that gets past its scope still does nothing.
            expected = ((401, "token_required") if scope is None else
                        (400, "bad_request") if scope in needs else
                        (403, "wrong_scope" if needs else "local_only"))
            assert call(method, example(path), expected[0], b"?")["error"] == expected[1]


def exercise_credentials(call, api, provider, authority, ssh_key):
    url, hosts, key = provider.url, [api.dest], SigningKey().pem()
    client = {"token_url": url, "client_id": "app", "client_secret": make_secret()}
    kinds = {
        "static": {"secret": make_secret(), "header": "X-Key", "prefix": "k ", "env": "KEY",
                   "headers": {"X-A": "b"}, "secret_headers": {"X-B": make_secret()},
                   "shared": True},
        "refresh-token": {"client": "corp", "refresh_token": make_secret(), "scope": "a"},
        "client-credentials": {**client, "client_auth": "post", "revoke_url": url, "basic": "u"},
        "token-exchange": {"token_url": url, "token_file": "/nonexistent", "audience": "a"},
        "jwt-bearer": {"token_url": url, "issuer": "i", "private_key": key, "scope": "a"},
        "github-app": {"app_id": "1", "installation_id": "2", "private_key": key,
                       "api_url": provider.origin.url(), "repositories": ["a"],
                       "permissions": {"contents": "read"}},
        "pushed": {"secret": make_secret(), "expires_in": 600, "query": "key"},
        "aws": {"access_key_id": "AKID", "secret": make_secret()},
        "aws-web-identity": {"role_arn": "arn:aws:iam::1:role/r", "token_file": "/nonexistent",
                             "token_url": url},
        "file": {"file": "/nonexistent"},
        "command": {"command": ["true"], "ttl": "5m"},
        "client-cert": {"client_cert": authority.issue().read_text()},
        "ssh-key": {"hosts": ["ssh://git.test"], "user": "git", "ssh_key": ssh_key.text,
                    "host_key": ssh_key.public},
    }
    assert set(kinds) == set(
        SPEC["components"]["schemas"]["CredentialRequest"]["properties"]["kind"]["enum"])
    for status in 201, 200:
        call("PUT", "/v1/clients/corp", status, client)
        call("PUT", "/v1/guards/guard?owner=alice", status, {"value": make_secret()})
        for kind, members in kinds.items():
            call("PUT", f"/v1/credentials/{kind}?owner=alice", status,
                 {"kind": kind, "hosts": hosts, **members})
    call("PUT", "/v1/credentials/static", 409, {"hosts": hosts, **kinds["static"]})
    call("PUT", "/v1/guards/static?owner=alice", 409, {"value": make_secret()})
    call("PUT", "/v1/clients/corp", 409, {**client, "token_url": url + "2"})
    call("GET", "/v1/clients", 200)
    call("PUT", "/v1/manifest", 200, {
        "version": 1, "credentials": [{"name": "listed", "hosts": hosts, "secret": make_secret()}],
        "guards": [{"name": "canary", "value": make_secret()}],
        "clients": [{"name": "listed", **client}]})
    call("PUT", "/v1/manifest", 200, {"version": 1})
    call("DELETE", "/v1/clients/corp", 409)

    call("POST", "/v1/refresh/client-credentials?owner=alice", 200)
    call("POST", "/v1/refresh/static?owner=alice", 409)
    call("DELETE", "/v1/credentials/static?owner=alice&revoke=true", 409)
    provider.answer = lambda exchange: exchange.respond("{}", status=400)
    call("POST", "/v1/refresh/refresh-token?owner=alice", 502)
    call("DELETE", "/v1/credentials/client-credentials?owner=alice&revoke=true", 502)
    call("DELETE", "/v1/owners/alice?revoke=true", 502)
    assert len(call("GET", "/v1/credentials", 200)) == len(kinds) + 1
    assert call("GET", "/v1/credentials?limit=2", 200)["next"]
    call("DELETE", "/v1/credentials/static?owner=alice", 200)
    call("POST", "/v1/sessions", 201, {"profile": "default", "owner": "alice"})
    call("DELETE", "/v1/owners/alice", 200)
    call("DELETE", "/v1/clients/corp", 200)


def exercise_session(call, proxy, api):
    order = {"profile": "default", "ttl": "5m", "labels": ["mine"], "sources": ["127.0.0.1"],
             "idempotency_key": "k"}
    session = Session(proxy, call("POST", "/v1/sessions", 201, order))
    call("POST", "/v1/sessions", 200, order)
    call("POST", "/v1/sessions", 409, {**order, "ttl": "6m"})
    call("POST", "/v1/sessions", 201, {"parent": session.id, "listen": "127.0.0.1:0"})
    call("POST", f"/v1/sessions/{session.id}/renew", 200, {"ttl": "10m"})

    server = McpServer(api)
    server.listed(session)
    pin = call("GET", "/v1/mcp/pins", 200)[0]["id"]
    for verb in "reject", "accept":
        call("POST", f"/v1/mcp/pins/{pin}/{verb}", 409)
        for tool in server.tools:
            tool["description"] = verb
        server.listed(session)
        call("GET", f"/v1/mcp/pins/{pin}", 200)
        call("POST", f"/v1/mcp/pins/{pin}/{verb}", 200)
    call("DELETE", f"/v1/mcp/pins/{pin}", 200)

    approval = "/v1/approvals/" + pending_id(session.request("POST", api.url("/ask"), body="x"))
    assert call("GET", "/v1/approvals", 200)
    call("GET", approval, 200)
    for verb, body in ("approve", {"remember": False, "by": "alice"}), ("deny", {"by": "bob"}):
        call("POST", f"{approval}/{verb}", 200, body)
        call("POST", f"{approval}/{verb}", 409)

    shown = call("GET", f"/v1/sessions/{session.id}", 200)
    assert shown["budgets"] and len(shown["label_sources"]) == 2
    call("DELETE", "/v1/budget", 200)
    call("DELETE", "/v1/tenants/acme/budget", 200)
    assert call("DELETE", f"/v1/sessions/{session.id}", 200)["descendants"]
    call("POST", f"/v1/sessions/{session.id}/renew", 409)
    return session


def master_key(digits):
    """As `vaultctl rekey` sends a key file's: its kind, an empty recipe, and the key."""
    return base64.b64encode(b"\1" + bytes(32) + bytes.fromhex(digits)).decode()


def exercise_upkeep(call, proxy):
    call("GET", "/v1/status", 200)
    policy = proxy.config.read_text()
    for text, status in ("rulez: []", 409), (policy, 200):
        proxy.config.write_text(text)
        call("POST", "/v1/reload", status)
    call("POST", "/v1/halt", 200, {"owner": "alice", "by": "bob"})
    call("POST", "/v1/halt", 200, {})
    call("GET", "/v1/halts", 200)
    for _ in range(2):
        call("POST", "/v1/resume", 200, {})
    for status in 201, 409:
        call("POST", "/v1/tokens/ci", status, {"scopes": SCOPES, "ttl": "1d"})
    call("PUT", "/v1/profiles/own?tenant=acme", 201, {"rules": []})
    call("PUT", "/v1/profiles/own?tenant=acme", 200, {"yaml": "rules: [{use: anthropic}]"})
    call("PUT", "/v1/profiles/own", 409, {"rules": []})
    call("GET", "/v1/profiles", 200)
    for method in "GET", "DELETE":
        call(method, "/v1/profiles/own?tenant=acme", 200)
    call("GET", "/v1/tokens", 200)
    call("DELETE", "/v1/tokens/ci", 200)
    for method, path in ("DELETE", "/v1/ca/next"), ("POST", "/v1/ca/retire"):
        call(method, path, 409)
        call("PUT", "/v1/ca/next", 200, {})
        call("PUT", "/v1/ca/next", 409, {})
        assert call("GET", "/v1/ca/pem", 200)["pem"].count("BEGIN CERTIFICATE") == 2
        call(method, path, 200)
    call("GET", "/v1/ca", 200)
    call("POST", "/v1/backups", 200, {"file": "/b", "master_key": "id"})
    digits = secrets.token_hex(32)
    present, fresh = master_key(proxy.key_file.read_text().split(":")[1]), master_key(digits)
    for status, keys in (403, (fresh, fresh)), (409, (present, present)), (200, (present, fresh)):
        call("POST", "/v1/rekey", status, dict(zip(["present", "next"], keys)))
    proxy.key_file.write_text(f"vaultproxy-key-v1:{digits}\n")
    for method in "POST", "DELETE":
        call(method, "/v1/console", 409)
    proxy.reload([], console={"listen": "127.0.0.1:0"})
    for method in "POST", "DELETE":
        call(method, "/v1/console", 200)
    assert call("GET", "/v1/audit/0", 200)
    assert call("GET", "/v1/audit", 200)["items"]


def test_real_replies_and_errors_fit_their_schemas(proxy, origin, api,
                                                   authority):
    provider = Provider(origin("idp.test"))
    proxy.start(approvals={"hold": "0s"}, profiles={"default": {
        "budget": {"requests": 100, "rate": "50/s"}, "accepts": ["mine", "read"], "rules": [
            api.rule(paths=["/ask"], action="ask"),
            api.rule(mcp={"tools": TOOLS}, labels=["read"])]}})
    call = Checked(proxy.control)

    exercise_credentials(call, api, provider, authority, Key(proxy.root / "id_ed25519"))
    session = exercise_session(call, proxy, api)
    exercise_upkeep(call, proxy)
    for (method, path), operation in OPERATIONS.items():
        if "404" in operation["responses"]:
            call(method, example(path), 404)
    with unwritable_store(proxy):
        call("PUT", "/v1/guards/guard", 500, {"value": make_secret()})
    proxy.stop()
    damage_row(proxy, "session", session.id)
    proxy.start()
    assert {each["state"] for each in call("GET", "/v1/sessions?all=true", 200)} == {
        "damaged", "revoked"}

    # It takes 4,096 halts to have too many.
    unseen = {(key, status) for key, operation in OPERATIONS.items()
              for status in operation["responses"] if status != "default"} - call.seen
    assert unseen == {(("POST", "/v1/halt"), "409")}
