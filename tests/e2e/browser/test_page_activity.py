"""Requests and sessions in the console's page. CONSOLE_SCREENSHOTS=DIRECTORY leaves pictures."""

import json
import os
import socket

import pytest

from harness import JSON, wait_for
from harness.browsers.office import picture
from harness.plain_tcp.greeter import Greeter
from harness.ssh.keys import Key, bind, login, packet, sign_request

pytestmark = pytest.mark.browser

MARKUP = "<img/src=x/onerror=document.title='run'><script>document.title='run'</script>"
ROW = "#request-rows .request"


def search(page, words, *targets):
    """Waits until the search for WORDS has ended with one row for each of TARGETS."""
    def is_found():
        rows = page.texts("#request-rows[aria-busy=false] .request .target")
        return len(rows) == len(targets) and all(map(str.__contains__, rows, targets))
    page.fill("#search", words)
    wait_for(is_found, f"{targets} for {words!r}")


def work(office, session):
    def think():
        session.request("POST", office.model.url("/v1/messages"), JSON, b'{"model": "model-1"}')

    think()
    session.get(office.packages.url("/left-pad/-/left-pad-1.3.0.tgz"))
    session.get(office.code.url("/repos/acme/app/pulls/42"))
    think()
    session.request("POST", "https://paste.test/new", body=b"notes")
    session.get(office.code.url("/repos/acme/app/broken"))
    with session.connect(f"cache.test:{office.cache.port}") as connection:
        connection.sock.shutdown(socket.SHUT_WR)
        connection.read_to_end()
    think()
    session.request("DELETE", office.code.url("/repos/acme/app"))
    office.proxy.wait_audit("request", 9, session=session.id)


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_an_operator_decides_reads_a_session_and_halts(office, page):
    name = type(page).__name__.lower()
    session = office.session(tag="job=fix-retries")
    office.session(owner="ci", tag="job=nightly")
    work(office, session)
    body = {"merge_method": "squash", "commit_title": "Retry on timeouts in the café’s 請求書"}
    held, card = office.ask(session, json.dumps(body, indent=2, ensure_ascii=False).encode())
    assert page.evaluate("location.hash + document.cookie") == ""

    page.wait_text(f"{card} pre", body["commit_title"])
    page.wait_text("#refusal-rows", "paste.test")
    page.wait_ready(f"{card} .once")
    picture(page, f"{name}-now")
    assert office.merged == []
    page.click(f"{card} .once")
    assert held.read_response().status == 200
    assert office.proxy.audit("approval_grant")[-1]["by"] == "console"

    page.click(f"{card} dd a")
    page.wait_count("#timeline .request", 10)
    rows = [" ".join(row.split()[1:]) for row in page.texts("#timeline .request")]
    for row, start in zip(rows, [
            "200 POST api.model.test", "200 GET packages.test", "200 GET api.code.test", "200 POST",
            "denied POST paste.test", "500 error GET", "allowed TCP tcp://cache.test", "200 POST",
            "denied DELETE", "200 PUT"]):
        assert row.startswith(start)
    assert len(page.texts("#timeline .good")) == 7
    page.wait_text("#labels", "private from the reply to GET api.code.test/repos/acme/app/pulls/42")
    page.wait_text("#session-facts", "job=fix-retries")
    assert [each.split() for each in page.texts("#credentials li")] == \
        [["model", "3"], ["code", "3"]]
    assert page.texts("#hosts li")[0].split() == [office.code.authority, "1", "denied", "4"]
    picture(page, f"{name}-session")
    assert page.on("#spending svg", "e.ariaLabel") == \
        "72,000 tokens in 3 calls, against a budget of 100,000"
    page.wait_text("#spending .budget", "72,000 of 100,000")

    session.tunnel(office.code).send_request("POST", "/repos/acme/app/releases", body=b"{}")
    page.wait_text("#timeline", "under way")
    wait_for(lambda: office.code.requests[-1].complete and "releases" in office.code.targets[-1])
    page.click("#halt")
    page.click("#dialog-yes")
    page.wait_text(".halt li", "/repos/acme/app/releases")
    page.wait_text("#timeline", "unknown")
    assert session.get(office.code.url()).error == "halted"
    page.click("#to-sessions")
    page.wait_text(".session", "halted")
    picture(page, f"{name}-halted")


def test_a_denied_request_opens_to_what_the_sandbox_was_told(office, page):
    session = office.session()
    told = session.request("DELETE", office.code.url(f"/{MARKUP}")).json()
    page.click("#to-requests")
    search(page, session.id, MARKUP)

    page.click(f"{ROW} summary")

    page.wait_text(f"{ROW} .explanation", told["message"])
    page.wait_text(f"{ROW} .details", "method_not_allowed")
    assert page.texts("main img, main script") == []
    page.prefer("dark")
    page.fill("#search", "")
    wait_for(lambda: page.texts(ROW))
    picture(page, "dark")


