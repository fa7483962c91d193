"""`vaultctl login` against a scripted authorization server, which may be broken or hostile."""

import base64
import contextlib
import hashlib
import json
import os
import select
import socket
import time
import urllib.parse

import pytest

from harness import PATIENCE, closed_port, make_secret, respond, run, wait_for
from harness.browser import parse_form

RESOURCE = "/.well-known/oauth-protected-resource"
SERVER = "/.well-known/oauth-authorization-server"
OPENID = "/.well-known/openid-configuration"
ESCAPES = "\x1b]0;title\x07\x1b[2J\r\u009b\u202e"


class Site:
    """`pages` maps paths to JSON, to a handler, or to a list of those to give in turn."""

    def __init__(self, origin):
        self.origin = origin
        self.url = origin.url
        self.pages = {}
        origin.handler = self._serve

    def _serve(self, exchange):
        exchange.time = time.monotonic()
        page = self.pages.get(exchange.path, respond(status=404))
        if isinstance(page, list):
            page = page.pop(0) if len(page) > 1 else page[0]
        (page if callable(page) else respond(json.dumps(page)))(exchange)

    def requests(self, path):
        return [request for request in self.origin.requests if request.path == path]

    def forms(self, path):
        return [parse_form(request.text) for request in self.requests(path)]


def refusal(error, status=400, **more):
    return respond(json.dumps({"error": error, **more}), status)


def tunnel(exchange):
    """A parent proxy's handler, which takes every name to be loopback."""
    near = exchange.connection.sock
    with socket.create_connection(("127.0.0.1", int(exchange.target.rpartition(":")[2]))) as far:
        exchange.send(b"HTTP/1.1 200 OK\r\n\r\n")
        while ready := select.select([near, far], [], [], PATIENCE)[0]:
            if not (data := ready[0].recv(1 << 16)):
                break
            (far if ready[0] is near else near).sendall(data)


@pytest.fixture
def idp(origin):
    site = Site(origin("idp.test"))
    site.token = make_secret()
    site.metadata = {
        "issuer": site.url(""), "authorization_endpoint": site.url("/auth"),
        "token_endpoint": site.url("/token"), "registration_endpoint": site.url("/register"),
        "device_authorization_endpoint": site.url("/device"),
        "code_challenge_methods_supported": ["S256"]}
    site.pages = {
        SERVER: site.metadata, "/register": {"client_id": "registered"},
        "/token": {"access_token": site.token, "refresh_token": make_secret(), "expires_in": 3600},
        "/device": {"device_code": "long", "user_code": "AB-CD", "interval": 1, "expires_in": 60,
                    "verification_uri": site.url("/verify")}}
    return site


@pytest.fixture
def mcp(api, idp):
    site = Site(api)
    site.metadata = {"resource": site.url("/mcp"), "authorization_servers": [idp.url("")]}
    site.pages = {"/mcp": respond(status=401), RESOURCE + "/mcp": site.metadata}
    return site


@pytest.fixture
def at_issuer(login, idp, api):
    return lambda *more, **options: login("--issuer", idp.url(""), "--host", api.dest, *more,
                                          **options)


@pytest.fixture
def answer(browser):
    """Brings the authorization server's answer to a running login. None leaves a value out."""
    def send(running, **values):
        values = {"state": running.asked["state"], "code": "the code", **values}
        query = urllib.parse.urlencode({k: v for k, v in values.items() if v is not None})
        return browser.send(f"{running.asked['redirect_uri']}?{query}").status
    return send


def assert_failed(proxy, running, text):
    assert text in running.finish(1).stderr
    assert json.loads(proxy.vaultctl("list", "--json").stdout) == []


# The authorization code

