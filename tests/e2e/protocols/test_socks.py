"""SOCKS5 on the proxy's listeners, and on the ports of `run` and `attach`."""

import contextlib
import secrets
import ssl

import socks

from harness import clean_environment, closed_port, request_bytes, respond, run
from harness.kubernetes.attach import Attached, Reviewer, tls_listener
from harness.plain_tcp.greeter import Greeter
from harness.static_session import static_listener

NO_LOGIN, LOGIN = b"\5\1\0", b"\5\1\2"
NO_METHOD, LOGGED_IN, REJECTED = b"\5\xff", b"\5\2\1\0", b"\5\2\1\1"
SOCKS4 = b"\4\1\0\x50\x7f\0\0\1user\0"


def sized(text):
    return bytes([len(text)]) + text.encode()


def login(session, token=None):
    return LOGIN + b"\1" + sized(session.id) + sized(token or session.token)


def request(authority, command=1):
    host, _, port = authority.rpartition(":")
    return bytes([5, command, 0, 3]) + sized(host) + int(port).to_bytes(2, "big")


def reply(code):
    return bytes([5, code, 0, 1]) + bytes(6)


def all_answers(proxy, data, address=None, **options):
    client = proxy.client(address, **options)
    client.send(data)
    return client.read_to_end()


def tcp_rule(origin):
    return {"host": f"tcp://{origin.authority}"}


def proxy_url(session, scheme="socks5h"):
    return session.info["proxy_url"].replace("http", scheme, 1)


def test_real_clients_are_judged_and_get_their_credential(proxy, api, origin, authority):
    web, pinned = origin("web.test", tls=False), origin("pinned.test")
    cache = origin("cache.test", respond("x" * 3_000_000), tls=False)
    secret = proxy.put("api", api)
    session = proxy.serve([api.rule(paths=["/a"], credential="api"), web.rule(), tcp_rule(cache),
                           pinned.rule(tls="passthrough")])
    through = ["--proxy", proxy_url(session)]

    assert session.curl(*through, api.url("/a"), web.url("/w")).stdout == "okok"
    assert "path_not_allowed" in session.curl(*through, api.url("/b")).stdout
    assert session.curl(*through, "--cacert", authority.path, pinned.url("/p")).stdout == "ok"
    assert session.curl(*through, cache.url("/c")).stdout == "x" * 3_000_000
    by_address = session.curl("--proxy", proxy_url(session, "socks5"), "--resolve",
                              f"{web.authority}:127.0.0.1", web.url("/no"))
    assert "host_mismatch" in by_address.stdout
    wrong = session.curl("--proxy", proxy_url(session).replace(session.token, "wrong"),
                         web.url("/no"), status=97)
    assert "rejected" in wrong.stderr
    session.run("git", "-c", f"http.proxy={proxy_url(session)}", "ls-remote", web.url("/r"),
                status=None)

    sock = socks.create_connection((api.host, api.port), 10, None, socks.SOCKS5, *proxy.address,
                                   True, session.id, session.token)
    with session.tls_context().wrap_socket(sock, server_hostname=api.host) as secure:
        secure.sendall(request_bytes("GET", "/a", api.authority))
        assert secure.recv(12) == b"HTTP/1.1 200"

    assert [(seen.target, seen.headers.get("Authorization")) for seen in api.requests] == [
        ("/a", f"Bearer {secret}")] * 2
    assert web.targets[:2] == ["/w", "/r/info/refs?service=git-upload-pack"]
    assert (pinned.targets, cache.targets) == (["/p"], ["/c"])
    proxy.wait_audit(session=session.id, host="127.0.0.1", reason="host_mismatch")
    proxy.wait_audit(session=session.id, host="cache.test", decision="allow")
    assert session.token.encode() not in api.received + web.received + cache.received


def test_a_handshake_may_be_pipelined_or_split_and_ends_with_its_session(proxy, origin):
    web, cache = origin("web.test", tls=False), origin("cache.test", tls=False)
    session = proxy.serve([web.rule(), tcp_rule(cache)])
    for place in web, cache:
        data = login(session) + request(place.authority)
        data += request_bytes("GET", "/", place.authority)
        for pieces in [data], [bytes([byte]) for byte in data]:
            client = proxy.client()
            for piece in pieces:
                client.send(piece)
            assert client.read_exactly(14) == LOGGED_IN + reply(0)
            assert client.read_response().text == "ok"
    assert cache.received == request_bytes("GET", "/", cache.authority) * 2
    waiting = proxy.client()
    waiting.send(login(session))
    assert waiting.read_exactly(4) == LOGGED_IN

    session.revoke()

    assert client.at_end()
    waiting.send(request(cache.authority))
    assert waiting.read_to_end() == reply(2)
    assert all_answers(proxy, login(session)) == REJECTED
    assert (web.targets, len(cache.connections)) == (["/", "/"], 2)


