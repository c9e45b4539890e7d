"""Tests that are marked `gpu` skip without one, unless LANEFOLD_NEEDS_GPU is set."""

import functools
import os
import subprocess
import sys

import pytest

from tests.gpu.launching import CC
from tests.nvidia import fake_driver, libraries

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other libraries share the GPU.


@functools.cache
def has_gpu():
    """Asked in another process, since a process loads one driver for good."""
    if os.environ.get("LANEFOLD_NEEDS_GPU"):
        return True
    question = "from cuda.core import Device; Device(0)"
    return not subprocess.run([sys.executable, "-c", question], capture_output=True).returncode


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture
def driver():
    """The fake one, which must end with no fault, and with no context left current."""
    if sys.platform != "linux" or not (CC or os.environ.get("CI")) or has_gpu():
        pytest.skip("the fake driver needs Linux, a C compiler, and no real one in its way")
    driver = fake_driver.installed()
    for record in (driver.launches, driver.copies, driver.faults, driver.waits):
        record.clear()
    yield driver
    assert not driver.faults, driver.faults[0]
    assert not driver.contexts


@pytest.fixture
def open_library(request, monkeypatch):
    def open(name):
        if name in libraries.REAL:
            if not os.environ.get("LANEFOLD_NEEDS_GPU"):
                pytest.importorskip(name if name in ("torch", "jax") else "cupy")
            return libraries.REAL[name](monkeypatch)
        request.getfixturevalue("driver")
        return libraries.STAND_INS[name](monkeypatch)

    return open


@pytest.fixture
def library(request, open_library):
    return open_library(request.param)