def test_the_code_is_redeemed_with_its_verifier(proxy, login, idp, api, answer):
    running = login("--auth-url", idp.url("/auth?tenant=a"), "--token-url", idp.url("/token"),
                    "--client-id", "c", "--host", api.dest, "--scope", "a", "b", "--header",
                    "X-Key", "--param", "audience=x&y", "--owner", "kim", "--json", "--shared",
                    "--tenant", "kim")
    assert answer(running) == 200
    stored = json.loads(running.finish().stdout)
    assert (stored["owner"], stored["shared"], stored["tenant"]) == ("kim", True, "kim")

    asked, [form] = running.asked, idp.forms("/token")
    digest = hashlib.sha256(form.pop("code_verifier").encode()).digest()
    assert asked.pop("code_challenge") == base64.urlsafe_b64encode(digest).decode().rstrip("=")
    assert len(asked.pop("state")) >= 32
    shared = {"client_id": "c", "redirect_uri": asked["redirect_uri"]}
    assert asked == {"tenant": "a", "response_type": "code", "code_challenge_method": "S256",
                     "scope": "a b", "audience": "x&y", **shared}
    assert form == {"grant_type": "authorization_code", "code": "the code", **shared}
    proxy.start([api.rule(credential="api")]).session(owner="kim").get(api.url())
    assert api.requests[0].headers.get("X-Key") == idp.token


def test_strangers_at_the_redirect_end_nothing(at_issuer, idp, answer, browser):
    running = at_issuer()
    uri, state = running.asked["redirect_uri"], running.asked["state"]
    address = "127.0.0.1", urllib.parse.urlsplit(uri).port
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address)) for _ in range(20)]
        silent[-1].sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        silent[-2].sendall(b"GET /callback?sta")
        for wrong in None, "", state[:-1], state + "0", "x" * len(state):
            assert answer(running, state=wrong, code="planted") == 400
        assert answer(running, state="x", error="access_denied") == 400
        assert browser.send(f"{uri}?state={state}&code=a&code=b").status == 400
        assert browser.send(f"{uri}x?state={state}&code=planted").status == 404
        assert answer(running) == 200
    running.finish()
    assert [form["code"] for form in idp.forms("/token")] == ["the code"]


@pytest.mark.parametrize("promised, iss, text", [
    (True, None, "does not name its issuer"),
    (True, "{}/", "comes from the issuer"),
    (False, "https://other.test" + ESCAPES, "comes from the issuer"),
])
def test_an_answer_from_another_issuer_is_not_used(proxy, at_issuer, idp, answer, promised, iss,
                                                   text):
    idp.metadata["authorization_response_iss_parameter_supported"] = promised
    running = at_issuer()
    answer(running, iss=iss and iss.format(idp.url("")))
    assert_failed(proxy, running, text)
    assert idp.requests("/token") == []


def test_a_refusal_is_shown_without_its_control_characters(proxy, at_issuer, answer):
    running = at_issuer()
    answer(running, code=None, error="access_denied", error_description="No. " + ESCAPES * 99)
    assert_failed(proxy, running, 'refused: access_denied ("No. ?]0;title')


def test_a_failed_login_keeps_the_old_credential(proxy, at_issuer, idp, api, answer):
    secret = proxy.put("api", api)
    idp.pages["/token"] = refusal("invalid_grant", 200)
    running = at_issuer()
    answer(running)
    assert "invalid_grant" in running.finish(1).stderr
    proxy.serve([api.rule(credential="api")]).get(api.url())
    assert api.requests[0].headers.get("Authorization") == f"Bearer {secret}"


@pytest.mark.parametrize("life", [{}, {"expires_in": 600}])
def test_a_token_without_a_refresh_token_is_stored(proxy, at_issuer, idp, api, answer, life):
    idp.pages["/token"] = respond(urllib.parse.urlencode({"access_token": idp.token, **life}))
    running = at_issuer()
    answer(running)
    assert ("no refresh token" in running.finish().stderr) == bool(life)
    proxy.serve([api.rule(credential="api")]).get(api.url())
    assert api.requests[0].headers.get("Authorization") == f"Bearer {idp.token}"


def test_the_wait_has_an_end(proxy, at_issuer):
    assert_failed(proxy, at_issuer("--timeout", "100ms"), "no answer came from the browser")


def test_a_fixed_redirect_is_used_as_written(proxy, at_issuer, answer):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        uri = f"http://localhost:{taken.getsockname()[1]}"
        assert_failed(proxy, at_issuer("--redirect-uri", uri), "cannot listen")
    running = at_issuer("--redirect-uri", uri)
    assert running.asked["redirect_uri"] == uri
    assert answer(running) == 200
    running.finish()


@pytest.mark.parametrize("terminal, flags, opens", [
    (True, [], True), (True, ["--no-browser"], False), (False, [], False)])
