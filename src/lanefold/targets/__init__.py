"""The processors that lanefold generates code for."""

from lanefold.errors import Error
from lanefold.llvm.cpu import Cpu, host
from lanefold.targets.aarch64 import cpus as aarch64
from lanefold.targets.amdgpu import cpus as amdgpu
from lanefold.targets.hexagon import cpus as hexagon
from lanefold.targets.x86 import cpus as x86

NATIVE = "native"
FAMILIES = {each.FAMILY.architecture: each.FAMILY for each in (x86, aarch64, hexagon, amdgpu)}
# Our name for each CPU, with its family and LLVM's name.
_CPUS = {
    name.replace("hexagonv", "hexagon-v"): (family, name)
    for family in FAMILIES.values()
    for name in family.features
}


def names() -> list[str]:
    return [NATIVE, *_CPUS]


def cpu(name: str) -> Cpu:
    """The CPU of this name. LLVM may end the process on one that it does not know."""
    if name == NATIVE:
        return host()
    if name in _CPUS:
        family, llvm_name = _CPUS[name]
        triple = host().triple if host().architecture == family.architecture else family.triple
        return Cpu(llvm_name, triple, family.features[llvm_name])
    import difflib

    similar = difflib.get_close_matches(str(name).lower(), names())
    hint = f"Did you mean {' or '.join(similar)}? " if similar else ""
    raise Error(f"unknown target {name!r}\n{hint}`lanefold targets` lists them all.")
