"""The process that the tests run in."""

import gc
import signal

import pytest

from lanefold.garbage import collected_seldom


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands that tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def cheap_collections():
    """Walking the tests and the rule tables again and again would take a quarter of the time."""
    gc.collect()
    gc.freeze()
    with collected_seldom():
        yield
