"""Profiles that are put by the control API.

They reach only public addresses, so `Sealed` runs in a network namespace of its own, which has no
route out and in which PUBLIC is an address of the loopback interface.
"""

import json
import os
import secrets
import sys

from harness import (Session, build_directory, clean_environment, make_secret, release_directory,
                     respond, run)
from harness.orchestrator import Orchestrator, control_settings, refusal
from harness.store import damage_row

PUBLIC = "11.22.33.44"


def put(proxy, name, body, tenant="acme"):
    return proxy.control("PUT", f"/v1/profiles/{name}" + (f"?tenant={tenant}" if tenant else ""),
                         body)


def create(proxy, **members):
    return proxy.control("POST", "/v1/sessions", members)


def session_of(proxy, profile=None, **members):
    if profile is not None:
        assert put(proxy, "own", profile).status in (200, 201)
        members = {"profile": "own", "owner": "acme/ci", **members}
    reply = create(proxy, **members)
    assert reply.status == 201, reply.text
    return Session(proxy, reply.json())


def tenant_of(proxy, authority, name):
    made = proxy.control("POST", f"/v1/tokens/{name}",
                         {"scopes": ["profiles", "sessions", "provisioning"], "tenant": name})
    return Orchestrator(proxy, authority, made.json()["token"])


def test_each_is_checked_alone_and_belongs_to_its_tenant(proxy, authority):
    (proxy.config.parent / "presets").mkdir()
    (proxy.config.parent / "presets/inner.yaml").write_text("rules: [{host: inner.test}]")
    settings = {"control": control_settings(authority), "tenants": {
        "beta": {"profiles": ["open"], "quota": {"profiles": 1}}}}
    profiles = {"default": {"rules": []}, "open": {"rules": []}}
    proxy.start(profiles=profiles, **settings)
    acme, beta = tenant_of(proxy, authority, "acme"), tenant_of(proxy, authority, "beta")

    text = "\ufeff# Ours.\r\nrules:\r\n  - host: a.test\r\n"
    assert acme.vaultctl("profile", "put", "own", "-", stdin=text).stdout == (
        "stored profile own, with 1 rule\n")
    assert refusal(beta.call("GET", "/v1/profiles/own")) == (404, "no_such_profile")
    assert refusal(beta.call("DELETE", "/v1/profiles/own?tenant=acme")) == (403, "wrong_tenant")
    assert beta.call("POST", "/v1/sessions", {"profile": "own"}).status == 400
    wrapped = b"profiles:\n  own:\n    rules: [{use: github-read, repos: [a/b]}, {use: claude}]"
    stored = beta.call("PUT", "/v1/profiles/own", wrapped).json()
    assert "'patterns: block'" in stored["warnings"][0]
    made = beta.call("POST", "/v1/sessions", {"profile": "own"}).json()
    assert made["profile_digest"] == stored["digest"]
    assert [each["tenant"] for each in beta.call("GET", "/v1/profiles").json()] == ["beta"]
    assert refusal(beta.call("PUT", "/v1/profiles/more", {"rules": []})) == (409, "quota_exceeded")
    assert proxy.audit("profile_put", tenant="beta")[0]["actor"] == "beta"

    rule = "rules:\n  - host: a.test\n"
    for source, message in [
        (rule + "    method: GET", "own:3:5: unknown key 'method'"),
        ('{"rules": [],\n "ttl": "soon"}', "own:2:9:"),
        (rule + "env: {BASH_ENV: /x}", "own:3:1: a stored profile cannot have 'env'"),
        (rule + "files: {a: b}", "cannot have 'files'"),
        (rule + "sandbox: {rw: /}", "cannot have 'sandbox'"),
        (rule + "extends: default", "cannot have 'extends'"),
        (rule + "    forensics: true", "own:3:5: a stored profile cannot have 'forensics'"),
        (rule + "    usage: openai", "own:2:5: a stored profile gets 'usage' only from a preset"),
        ("rules: [{use: npm, forensics: true}]", "cannot have 'forensics'"),
        (rule + "    tls: passthrough", "own:2:5: nothing is scanned"),
        ("rules: [{use: inner}]", "no preset 'inner'"),
        ("rules: " + "[" * 30000, "nested more than"),
        (rule + "#" * 66000, "at most 64 KiB"),
        ("rules:\n" + "- host: a.test\n" * 257, "own:258:3: a stored profile can have 256 rules"),
        ("rules:\n" + "- use: npm\n" * 200, "give its presets"),
        ("rules:\n" + "- {host: a.test, match: {query: {a: b}}}\n" * 200, "conditions can have"),
        (rule + "    mcp: {tools: {%s}}" % ", ".join(f"a*{i}: allow" for i in range(1000)),
         "conditions can have"),
        (json.dumps({"rules": [{"host": [f"h{h}.a" for h in range(64)],
                                "paths": f"/{i}" + "/a" * 120} for i in range(70)]}), "segments"),
        ("[]", "must be a mapping"),
    ]:
        reply = put(proxy, "own", source.encode())
        assert reply.status == 400 and message in reply.json()["message"], (source, reply.text)
    assert acme.call("GET", "/v1/profiles/own").json()["yaml"] == text

    assert put(proxy, "common", {"rules": []}, None).status == 201
    for name, tenant in ("default", "acme"), ("default", None), ("common", "acme"), ("own", None):
        assert refusal(put(proxy, name, {"rules": []}, tenant)) == (409, "name_taken")
    page = proxy.control("GET", "/v1/profiles?limit=2").json()
    rest = proxy.control("GET", f"/v1/profiles?limit=2&after={page['next']}").json()
    assert [each["tenant"] for each in page["items"] + rest["items"]] == [None, "acme", "beta"]
    for name, statuses in ("open", [201, 201]), ("default", [201, 400]), ("common", [201, 400]):
        assert [create(proxy, profile=name, owner=owner).status
                for owner in ("acme/a", "beta/a")] == statuses

    proxy.reload(profiles={**profiles, "own": {"rules": []}}, **settings)
    assert "both the policy file" in create(proxy, profile="own", owner="acme").text
    assert create(proxy, profile="own", owner="other").status == 201


