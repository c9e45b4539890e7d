"""The processors that lanefold generates code for."""

import difflib

from lanefold.errors import Error
from lanefold.llvm.cpu import Cpu, host
from lanefold.targets.x86 import cpus as x86

NATIVE = "native"


def names() -> list[str]:
    return [NATIVE, *x86.FEATURES]


def cpu(name: str) -> Cpu:
    """The CPU of this name. LLVM may end the process on one that it does not know."""
    if name == NATIVE:
        return host()
    if name in x86.FEATURES:
        triple = host().triple if host().architecture == x86.ARCHITECTURE else x86.DEFAULT_TRIPLE
        return Cpu(name, triple, x86.FEATURES[name])
    similar = difflib.get_close_matches(str(name).lower(), names())
    hint = f"Did you mean {' or '.join(similar)}? " if similar else ""
    raise Error(f"unknown target {name!r}\n{hint}`lanefold targets` lists them all.")