def test_requests_are_found_by_result_approval_and_url_and_held_is_not_denied(office, page):
    session = office.session(tag="job=find")
    session.get(office.code.url("/repos/found?page=2"))
    session.request("DELETE", office.code.url("/refused"))
    held, card = office.ask(session, path="/held")
    # Past 32 waiting copies of a request, the oldest is told that its approval is pending.
    for _ in range(32):
        session.tunnel(office.code).send_request("PUT", "/held", JSON, b"{}")
    assert held.read_response().error == "approval_pending"
    page.click("#to-requests")

    search(page, f"denied {session.id}", "/refused")
    search(page, office.code.url("/repos/found?page=2"), "/repos/found")
    search(page, card[1:], "/held")
    assert page.texts(f"{ROW} .badge") == ["held"]
    search(page, "Job=FIND", "/held", "/refused", "/repos/found")
    search(page, "no-such-word")
    page.wait_text("#request-note", "No request in the audit log matches")


def test_the_31st_session_is_found_and_one_that_has_ended(office, page):
    ids = [office.proxy.control("POST", "/v1/sessions", {"profile": "asking", "owner": f"u{n}"})
           .json()["id"] for n in range(1, 61)]
    page.click("#to-sessions")
    page.wait_text("#more-sessions", "10 not shown")
    page.click("#more-sessions")
    page.wait_count(".session", 60)

    page.fill("#session-search", ids[30])
    assert [each.split()[0] for each in page.texts(".session")] == ["u31"]
    office.proxy.control("DELETE", f"/v1/sessions/{ids[30]}")
    page.wait_text("#session-note", "No session matches")
    page.click("#ended")
    page.wait_text(".session", "revoked")
    page.click(".session a")
    page.wait_text("#session-title", "u31 · asking")


def test_older_requests_are_found_after_a_reload_and_a_restart_is_told(office, page):
    session = office.session()
    with session.tunnel(office.packages) as client:
        for path in ["/the-oldest", *(f"/later/{n}" for n in range(900))]:
            assert client.request("GET", path).status == 200
    page.click("#to-requests")
    page.evaluate("window.isOld = true, location.reload()")
    wait_for(lambda: page.evaluate("!window.isOld"))

    page.wait_text(ROW, "/later/899")
    page.click("#older")
    page.wait_text(ROW, "/later/700")
    search(page, "get The-OLDEST", "/the-oldest")

    address = page.evaluate("location.host")
    office.proxy.stop()
    page.wait_text("#offline", "The proxy is not answering")
    office.proxy.config.write_text(office.proxy.config.read_text().replace(
        "console:\n  listen: 127.0.0.1:0", f"console:\n  listen: {address}"))
    office.proxy.start()
    page.wait_text("#login", "The proxy restarted at")
    picture(page, "restart")

    link = office.link()
    page.open(link)
    page.click("#to-requests")
    page.wait_text("#request-rows .event", "The proxy started")
    search(page, "get The-OLDEST", "/the-oldest")
    page.open(link)
    page.wait_text("#login", "This link has been used")
    assert page.texts("main") == page.texts("#halt") == []


def test_an_ssh_login_reads_as_one(proxy, dns, chromium, tmp_path):
    key, host = Key(tmp_path / "key", "ed25519"), Key(tmp_path / "host", "ed25519")
    exchange = os.urandom(32)
    signature = host.sign(exchange)
    dns.pinned["git.test"] = "127.0.0.1"
    with Greeter(greeting=b"SSH-2.0-test\r\n" + packet(20) +
                 packet(31, host.blob, "share", signature) + b"the end") as server:
        place = f"git.test:{server.port}"
        session = proxy.serve([{"host": f"tcp://{place}", "credential": "deploy"}],
                              console={"listen": "127.0.0.1:0"})
        proxy.control("PUT", "/v1/credentials/deploy", {
            "kind": "ssh-key", "hosts": [f"ssh://{place}"], "user": "git", "ssh_key": key.text,
            "host_key": host.public})
        session.connect(place).read_until(b"the end")
        session.request(
            "POST", "http://vaultproxy.invalid/ssh-agent",
            {"Content-Type": "application/octet-stream"},
            bind(host, exchange, signature) + sign_request(key, login(key, exchange, "git", host)))

        chromium.open(proxy.vaultctl("console").stdout.strip())
        chromium.click("#to-requests")

        chromium.wait_text(f"{ROW} .badge", "allowed")
        assert [row.split()[:1] + row.split()[2:] for row in chromium.texts(f"{ROW} .target")] == \
            [["SSH", "login", "as", "git"], ["TCP", "connection"]]