def test_the_commands_work_with_no_proxy_and_a_bad_one_harms_only_itself(proxy, tmp_path):
    proxy.write_policy([], tenants={"acme": {"passthrough": True, "ceiling": [{"host": "a.test"}]}})
    file = tmp_path / "profile.json"
    file.write_text(json.dumps({"rules": [{"host": ["a.test", "b.test"]}]}, indent="\t"))
    proxy.vaultctl("profile", "put", "own", file, "--tenant", "acme")
    explain = ["explain", "--profile", "own", "--owner", "acme/ci", "GET"]
    proxy.vaultproxy(*explain, "https://a.test/")
    assert "ceiling" in proxy.vaultproxy(*explain, "https://b.test/", status=1).stdout
    proxy.start()
    assert put(proxy, "blind", {"rules": [{"host": "a.test", "tls": "passthrough"}]}).status == 201
    narrowed = {"host": "postgres://a.test:5432", "credential": "db", "databases": ["app"]}
    assert put(proxy, "database", {"rules": [narrowed]}).status == 201
    assert put(proxy, "broken", {"rules": []}).status == 201
    proxy.stop()
    damage_row(proxy, "stored_profile", "broken/acme")
    proxy.start([])

    for name, state in ("blind", "invalid"), ("broken", "damaged"):
        assert proxy.control("GET", f"/v1/profiles/{name}?tenant=acme").json()["state"] == state
        assert "must be put again" in create(proxy, profile=name, owner="acme").text
        assert proxy.control("DELETE", f"/v1/profiles/{name}?tenant=acme").status == 200
    assert create(proxy, profile="own", owner="acme").status == 201
    proxy.vaultctl("backup", tmp_path / "backup")
    proxy.vaultctl("profile", "rm", "own", "--tenant", "acme")
    proxy.stop()
    proxy.vaultctl("restore", tmp_path / "backup", "--force")
    assert proxy.vaultctl("profile", "show", "own", "--tenant", "acme").stdout == (
        file.read_text() + "\n")