def test_a_browser_opens_only_for_a_person(at_issuer, browser, tmp_path, terminal, flags, opens):
    program, opened = tmp_path / "browser", tmp_path / "opened"
    program.write_text(f'#!/bin/sh\nprintf %s "$1" >{opened}\n')
    program.chmod(0o755)
    master, slave = os.openpty()
    with open(master, "rb", 0) as screen, open(slave, "wb"):
        running = at_issuer(*flags, env={"BROWSER": str(program)},
                            **({"stderr": slave} if terminal else {}))
        lines = (line.decode().strip() for line in screen)
        url = next(line for line in lines if line.startswith("http")) if terminal else running.url
        if opens:
            wait_for(lambda: opened.exists() and opened.read_text() == url, "the browser")
        asked = parse_form(urllib.parse.urlsplit(url).query)
        browser.send(f"{asked['redirect_uri']}?code=c&state={asked['state']}")
        running.finish()
    assert opened.exists() == opens


def test_a_secret_refused_as_basic_is_sent_in_the_form(at_issuer, idp, answer):
    secret = make_secret()
    idp.pages["/token"] = [refusal("invalid_client", 401), idp.pages["/token"]]
    running = at_issuer("--client-id", "c", "--client-secret-stdin", stdin=secret)
    answer(running)
    running.finish()
    assert [request.headers.get("Authorization") for request in idp.requests("/token")] == [
        "Basic " + base64.b64encode(f"c:{secret}".encode()).decode(), None]
    assert [form.get("client_secret") for form in idp.forms("/token")] == [None, secret]


# The device flow

def test_device_polling_outlasts_an_outage_and_slows_down(at_issuer, idp):
    idp.pages["/token"] = [refusal("authorization_pending", 200), respond(status=503),
                           refusal("slow_down"), idp.pages["/token"]]
    running = at_issuer("--device").finish()
    assert running.url == idp.url("/verify") and "code AB-CD" in running.stderr
    times = [request.time for request in idp.requests("/token")]
    assert [later - earlier > least for earlier, later, least
            in zip(times, times[1:], [0.9, 1.9, 6.9])] == [True] * 3
    assert idp.forms("/token")[-1] == {"grant_type": "urn:ietf:params:oauth:grant-type:device_code",
                                       "device_code": "long", "client_id": "registered"}


@pytest.mark.parametrize("error, text", [
    ("access_denied", "access_denied"), ("expired_token", "not entered in time"),
    ("authorization_pending", "not entered in time")])
def test_device_polling_ends(proxy, at_issuer, idp, error, text):
    idp.pages["/device"].update(expires_in="2", user_code=ESCAPES,
                                verification_uri_complete=idp.url("/" + ESCAPES))
    idp.pages["/token"] = refusal(error)
    assert_failed(proxy, at_issuer("--device"), text)
    assert len(idp.requests("/token")) == 1


@pytest.mark.parametrize("page", ["javascript:x", "http://idp.test/", "https://idp.test/#\x1b[2J"])
def test_a_doubtful_device_page_is_refused(proxy, at_issuer, idp, page):
    idp.pages["/device"]["verification_uri"] = page
    assert_failed(proxy, at_issuer("--device"), "as the page to visit")


def test_an_echoed_client_secret_is_not_shown(proxy, at_issuer, idp):
    secret = make_secret()
    idp.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    idp.pages["/device"] = refusal("invalid_client", error_description=f"{secret} is wrong")
    running = at_issuer("--device", "--client-id", "c", "--client-secret-stdin", stdin=secret)
    assert_failed(proxy, running, "invalid_client")
    assert idp.forms("/device") == [{"client_id": "c", "client_secret": secret}]
    assert secret not in running.stderr


# Discovery

def test_an_issuer_with_a_path_is_sought_in_three_places(login, idp, api):
    idp.metadata["issuer"] = idp.url("/t/")
    idp.pages.update({SERVER + "/t": respond("<html>"), "/t" + OPENID: idp.metadata})
    assert login("--issuer", idp.url("/t/"), "--host", api.dest).url.startswith(idp.url("/auth?"))
    assert idp.origin.targets == [SERVER + "/t", OPENID + "/t", "/t" + OPENID, "/register"]


