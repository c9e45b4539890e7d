"""The processors that lanefold generates code for."""

import dataclasses

from lanefold.errors import Error
from lanefold.llvm.cpu import Cpu, host
from lanefold.targets.aarch64.cpus import FAMILY as AARCH64
from lanefold.targets.amdgpu.cpus import FAMILY as AMDGPU
from lanefold.targets.hexagon.cpus import FAMILY as HEXAGON
from lanefold.targets.nvidia.cpus import FAMILY as NVIDIA
from lanefold.targets.x86.cpus import FAMILY as X86

NATIVE = "native"
FAMILIES = {each.architecture: each for each in (X86, AARCH64, HEXAGON, AMDGPU, NVIDIA)}
# Our name for each CPU, with its family and LLVM's name.
_CPUS = {
    ours: (family, name)
    for family in FAMILIES.values()
    for ours, name in [
        *((name, "generic") for name in family.generic),
        *((name.replace("hexagonv", "hexagon-v"), name) for name in family.features),
    ]
}


def names() -> list[str]:
    return [NATIVE, *_CPUS]


def cpu(target: str) -> Cpu:
    """The CPU of a target such as `apple-m2`, or `apple-m2:ios` with an operating system. LLVM may
    end the process on a name that it does not know."""
    if target == NATIVE:
        return host()
    name, colon, system = str(target).partition(":")
    if name not in _CPUS:
        import difflib

        similar = difflib.get_close_matches(name.lower(), _CPUS if colon else names())
        hint = f"Did you mean {' or '.join(similar)}? " if similar else ""
        raise Error(f"unknown target {target!r}\n{hint}`lanefold targets` lists them all.")
    family, llvm_name = _CPUS[name]
    if colon and system not in family.systems:
        choices = ", ".join(family.systems) or "none"
        raise Error(f"unknown system {system!r} in the target {target!r}\n{name} takes {choices}.")
    usual = (each for start, each in family.usual.items() if name.startswith(start))
    triple = family.systems.get(system or next(usual, ""), family.triple)
    found = Cpu(llvm_name, triple, family.features.get(llvm_name, family.baseline), bool(colon))
    return found if family.systems else hosted(found)


def hosted(cpu: Cpu) -> Cpu:
    """The CPU under this machine's operating system, if it can be and names no other."""
    if cpu.names_system or cpu.architecture != host().architecture or cpu is host():
        return cpu
    return dataclasses.replace(cpu, triple=host().triple)