def test_no_private_address_is_reached_that_the_policy_opens(proxy, api, origin, dns):
    inside = origin("inside.test", pinned=False)
    parent = origin("parent.test", tls=False)
    dns.set("inside.test", "127.0.0.1")
    rules = [api.rule(), inside.rule(), {"host": f"127.0.0.1:{api.port}"}]
    upstream = {"private": {"inside.test": ["127.0.0.0/8"], "127.0.0.1": ["127.0.0.1"]}}
    proxy.start(rules, upstream=upstream)
    operators = Session(proxy, create(proxy, profile="default", owner="acme/ci").json())
    stored = session_of(proxy, {"rules": rules})
    below = Session(proxy, create(proxy, profile="default", parent=stored.id).json())
    sessions = [stored, below, session_of(proxy, parent=stored.id),
                session_of(proxy, {"rules": rules}, parent=operators.id),
                session_of(proxy, {"rules": [], "mode": "learn"})]

    for session in sessions:
        for site in api, inside:
            assert session.get(site.url()).verdict == (403, "address_not_allowed")
    assert stored.get(f"https://127.0.0.1:{api.port}/").error == "address_not_allowed"
    assert api.connections == inside.connections == []
    assert operators.get(inside.url()).status == 200

    proxy.reload(rules, upstream={**upstream,
                                  "proxy": {"url": parent.url(""), "unresolved": "forward"}})
    unknown = session_of(proxy, {"rules": [{"host": "*.unknown.test"}]})
    assert unknown.get("https://a.unknown.test/").error == "dns_failed"
    assert stored.get(inside.url()).error == "address_not_allowed"
    assert parent.connections == []


def test_run_finds_a_stored_profile(user):
    user.write_policy([])
    user.vaultctl("profile", "put", "own", "-", "--tenant", "acme", stdin="rules: []")
    assert user.run("echo", "ran", profile="own", flags=["--owner", "acme/ci"]).stdout == "ran\n"


def test_requests_in_a_sealed_network(tmp_path):
    script = f'ip link set lo up && ip address add {PUBLIC}/32 dev lo && exec "$@"'
    done = run(["unshare", "--user", "--map-root-user", "--net", "sh", "-c", script, "sh",
                sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/inner",
                "-o", "python_classes=Sealed", f"{__file__}::Sealed"],
               env=clean_environment(tmp_path, VAULTPROXY_BUILD=build_directory(),
                                     VAULTPROXY_RELEASE_BUILD=release_directory(),
                                     VAULTPROXY_TEST_SEALED=1, PYTHONDONTWRITEBYTECODE=1),
               timeout=180)
    assert " passed" in done.stdout


