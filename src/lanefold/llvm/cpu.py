"""A processor to generate code for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

_SYNONYMS = {"amd64": "x86_64", "x86_64h": "x86_64", "arm64": "aarch64", "arm64e": "aarch64"}
# What a triple may contain, and the operating system that the first match means.
_SYSTEMS = {
    "-android": "android",
    "-linux": "linux",
    "-darwin": "macos",
    "-macos": "macos",
    "-simulator": "ios-simulator",
    "-ios": "ios",
}


class Convention(NamedTuple):
    """How code is built for an architecture. `word` is the bits of a pointer, and `alignment`
    the bytes that stack objects and constants are aligned to. `switches` join a kernel's features,
    and `system_switches` those of a user's module too.
    Each of the `errata` is a feature, and the workaround that a CPU without it may need.
    Each of the `protections` is a module flag for ELF, and the attribute that keeps its promise.
    With `counted_loops`, the hardware repeats a loop whose last counter is known exactly.
    With `integer_selects`, floats are selected as integers, or else LLVM would turn
    `a < b ? a : b` into a minimum that treats NaNs and signed zeros differently."""

    word: int = 64
    alignment: int = 64
    level: int = 2
    relocation: str = "pic"
    switches: tuple[str, ...] = ()
    system_switches: tuple[str, ...] = ()
    errata: tuple[tuple[str, str], ...] = ()
    protections: tuple[tuple[str, str], ...] = ()
    launches_constructors: bool = False  # Whether the back end makes kernels of them.
    counted_loops: bool = False
    aligns_loops: bool = True  # Whether we start hot loops on cache lines, or leave it to LLVM.
    options: tuple[tuple[str, str, str], ...] = ()  # Of LLVM's, with our value and the default.
    kernel_options: tuple[tuple[str, str, str], ...] = ()  # More, for the IR that we write.
    integer_selects: bool = False
    may_abort: bool = False  # The back end then runs in a child process.
    name_says_all: bool = False  # LLVM is then given the CPU's name, and no features.
    middle_end: bool = False  # Whether a user's IR needs LLVM's, on its way to machine code.
    needs_name: bool = False  # Whether the features add to the named CPU, and not to a baseline.
    is_ptx: bool = False  # An object is then assembly text, which a driver compiles.


_HEXAGON = Convention(
    word=32,
    alignment=128,
    level=3,
    relocation="static",
    system_switches=("-small-data",),  # Linux has no register for it.
    counted_loops=True,
    aligns_loops=False,
    options=(
        ("hvc-va", "false", "true"),  # It trades an unaligned load for five packets.
        ("hvc-vi", "false", "true"),  # It takes a shifted product at the wrong width.
        ("ifcvt-limit", "0", "-1"),  # The late if-converter asserts on some pairs of registers.
    ),
    integer_selects=True,
    may_abort=True,
    needs_name=True,  # Its features say nothing of its scalar unit.
)
_AMDGCN = Convention(
    level=3,
    may_abort=True,
    name_says_all=True,
    needs_name=True,
    middle_end=True,
    launches_constructors=True,
    # It drops the masks from a wide product of 24-bit factors, and may then multiply all 32 bits.
    options=(("amdgpu-codegenprepare-mul24", "false", "true"),),
    # A span joins its own accesses, and this pass asserts on some that overlap.
    kernel_options=(("amdgpu-load-store-vectorizer", "false", "true"),),
)
_NVPTX = Convention(
    alignment=16,
    level=3,
    aligns_loops=False,
    integer_selects=True,
    may_abort=True,
    needs_name=True,
    is_ptx=True,
    launches_constructors=True,
)
_AARCH64 = Convention(
    switches=("+reserve-x18",),  # It is Android's, so that one object suits that and Linux.
    # Code for Armv8.0 may run on a Cortex-A53, where a multiply-add after a load can be wrong.
    errata=(("rdm", "fix-cortex-a53-835769"),),
    # A linker leaves each off unless every object declares it. Older CPUs take them as no-ops.
    protections=(
        ("branch-target-enforcement", '"branch-target-enforcement"'),
        ("sign-return-address", '"sign-return-address"="non-leaf"'),
        ("guarded-control-stack", '"guarded-control-stack"'),
    ),
    aligns_loops=False,
)
_CONVENTIONS = {
    "aarch64": _AARCH64,
    "hexagon": _HEXAGON,
    "amdgcn": _AMDGCN,
    "nvptx64": _NVPTX,
    "nvptx": Convention(launches_constructors=True),  # Only a user's module has this triple.
}


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0]
    return _SYNONYMS.get(name, name)


def system_of(triple: str) -> str:
    """The same for every version of a system. One that is not listed is its whole triple."""
    return next((system for part, system in _SYSTEMS.items() if part in triple), triple)


def convention_of(triple: str) -> Convention:
    return _CONVENTIONS.get(architecture_of(triple), Convention())


@dataclass(frozen=True)
class Cpu:
    """Code uses only `features`, which have LLVM's names, and is scheduled for the CPU `name`.
    Unless it `names_system`, the triple is only a default."""

    name: str
    triple: str
    features: frozenset[str]
    names_system: bool = False

    @property
    def architecture(self) -> str:
        return architecture_of(self.triple)

    @property
    def system(self) -> str:
        return system_of(self.triple)

    @property
    def convention(self) -> Convention:
        return convention_of(self.triple)

    @property
    def runs_here(self) -> bool:
        """Whether this process can execute the CPU's code."""
        here = host()
        is_alike = (self.architecture, self.system) == (here.architecture, here.system)
        return is_alike and self.features <= here.features


def _host_features() -> dict[str, bool]:
    """Whether this machine has each feature that kernels may use."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    if architecture_of(triple) != "aarch64":
        return dict(binding.get_host_cpu_features())
    from lanefold.llvm import arm_host

    return arm_host.on_macos() if system_of(triple) == "macos" else arm_host.on_linux()


@functools.cache
def host_switches() -> tuple[str, ...]:
    """This machine's `target-features`: what it has, and then what it lacks."""
    from llvmlite import binding

    features = {**binding.get_host_cpu_features(), **_host_features()}
    return tuple(sorted(f"{'+' if on else '-'}{name}" for name, on in features.items()))


@functools.cache
def host() -> Cpu:
    """This machine, with the features that it really has: a hypervisor may hide some."""
    from llvmlite import binding

    features = frozenset(name for name, on in _host_features().items() if on)
    return Cpu(binding.get_host_cpu_name(), binding.get_process_triple(), features)
