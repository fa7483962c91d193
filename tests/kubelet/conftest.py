"""Each file of tests gets a network and a guest of its own."""

import contextlib

import pytest

from harness import Authority
from machine import Outside

pytest.register_assert_rewrite("attempts")


@pytest.fixture(scope="module")
def stack():
    with contextlib.ExitStack() as made:
        yield made


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("guest")


@pytest.fixture(scope="module")
def outside(stack, directory):
    return Outside(stack, Authority(directory))