@pytest.mark.parametrize("flags, scope, prompt", [
    ([], "read offline_access", "consent"), (["--no-offline-access"], "read", None),
    (["--param", "prompt=login"], "read offline_access", "login")])
def test_offline_access_is_asked_for_where_it_is_offered(at_issuer, idp, flags, scope, prompt):
    idp.metadata["scopes_supported"] = ["offline_access"]
    asked = at_issuer("--scope", "read", *flags).asked
    assert (asked["scope"], asked.get("prompt")) == (scope, prompt)


def test_the_challenge_names_the_metadata_and_the_scope(proxy, login, mcp, idp, answer):
    def challenge(exchange):
        exchange.start(401, [("WWW-Authenticate", 'Basic realm="a, scope=no"'), (
            "www-authenticate", f'Bearer scope="a b", resource_metadata="{mcp.url("/else")}"')])
        exchange.hold()
    mcp.pages = {"/mcp": challenge, "/else": {**mcp.metadata, "scopes_supported": ["admin"]}}
    running = login("--mcp", mcp.url("/mcp"))
    answer(running)
    running.finish()
    assert (running.asked["scope"], running.asked["resource"]) == ("a b", mcp.url("/mcp"))
    assert idp.forms("/token")[0]["resource"] == mcp.url("/mcp")
    assert idp.requests("/register")[0].json()["redirect_uris"] == [running.asked["redirect_uri"]]
    assert json.loads(proxy.vaultctl("list", "--json").stdout)[0]["hosts"] == [mcp.origin.dest]


def test_a_server_without_resource_metadata_is_its_own_issuer(login, idp):
    assert login("--mcp", idp.url("/mcp")).asked["resource"] == idp.url("/mcp")


def test_a_login_may_start_at_a_plain_url_on_localhost(proxy, login, origin, answer):
    site = Site(origin("localhost", tls=False, pinned=False))
    site.pages = {"/token": {"access_token": make_secret()}, SERVER: {
        "issuer": site.url(""), "authorization_endpoint": site.url("/auth"),
        "token_endpoint": site.url("/token"), "code_challenge_methods_supported": ["S256"]}}
    running = login("--mcp", site.url("/mcp"), "--client-id", "c",
                    upstream={"private": {"localhost": "127.0.0.1"}})
    answer(running)
    running.finish()
    assert json.loads(proxy.vaultctl("list", "--json").stdout)[0]["hosts"] == [site.origin.dest]


def test_issuer_chooses_among_an_mcp_servers_issuers(proxy, login, mcp, idp):
    mcp.metadata["authorization_servers"].insert(0, mcp.url("/first"))
    assert login("--mcp", mcp.url("/mcp"), "--issuer", idp.url("")).url.startswith(idp.url())
    assert_failed(proxy, login("--mcp", mcp.url("/mcp"), "--issuer", idp.url("/x")), "not list")


@pytest.mark.parametrize("supported", [True, False])
def test_a_client_metadata_document_comes_before_registration(login, mcp, idp, supported):
    idp.metadata["client_id_metadata_document_supported"] = supported
    document = "https://app.test/client.json"
    asked = login("--mcp", mcp.url("/mcp"), "--client-metadata", document).asked
    assert asked["client_id"] == (document if supported else "registered")
    assert len(idp.requests("/register")) == (not supported)


def test_a_registered_secret_is_sent_as_the_server_says(login, mcp, idp, answer):
    secret = make_secret()
    idp.pages["/register"].update(client_secret=secret,
                                  token_endpoint_auth_method="client_secret_post")
    running = login("--mcp", mcp.url("/mcp"))
    answer(running)
    assert secret not in running.finish().stderr
    assert idp.forms("/token")[0]["client_secret"] == secret


def test_googles_issuer_may_be_listed_with_a_slash(login, mcp, idp, answer):
    mcp.metadata["authorization_servers"] = [idp.url("/")]
    for more in [], ["--issuer", idp.url(""), "--client-id", "c", "--client-secret-stdin"]:
        running = login("--mcp", mcp.url("/mcp"), *more, stdin=make_secret())
        answer(running, iss=idp.url(""))
        running.finish()
    assert len(idp.forms("/token")) == 2


