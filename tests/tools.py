"""Marks for the tests that need a program which a machine may lack."""

import subprocess

import pytest

from lanefold.llvm.cpu import architecture_of, host

needs_c = pytest.mark.skipif(
    architecture_of(subprocess.getoutput("cc -dumpmachine")) != host().architecture,
    reason="needs a C compiler for this machine",
)
