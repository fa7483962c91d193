"""Deciding on approvals in the console's page."""

import json

import pytest

from harness import JSON, wait_for
from harness.browsers.office import MERGE, picture

pytestmark = pytest.mark.browser


def test_a_decided_card_stays_so_a_second_click_sends_nothing(office, page):
    session = office.session()
    (held, first), (_, second) = office.ask(session, path="/first"), office.ask(session)
    page.wait_ready(f"{second} .once")
    place = page.box(second)

    spot = page.click(f"{first} .once")
    assert held.read_response().status == 200
    page.wait_text(f"{first} .outcome", "Approved, and sent")
    page.wait_ready(f"{second} .once")
    page.click_at(*spot)

    assert page.box(second) == place
    assert page.evaluate("document.elementFromPoint(%d, %d).closest('article').id" % spot) == \
        first[1:]
    page.click(f"{second} .deny")
    page.wait_text(f"{second} .outcome", "Denied")
    assert office.merged == ["/first"]
    page.click("#clear")
    assert page.texts(".approval") == []


def test_buttons_that_have_just_moved_take_no_click(office, page):
    session = office.session()
    (_, first), (_, second) = office.ask(session, path="/first"), office.ask(session)
    page.click(f"{first} .deny")
    page.wait_text(f"{first} .outcome", "Denied")
    page.wait_ready(f"{second} .once")

    # One script does both, so no time passes between them.
    page.on(f"{second} .once", "(document.getElementById('clear').click(), e.click())")
    # Nor does the second half of a double click, which began on a dialog or a notice above them.
    page.wait_ready(f"{second} .once")
    page.on(f"{second} .once", "e.dispatchEvent(new MouseEvent('click', {detail: 2}))")

    page.click(f"{second} .deny")
    page.wait_text(f"{second} .outcome", "Denied")
    assert office.merged == []


def test_the_23rd_of_25_is_reached_by_search_and_by_more(office, page):
    session = office.session()
    asked = [office.ask(session, path=f"/pulls/{n}/merge") for n in range(1, 26)]
    held, card = asked[22]
    page.wait_text("#more-approvals", "5 not shown")

    page.fill("#approval-search", card[1:])
    wait_for(lambda: page.texts(card) and len(page.texts(".approval")) == 1, "only that card")
    assert f"{card[1:]} · asked at " in page.texts(card)[0]
    page.fill("#approval-search", "")
    page.click("#more-approvals")
    page.wait_count(".approval", 25)
    page.fill("#approval-search", "pulls/23/")
    page.click(f"{card} .once")

    assert held.read_response().status == 200
    assert office.merged == ["/pulls/23/merge"]


def test_a_body_is_readable_with_hidden_characters_marked_and_exact_on_request(office, page):
    plain = "請求書 café It’s שלום \\xe8 U+202E <img src=x onerror=alert(1)>"
    body = f"{plain}\u202e|\u200b|\U000e0041|\ufffc|\x1b|".encode() + b"\xff|\xed\xa0\x80"
    _, card = office.ask(office.session(), body)

    page.wait_text(f"{card} pre", plain)
    assert page.texts(f"{card} mark") == [
        "U+202E", "U+200B", "U+E0041", "U+FFFC", "U+001B", "\\xff", "\\xed \\xa0 \\x80"]
    assert page.texts(f"{card} bdi") == ["שלום"]
    assert page.texts("main img") == []
    picture(page, "text")

    page.click(f"{card} .preview button")
    dump = page.texts(f"{card} pre")[0].splitlines()
    assert bytes.fromhex("".join(line[6:54] for line in dump)).endswith(b"\n\n" + body)


def test_an_approval_whose_client_has_left_says_that_it_goes_on_a_retry(office, page):
    session = office.session()
    held, card = office.ask(session)
    page.wait_text(card, "client is waiting")
    held.close()
    page.wait_text(f"{card} .client", "Nobody is waiting; it goes on a retry")

    page.click(f"{card} .once")

    page.wait_text(f"{card} .outcome", "Approved. Nobody is waiting; it goes on a retry")
    page.wait_text("#standing", "when it is tried again")
    picture(page, "left")
    assert office.merged == []
    assert session.request("PUT", office.code.url(MERGE), JSON, b"{}").status == 200
    page.wait_text(f"{card} .outcome", "Approved, and sent")


def test_a_failure_and_a_halt_are_told_in_view_when_scrolled_down(office, page):
    session = office.session()
    card = [office.ask(session, path=f"/{n}")[1] for n in range(6)][-1]
    # The approval is decided elsewhere while this page's dialog is open.
    page.click(f"{card} .rule")
    office.proxy.vaultctl("approval", "deny", card[1:])
    page.click("#dialog-yes")

    page.wait_text("#notice", f"Approving {card[1:]} failed: this approval was already decided")
    assert page.evaluate("scrollY") > 500 and page.is_in_view("#notice p")
    picture(page, "failure")

    page.click("#halt")
    page.click("#dialog-yes")
    page.wait_text("#notice", "Everything is halted")
    page.wait_text("#state", "halted")
    assert page.evaluate("scrollY") > 500
    assert page.is_in_view("#notice p") and page.is_in_view("#state")
    assert office.merged == []


def test_the_focus_stays_when_an_approval_arrives_and_the_keyboard_decides(office, page):
    session = office.session()
    held, card = office.ask(session, path="/first")
    page.wait_ready(f"{card} .once")
    page.on(f"{card} .preview button", "e.focus()")
    page.press("Tab")
    assert page.texts(f"{card} :focus") == ["Approve once"]

    page.wait_ready(f"{office.ask(session)[1]} .once")

    assert page.texts(f"{card} :focus") == ["Approve once"]
    page.press("Enter")
    assert held.read_response().status == 200
    page.wait_text(f"{card} [role=status]:focus", "Approved")
    assert office.merged == ["/first"]