@pytest.mark.parametrize("root_has_metadata", [True, False])
def test_atlassians_metadata_may_name_the_issuer_above_it(proxy, login, mcp, idp, answer,
                                                          root_has_metadata):
    mcp.metadata["authorization_servers"] = [idp.url("/tenant")]
    idp.pages[SERVER + "/tenant"] = tenant = dict(idp.metadata)
    del idp.metadata["registration_endpoint"]
    if not root_has_metadata:
        del idp.pages[SERVER]
    for elsewhere in idp.url("/tenant/token"), mcp.url("/token"):
        tenant["token_endpoint"] = elsewhere
        assert_failed(proxy, login("--mcp", mcp.url("/mcp")), f"--accept-issuer '{idp.url('')}'")
    tenant["token_endpoint"] = idp.url("/token")
    running = login("--mcp", mcp.url("/mcp"))
    answer(running, iss=idp.url(""))
    running.finish()
    assert idp.forms("/token")[0]["client_id"] == "registered"


def test_entra_needs_only_a_client_id(proxy, login, mcp, idp, answer):
    mcp.metadata.update(authorization_servers=[idp.url("/organizations/v2.0")],
                        scopes_supported=["api://app/use"])
    idp.pages["/organizations/v2.0" + OPENID] = idp.pages.pop(SERVER)
    idp.metadata["issuer"] = idp.url("/{tenantid}/v2.0")
    del idp.metadata["code_challenge_methods_supported"], idp.metadata["registration_endpoint"]
    assert_failed(proxy, login("--mcp", mcp.url("/mcp")), "give --client-id")
    for other in idp.url("/a/b/v2.0"), mcp.url("/9f-1c/v2.0"):
        running = login("--mcp", mcp.url("/mcp"), "--client-id", "c")
        answer(running, iss=other)
        assert_failed(proxy, running, "comes from the issuer")

    running = login("--mcp", mcp.url("/mcp"), "--client-id", "c")
    answer(running, iss=idp.url("/9f-1c/v2.0"))
    assert "the scope alone" in running.finish().stderr
    proxy.start().vaultctl("refresh", "api")
    assert running.asked["code_challenge_method"] == "S256"
    assert ["resource" in form for form in [running.asked, *idp.forms("/token")]] == [False] * 3


def test_each_refusal_names_the_flag_that_overrides_it(proxy, login, mcp, idp, answer):
    mcp.metadata["resource"] = "api://app"
    idp.metadata["issuer"] = "https://other.test/a"
    del idp.metadata["code_challenge_methods_supported"]
    flags = ["--mcp", mcp.url("/mcp")]
    for text in "--resource 'api://app'", "--accept-issuer 'https://other.test/a'", "--assume-pkce":
        assert_failed(proxy, login(*flags), f"add {text}")
        flags += text.replace("'", "").split()
    running = login(*flags)
    answer(running, iss="https://other.test/a")
    running.finish()
    assert idp.forms("/token")[0]["resource"] == "api://app"


def test_the_resource_can_be_left_out(login, mcp, idp, answer):
    running = login("--mcp", mcp.url("/mcp"), "--no-resource")
    answer(running)
    running.finish()
    assert "resource" not in {**running.asked, **idp.forms("/token")[0]}


@pytest.mark.parametrize("whose, member, value, text", [
    ("mcp", "resource", "https://other.test/mcp", "another resource"),
    ("mcp", "resource", "{mcp}/mc", "another resource"),
    ("mcp", "resource", None, "does not say where to log in"),
    ("mcp", "authorization_servers", [], "names no authorization server"),
    ("mcp", "authorization_servers", ["http://idp.test"], "must start with https://"),
    ("mcp", "authorization_servers", ["https://idp.test" + ESCAPES], "percent-encoded"),
    ("mcp", "scopes_supported", [ESCAPES], "scope that is not valid"),
    ("idp", "issuer", "{idp}/other", "names another issuer"),
    ("idp", "issuer", ESCAPES, "names another issuer"),
    ("idp", "code_challenge_methods_supported", None, "PKCE"),
    ("idp", "code_challenge_methods_supported", ["plain"], "PKCE"),
    ("idp", "authorization_endpoint", "file:///nothing", "authorization_endpoint"),
    ("idp", "authorization_endpoint", "https://idp.test@other.test/", "no user name"),
    ("idp", "token_endpoint", "http://idp.test/token", "must start with https://"),
    ("idp", "token_endpoint", 7, "names no token endpoint"),
    ("idp", "revocation_endpoint", "http://idp.test/revoke", "must start with https://"),
    ("idp", "registration_endpoint", None, "give --client-id"),
])
def test_bad_metadata_ends_the_login(proxy, login, mcp, idp, whose, member, value, text):
    if isinstance(value, str):
        value = value.format(mcp=mcp.url(""), idp=idp.url(""))
    {"mcp": mcp, "idp": idp}[whose].metadata[member] = value
    running = login("--mcp", mcp.url("/mcp"))
    assert_failed(proxy, running, text)
    assert "open this address" not in running.stderr and idp.requests("/register") == []