def test_each_refusal_has_its_own_form_and_its_line(proxy, origin):
    cache, guess = origin("cache.test", tls=False), secrets.token_hex(20)
    with closed_port() as port:
        session = proxy.serve([tcp_rule(cache), {"host": f"tcp://cache.test:{port}"},
                               {"host": "tcp://cache.test:1", "action": "deny"},
                               {"host": "tcp://nowhere.test:1"}])
        bound = proxy.session(source="127.0.0.2")
        known, to_cache = login(session), request(cache.authority)
        cases = [
            (NO_LOGIN + to_cache, NO_METHOD, "SOCKS5", "session_required"),
            (login(session, guess) + to_cache, REJECTED, "CONNECT", "session_invalid"),
            (login(bound) + to_cache, REJECTED, "CONNECT", "wrong_source"),
            (SOCKS4, b"\0\x5b" + bytes(6), "SOCKS4", "session_required"),
            (known + request(cache.authority, 2), 7, "BIND", "bad_request"),
            (known + request(cache.authority, 3), 7, "UDP-ASSOCIATE", "bad_request"),
            (known + b"\5\1\0\x09", 8, "SOCKS5", "bad_request"),
            (known + request("a\r\nb:80"), 1, "CONNECT", "bad_host"),
            (known + request("cache.test:0"), 1, "CONNECT", "bad_host"),
            (known + request("cache.test:1"), 2, "CONNECT", "rule_deny"),
            (known + request("nowhere.test:1"), 4, "CONNECT", "dns_failed"),
            (known + request(f"cache.test:{port}"), 5, "CONNECT", "upstream_unreachable"),
        ]
        for count, (sent, answer, method, reason) in enumerate(cases, 1):
            expected = answer if isinstance(answer, bytes) else LOGGED_IN + reply(answer)
            assert all_answers(proxy, sent) == expected, reason
            line = proxy.wait_audit(count=count)[-1]
            assert (line["method"], line["reason"]) == (method, reason)
            assert isinstance(answer, bytes) or line["session"] == session.id

    assert cache.connections == []
    client = proxy.client(source="127.0.0.2")
    client.send(login(bound) + to_cache)
    assert client.read_exactly(14) == LOGGED_IN + reply(0)
    inside = session.connect("web.test:80")
    inside.send(known + b"\r\n\r\n")
    assert inside.read_response().status == 400
    for password in session.token, guess:
        assert password not in proxy.log + (proxy.home / "audit.jsonl").read_text()


def test_approvals_budgets_and_a_halt_bind_it_inside_tls(proxy, dns, approver, authority):
    dns.pinned["db.test"] = "127.0.0.1"
    with Greeter() as asked, Greeter() as once:
        session = proxy.serve([{"host": f"tcp://db.test:{asked.port}", "action": "ask"},
                               {"host": f"tcp://db.test:{once.port}", "budget": {"requests": 1}}],
                              listen=[tls_listener(authority)])

        def dial(server):
            client = proxy.client()
            client.start_tls(ssl.create_default_context(cafile=authority.path), "127.0.0.1")
            client.send(login(session) + request(f"db.test:{server.port}"))
            assert client.read_exactly(4) == LOGGED_IN
            return client

        approved = dial(asked)
        approver.approve(approver.wait())
        assert approved.read_exactly(17) == reply(0) + b"hello, "
        client = dial(asked)
        proxy.control("POST", f"/v1/approvals/{approver.wait()}/deny", {})
        assert client.read_to_end() == reply(2)
        assert dial(once).read_exactly(17) == reply(0) + b"hello, "
        assert dial(once).read_to_end() == reply(2)
        proxy.control("POST", "/v1/halt", {})
        assert (approved.read_to_end(), approved.ending) == (b"", "abrupt")
        assert dial(asked).read_to_end() == reply(2)
        assert (asked.count, once.count) == (1, 1)
    for reason in "approval_denied", "budget_exceeded", "halted":
        proxy.wait_audit(reason=reason, scheme="tcp")


def test_connections_are_limited_and_timed(proxy, api):
    limits = {"anonymous_connections": 2, "session_connections": 1}
    session = proxy.serve([api.rule()], limits=limits)
    first = proxy.client()
    first.send(login(session))
    assert first.read_exactly(4) == LOGGED_IN
    assert all_answers(proxy, login(session)) == REJECTED
    proxy.wait_audit(reason="too_many_connections", session=session.id)

    anonymous = []
    for _ in range(3):
        anonymous.append(proxy.client(source="127.0.0.2"))
        anonymous[-1].send(LOGIN)
        assert anonymous[-1].read_exactly(2) == b"\5\2"
    assert anonymous[0].read_to_end() == b"\1\1"

    proxy.reload([api.rule()], limits={"head_timeout": "200ms"})
    assert all_answers(proxy, LOGIN + b"\1\5ab") == REJECTED
    proxy.wait_audit(reason="client_timeout")