def test_approving_a_rule_warns_first_and_can_be_seen_and_taken_back(office, page):
    session = office.session()
    (first, card), (second, other) = office.ask(session), office.ask(session, path="/other")
    page.wait_ready(f"{other} .rule")

    page.click(f"{card} .rule")
    page.wait_text("#dialog", f"All requests of the rule merge in session {session.id} will go")
    assert page.texts("#dialog li") == [f"PUT {office.code.url(p)}" for p in (MERGE, "/other")]
    assert page.texts(":focus") == ["Cancel"]
    picture(page, "warning")
    page.press("Escape")
    page.click(f"{card} .rule")
    assert office.merged == []
    page.click("#dialog-yes")

    assert (first.read_response().status, second.read_response().status) == (200, 200)
    page.wait_text(f"{other} .outcome", f"Approved along with {card[1:]}.")
    assert page.texts(f"{other} .badge") == ["approved"]
    assert session.request("PUT", office.code.url("/unasked"), body=b"{}").status == 200
    page.wait_text("#standing", "All requests of the rule merge")
    page.click("#standing button")
    page.wait_text("#notice", "Taken back")
    page.wait_text(f"{card} .outcome", "Approved, and then taken back.")
    page.wait_count("#standing li:not(.ended)", 0)
    page.wait_text(office.ask(session, path="/asked")[1], "client is waiting")
    assert "/asked" not in office.merged
    page.click("#to-requests")
    page.wait_text("#request-rows", "console took back the approval of PUT")


def test_a_row_that_is_taken_back_stays_so_a_second_click_takes_no_other(office, page):
    sessions = [office.session() for _ in range(3)]
    cards = [office.ask(session)[1] for session in sessions]
    page.wait_count(".approval", 3)

    def remember(card):
        office.proxy.control("POST", f"/v1/approvals/{card[1:]}/approve", {"remember": True})
        page.wait_ready(selector := f"[data-approval={card[1:]}]")
        return selector

    first, second = remember(cards[1]), remember(cards[2])
    place = page.box(second)

    spot = page.click(first)
    page.wait_text(first, "Taken back")
    # Nor does an answer to an older request come between the rows.
    oldest = remember(cards[0])
    page.click_at(*spot)

    assert page.box(second) == pytest.approx(place, abs=1)
    assert sessions[2].request("PUT", office.code.url("/unasked"), body=b"{}").status == 200
    office.proxy.control("DELETE", f"/v1/sessions/{sessions[0].id}")
    page.wait_text(oldest, "Ended")
    page.wait_text(f"{cards[0]} .outcome", "as a standing answer that has since ended")
    picture(page, "taken-back")
    page.resize(390, 844)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.on("#standing", "e.scrollIntoView({block: 'center'})")
    picture(page, "phone-taken-back")
    page.click("#clear-standing")
    assert page.texts("#standing button") == ["Take back"]


def test_a_card_that_is_gone_says_what_became_of_it(office, page):
    session = office.session("asking")
    page.wait_text("#no-approvals", "Nothing needs you now")
    clients = [session.tunnel(office.unlisted)]
    clients[0].send_request("GET", "/")
    clients.append(session.tunnel(office.unlisted))
    clients[1].send_request("PUT", "/", body=b"{}")
    read, write = (office.proxy.wait_audit("approval_request", session=session.id, method=method)
                   [0]["approval"] for method in ("GET", "PUT"))
    _, halted = office.ask(office.session())
    page.wait_count(".approval", 3)

    page.click(f"#{read} .deny")

    page.wait_text(f"#{write} .outcome", f"Denied along with {read}.")
    office.proxy.vaultctl("halt")
    page.wait_text(f"{halted} .outcome", "A halt has voided it.")


def test_an_open_page_is_asked_about_an_unlisted_host(office, page):
    site = office.unlisted
    held = office.session("asking", project="app").tunnel(site)
    held.send_request("GET", "/")

    page.click(".approval .project")
    page.wait_text("#dialog", f"All reads from https://{site.authority} in every session of alice")
    page.click("#dialog-yes")

    assert held.read_response().status == 200
    assert office.session("asking", project="app").get(site.url("/more")).status == 200
    page.click("#standing button")
    page.wait_count("#standing li:not(.ended)", 0)


def test_a_phone_shows_the_whole_url_and_the_body_above_the_buttons(office, page):
    page.resize(390, 844)
    session = office.session()
    path = "/repos/acme/a-service-with-a-long-name/contents/deploy/production/values.yaml"
    session.get(office.code.url(path))
    _, card = office.ask(session, json.dumps({"message": "Raise the limit"}, indent=2), path)
    page.wait_ready(f"{card} .once")

    def assert_readable(selector):
        page.wait_text(selector, f"{office.code.authority}{path}")
        assert page.is_in_view(selector)
        assert page.on(selector, "e.scrollWidth <= e.clientWidth && "
                                 "e.scrollHeight <= e.clientHeight")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    assert_readable(f"{card} h3")
    assert page.box(f"{card} pre")["bottom"] <= page.box(f"{card} .once")["top"]
    picture(page, "phone")
    height = page.box(card)["height"]
    page.click(f"{card} .deny")
    page.wait_text(f"{card} .outcome", "Denied")
    assert page.box(card)["height"] == height
    page.click("#to-requests")
    assert_readable("#request-rows .target")
    picture(page, "phone-requests")
    page.click("#to-sessions")
    page.click(".session a")
    page.wait_text("#timeline .target", path)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    picture(page, "phone-session")
