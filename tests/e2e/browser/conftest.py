"""One proxy and one browser of each kind serve all these tests."""

import contextlib
import pathlib
import tempfile

import pytest

from harness import DnsServer, Proxy, build_directory
from harness.browsers.chromium import Chromium
from harness.browsers.firefox import Firefox
from harness.browsers.office import Office


@pytest.fixture(scope="session")
def shared_office(authority):
    with contextlib.ExitStack() as stack:
        dns = stack.enter_context(contextlib.closing(DnsServer()))
        root = stack.enter_context(tempfile.TemporaryDirectory(prefix="vp-", dir="/tmp"))
        proxy = Proxy(pathlib.Path(root), build_directory(), authority, dns).init()
        with contextlib.closing(proxy):
            yield Office(proxy, authority, dns, stack)


@pytest.fixture
def office(shared_office):
    yield shared_office
    shared_office.tidy()


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with contextlib.closing(Chromium(tmp_path_factory.mktemp("chromium"))) as made:
        yield made


@pytest.fixture
def firefox(tmp_path):
    with contextlib.closing(Firefox(tmp_path)) as made:
        yield made


@pytest.fixture
def page(request, office):
    """A tab that is logged in. An exception in it, or a breach of its policy, fails the test."""
    browser = request.getfixturevalue(getattr(request, "param", "chromium"))
    browser.open(office.link(), 1280, 720)
    browser.wait_text("#state", "live")
    browser.complaints.clear()
    yield browser
    # Chromium also logs each call that the proxy refuses.
    assert [each for each in browser.complaints
            if each.get("entry", {}).get("source") != "network"] == []