@pytest.mark.parametrize("page, text", [
    (refusal("invalid_redirect_uri", error_description=ESCAPES), "400: invalid_redirect_uri"),
    (respond("[]"), "client id is empty"),
    ({"client_id": "c", "token_endpoint_auth_method": "private_key_jwt"}, "private_key_jwt"),
])
def test_a_bad_registration_ends_the_login(proxy, at_issuer, idp, page, text):
    idp.pages["/register"] = page
    assert_failed(proxy, at_issuer(), text)


# The way to the servers

@pytest.mark.parametrize("member", ["resource_metadata", "authorization_servers", "token_endpoint",
                                    "authorization_endpoint", "registration_endpoint"])
@pytest.mark.parametrize("host", ["inside.test", "127.0.0.1"])
def test_every_discovered_url_gets_the_address_check(
        proxy, login, mcp, idp, origin, dns, member, host):
    dns.set("inside.test", "127.0.0.1")
    inside = origin(host, pinned=False)
    if member == "resource_metadata":
        mcp.pages["/mcp"] = respond(
            status=401, headers={"WWW-Authenticate": f'Bearer {member}="{inside.url()}"'})
    elif member == "authorization_servers":
        mcp.metadata[member] = [inside.url()]
    else:
        idp.metadata[member] = inside.url()
    assert_failed(proxy, login("--mcp", mcp.url("/mcp")), f"{host} has no public address")
    assert inside.connections == []


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_upstream_private_admits_a_name_which_is_resolved_once(login, origin, dns, address):
    dns.set("inside.test", address)
    inside = origin("inside.test", respond(status=307), pinned=False, address=address)
    running = login("--mcp", inside.url("/mcp"), upstream={"private": {"*.test": [address]}})
    assert "redirects" in running.finish(1).stderr
    assert inside.targets == ["/mcp"] and dns.count("inside.test") == 1


def test_a_redirect_does_not_take_the_code_elsewhere(proxy, at_issuer, idp, api, answer):
    idp.pages["/token"] = respond(status=307, headers={"Location": api.url()})
    running = at_issuer()
    answer(running)
    assert_failed(proxy, running, "307")
    assert api.connections == []


@pytest.mark.parametrize("page, text", [
    (respond(" " * (2 << 20)), "too large"),
    (respond(headers=[("X", "x" * 1000)] * 100), "too large"),
    (respond("[" * 100000), "no metadata at"),
    (lambda exchange: exchange.close(), "idp.test"),
])
def test_a_broken_reply_ends_the_login(proxy, at_issuer, idp, page, text):
    idp.pages[SERVER] = page
    assert_failed(proxy, at_issuer(), text)


def test_a_certificate_for_another_name_is_refused(proxy, login, origin, authority):
    server = origin("mcp.test", certificate=authority.issue("other.test"))
    assert_failed(proxy, login("--mcp", server.url()), "certificate is not valid")
    assert server.requests == []


def test_the_environment_does_not_steer_a_request(proxy, at_issuer, origin, authority, tmp_path):
    trap, keys = origin("127.0.0.1", tls=False), tmp_path / "keys"
    env = {"https_proxy": trap.url(), "ALL_PROXY": trap.url(), "SSLKEYLOGFILE": str(keys),
           "SSL_CERT_FILE": str(authority.path), "CURL_CA_BUNDLE": str(authority.path)}
    assert at_issuer(env=env).url
    assert trap.connections == [] and not keys.exists()
    other = type(authority)(tmp_path)
    assert_failed(proxy, at_issuer(env=env, upstream={"ca_file": str(other.path)}), "certificate")


