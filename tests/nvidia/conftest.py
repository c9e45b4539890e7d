"""Tests that are marked `gpu` skip without one, unless LANEFOLD_NEEDS_GPU is set."""

import functools
import os
import subprocess
import sys

import pytest


@functools.cache
def has_gpu():
    """Asked in another process, since a process loads one driver for good."""
    question = "from cuda.core import Device; Device(0)"
    return not subprocess.run([sys.executable, "-c", question], capture_output=True).returncode


def pytest_runtest_setup(item):
    if (
        item.get_closest_marker("gpu")
        and not os.environ.get("LANEFOLD_NEEDS_GPU")
        and not has_gpu()
    ):
        pytest.skip("there is no NVIDIA GPU")
