import pytest

from harness.services.providers import starter


@pytest.fixture
def coding(proxy, origin):
    with starter(proxy, origin) as start:
        yield start