class Sealed:
    def test_the_policy_binds_each_request(self, proxy, origin, api, authority, tmp_path):
        assert "VAULTPROXY_TEST_SEALED" in os.environ, "only the test above may run this"
        site = origin("site.test", address=PUBLIC)
        mover = origin("mover.test", respond(status=302, headers={"Location": api.url("/moved")}),
                       address=PUBLIC)

        def policy(**tenant):
            return {"tenants": {"acme": tenant}, "control": control_settings(authority),
                    "global_": {"deny": [site.rule(paths=["/prod"])]}}

        shared = proxy.put("shared", site, shared=True)
        own = proxy.put("own", site, owner="acme/ci")
        (tmp_path / "secret").write_text(make_secret())
        proxy.start([site.rule()], **policy())
        hosts = [site.rule()["host"]]
        assert proxy.control("PUT", "/v1/credentials/local?owner=acme/ci", {
            "kind": "file", "file": str(tmp_path / "secret"), "hosts": hosts}).status == 201
        lent = make_secret()
        assert tenant_of(proxy, authority, "acme").call(
            "PUT", "/v1/credentials/lent?owner=acme/boss",
            {"secret": lent, "shared": True, "hosts": hosts}).status == 201
        profile = {"patterns": "off", "rules": [
            *(site.rule(paths=[f"/{name}"], credential=name)
              for name in ("own", "lent", "shared", "local")), site.rule()]}
        session = session_of(proxy, profile)
        child = Session(proxy, create(proxy, profile="default", parent=session.id).json())
        with_token = site.url("/a?t=ghp_" + secrets.token_hex(18))

        assert [session.get(site.url(path)).error
                for path in ("/own", "/lent", "/shared", "/local", "/prod", "/out")] == [
            None, None, "credential_missing", "credential_missing", "global_deny", None]
        assert session.get(with_token).error == "pattern_in_request"

        proxy.reload([site.rule()], **policy(
            ceiling=[site.rule(methods=["GET"], paths=["/a", "/in/**", "/shared"])],
            patterns="log", credentials=["shared"]))
        for each in session, child:
            assert each.get(site.url("/out")).error == "global_not_allowed"
            assert each.get(site.url("/in/a"), {"X-HTTP-Method-Override": "PUT"}).status == 403
            assert each.get(site.url("/in/..%2fout")).status in (400, 403)
        assert session.get(with_token).status == 200
        assert session_of(proxy, profile).get(site.url("/shared")).status == 200
        assert [request.headers.get("Authorization") for request in site.requests] == [
            f"Bearer {own}", f"Bearer {lent}", None, None, f"Bearer {shared}"]

        proxy.reload([site.rule()], **policy())
        follower = session_of(proxy, {"rules": [mover.rule(redirects=[api.dest])]})
        assert follower.get(mover.url()).status == 302
        assert follower.get(api.url("/moved")).error == "address_not_allowed"
        assert session_of(proxy, {"rules": [{"host": f"*.test:{api.port}"}]}).get(
            api.url()).error == "address_not_allowed"
        assert api.connections == []

        costly = session_of(proxy, {"rules": [site.rule(paths=["/in/" + "**a" * 300] * 30)]})
        assert costly.get(site.url("/in/" + "a" * 4000)).error == "url_not_allowed"

    def test_what_is_withheld_is_withheld_from_children_and_from_guesses(self, proxy, origin):
        site = origin("site.test", address=PUBLIC)
        other = origin("other.test", address=PUBLIC)
        earlier = proxy.put("shared", site, shared=True)
        rules = [site.rule(paths=[f"/{name}"], credential=name) for name in ("shared", "local")]
        rules.append(other.rule())
        proxy.start(rules)
        assert proxy.control("PUT", "/v1/credentials/local?owner=acme/ci", {
            "kind": "command", "command": ["echo", make_secret()], "ttl": "1m",
            "hosts": [site.rule()["host"]]}).status == 201
        stored = session_of(proxy, {"rules": rules})
        child = session_of(proxy, parent=stored.id)
        below = Session(proxy, create(proxy, profile="default", parent=stored.id).json())
        present = proxy.put("shared", site, shared=True)

        for session in stored, child, below:
            for path in "/shared", "/local":
                assert session.get(site.url(path)).error == "credential_missing"
            for guess in earlier, present:
                assert session.get(other.url(f"/{guess}")).status == 200
        assert site.requests == []

        assert put(proxy, "common", {"rules": rules}, None).status == 201
        common = Session(proxy, create(proxy, profile="common", owner="acme/ci").json())
        assert [common.get(site.url(path)).error for path in ("/shared", "/local")] == [
            None, "credential_missing"]

    def test_no_pattern_escapes_the_count_of_steps(self, proxy, origin):
        site = origin("site.test", address=PUBLIC)
        proxy.start([])
        widened = session_of(proxy, {"rules": [site.rule(
            paths=["/x" + "a" * 1000] * 50, set_by={"paths": "repos", "value": "x"})]})
        assert widened.get(site.url("/b/" + "a" * 4000)).error == "url_not_allowed"
        values = {"a": [f"{i}" + "a" * 250 for i in range(64)]}
        chosen = session_of(proxy, {"params": {"a": {}}, "rules": [
            site.rule(paths=["/${a}"] * 3000)]}, params=values)
        assert chosen.get(site.url("/b")).error == "url_not_allowed"

        usual = session_of(proxy, {"params": {"repo": {"segments": 2}}, "rules": [
            site.rule(paths=["/out"]), {"use": "github-api", "repos": ["${repo}"]},
            {"use": "github-push", "repos": ["${repo}"], "branches": ["agent/**"]}]},
            params={"repo": [f"acme/repository-{i}" for i in range(64)]})
        assert usual.get(site.url("/out")).status == 200

        for refs, status in (["refs/heads/${a}/**"], 201), (["refs/heads/" + "**a" * 300], 400):
            assert put(proxy, "git", {"params": {"a": {}}, "rules": [
                site.rule(git={"push": refs})]}).status in (200, 201)
            assert create(proxy, profile="git", owner="acme", params=values).status == status