def test_denials_are_rationed(proxy, origin):
    cache = origin("127.0.0.1", tls=False)
    session = proxy.serve([tcp_rule(cache)], limits={"denial_rate": "1/s"})
    by_address = b"\5\1\0\1\x7f\0\0\1" + cache.port.to_bytes(2, "big")

    answers = {all_answers(proxy, login(session) + by_address) for _ in range(60)}

    assert answers == {LOGGED_IN + reply(2)}
    proxy.wait_audit(host="127.0.0.1", reason="address_not_allowed")
    assert len(proxy.audit("request")) < 60
    assert cache.connections == []


def test_a_sessions_own_listener_needs_no_password(proxy, origin):
    web = origin("web.test", tls=False)
    proxy.start([web.rule()], listen=[static_listener(), "127.0.0.1:0"])
    session = proxy.session(listen="127.0.0.1:0")
    get = request_bytes("GET", "/", web.authority, {"Connection": "close"}).decode()

    for address in session.info["listen"], "%s:%d" % proxy.address:
        answer = session.run("nc.openbsd", "-X", "5", "-x", address, web.host, str(web.port),
                             stdin=get)
        assert answer.stdout.endswith("ok")
    client = proxy.client()
    client.send(login(session, "anything") + request(web.authority) + get.encode())
    assert client.read_exactly(14) == LOGGED_IN + reply(0)

    owners = [line["session"] for line in proxy.wait_audit(count=3, decision="allow")]
    assert owners[0] == session.id != owners[1] == owners[2]
    assert web.targets == ["/"] * 3


IN_SANDBOX = """
import socket, socks, subprocess, sys
subprocess.run(["curl", "-sS", "--proxy", "socks5h://a:b@127.0.0.1:3128", *sys.argv[1:]])
def dial(port):
    return socks.create_connection(("localhost", port), 10, None, socks.SOCKS5, "127.0.0.1", 3128)
with socket.create_server(("127.0.0.1", 0)) as own:
    port = own.getsockname()[1]
    dial(port).sendall(b"own")
    print(own.accept()[0].recv(3).decode())
try:
    dial(port)
except socks.ProxyError as error:
    print(error)
"""


def test_the_port_of_run_reaches_origins_and_the_sandboxs_own_servers(proxy, api, origin):
    cache = origin("cache.test", tls=False)
    secret = proxy.put("api", api)
    proxy.start([api.rule(credential="api"), tcp_rule(cache)])
    (proxy.root / "work").mkdir()

    printed = proxy.vaultproxy("run", "--profile", "default", "--", "/usr/bin/python3", "-c",
                               IN_SANDBOX, api.url("/a"), cache.url("/c"), cwd=proxy.root / "work")

    assert printed.stdout.startswith("okokown\n") and "0x05" in printed.stdout
    assert api.requests[0].headers.get("Authorization") == f"Bearer {secret}"
    assert cache.targets == ["/c"]


def test_the_port_of_attach_adds_the_pods_token(proxy, api, origin, authority, tmp_path):
    reviewer = Reviewer(origin("127.0.0.1"), authority, tmp_path)
    web = origin("web.test", tls=False)
    secret = proxy.put("api", api)
    pods = [{"namespace": "agents", "service_account": "agent", "profiles": ["default"]}]
    proxy.start([api.rule(credential="api"), web.rule(),
                 {"host": "tcp://web.test:1", "action": "deny"}],
                listen=[tls_listener(authority)], kubernetes={**reviewer.settings, "pods": pods})
    token, name = reviewer.issue("agents")
    with contextlib.closing(Attached(proxy, authority, token)) as pod:
        pod.wait_log("has session")
        assert run(["curl", "-sS", "--proxy", "socks5h://%s:%d" % pod.address, "--cacert",
                    pod.trust / "bundle.pem", api.url()],
                   env=clean_environment(pod.root)).stdout == "ok"
        client = proxy.client(pod.address)
        client.send(NO_LOGIN + request(web.authority) + request_bytes("GET", "/", web.authority))
        assert client.read_exactly(12) == b"\5\0" + reply(0)
        assert client.read_response().text == "ok"
        for sent, answer in [(NO_LOGIN + request("web.test:1"), b"\5\0" + reply(2)),
                             (NO_LOGIN + request("a\r\nb:1"), b"\5\0" + reply(1)),
                             (NO_LOGIN + request(web.authority, 3), b"\5\0" + reply(7)),
                             (SOCKS4, b"\0\x5b" + bytes(6))]:
            assert all_answers(proxy, sent, pod.address) == answer

    assert api.requests[0].headers.get("Authorization") == f"Bearer {secret}"
    assert web.targets == ["/"]
    for method in "UDP-ASSOCIATE", "SOCKS4":
        proxy.wait_audit(pod=name, method=method, reason="bad_request")