def test_there_is_no_way_around_a_parent_that_is_down(proxy, at_issuer, idp):
    with closed_port() as port:
        upstream = {"proxy": {"url": f"http://127.0.0.1:{port}"}}
        running = at_issuer(upstream=upstream, env={"no_proxy": "*"})
        assert_failed(proxy, running, "cannot connect to the parent proxy")
        assert idp.origin.connections == []
        upstream["proxy"]["except"] = ["idp.test"]
        assert at_issuer(upstream=upstream).url


def test_the_parent_is_asked_only_for_permitted_names(proxy, login, origin, dns):
    dns.set("inside.test", "127.0.0.1")
    parent = origin("parent.test", respond(status=403), tls=False)

    def fails(host, text, **more):
        upstream = {"proxy": {"url": parent.url(""), **more}}
        assert_failed(proxy, login("--mcp", f"https://{host}/", upstream=upstream), text)
    fails("inside.test", "not public", unresolved="forward")
    fails("unknown.test", "upstream.proxy.unresolved")
    assert parent.connections == []
    fails("unknown.test", "refused the tunnel with status 403", unresolved="forward")
    assert parent.targets == ["unknown.test:443"]


@pytest.mark.parametrize("tls", [False, True])
def test_login_and_refresh_give_the_parent_its_password(proxy, at_issuer, idp, api, origin, answer,
                                                        tls):
    parent = origin("parent.test", tunnel, tls=tls)
    password = proxy.put("parent", parent, make_secret() + "%41:%00@%")
    upstream = {"proxy": {"url": parent.url(""), "user": "agent", "credential": "parent",
                          "except": ["api.test"]}}
    session = proxy.serve([api.rule(credential="api")], upstream=upstream)
    first = idp.pages["/token"]
    idp.pages["/token"] = [{**first, "access_token": make_secret(), "expires_in": 1}, first]
    running = at_issuer()
    answer(running)
    running.finish()
    wait_for(lambda: session.get(api.url()).status == 200 and idp.token in str(api.received))

    assert parent.targets == [idp.origin.authority] * len(idp.origin.connections)
    assert {request.headers.get("Proxy-Authorization") for request in parent.requests} == {
        "Basic " + base64.b64encode(f"agent:{password}".encode()).decode()}
    assert b"Proxy-Authorization" not in idp.origin.received


def test_the_proxy_itself_is_not_linked_with_libcurl(proxy):
    linked = {name: "libcurl" in run(["ldd", proxy.build / name], env=proxy.env).stdout
              for name in ["vaultctl", "vaultproxy"]}
    assert linked == {"vaultctl": True, "vaultproxy": False}


# The command line

@pytest.mark.parametrize("arguments, text", [
    ("--host a.test", "--issuer"),
    ("--issuer https://i.test", "--host"),
    ("--mcp https://m.test --host a.test", "--host"),
    ("--mcp m.test", "https://"),
    ("--mcp https://m.test --client-id c --client-secret-stdin", "--issuer"),
    ("--mcp https://m.test --issuer https://i.test --client-secret-stdin", "--client-id"),
    ("--mcp https://m.test --redirect-uri http://m.test/", "127.0.0.1"),
    ("--mcp https://m.test --param state=x", "state"),
    ("--mcp https://m.test --param x", "KEY=VALUE"),
    ("--mcp https://m.test --timeout soon", "--timeout"),
    ("--mcp https://m.test --client-auth jwt", "basic"),
    ("--mcp https://m.test --env not-a-name", "env"),
    ("--auth-url https://i.test/a --token-url https://i.test/t --host a.test", "--client-id"),
])
def test_misuse_is_found_before_any_request(login, dns, arguments, text):
    assert text in login(*arguments.split()).finish(2).stderr.partition("\n")[0]
    assert dns.queries == []


def test_a_missing_vault_is_found_before_the_person_logs_in(proxy, at_issuer, idp):
    running = at_issuer("--home", proxy.root / "nothing")
    assert "vaultctl init" in running.finish(1).stderr
    assert idp.origin.connections == []
