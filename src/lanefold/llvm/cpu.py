"""A processor to generate code for."""

from __future__ import annotations

import functools
from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    """Code uses only `features`, which have LLVM's names, and is scheduled for the CPU `name`."""

    name: str
    triple: str
    features: frozenset[str]

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def runs_here(self) -> bool:
        """Whether this process can execute the CPU's code."""
        return self.triple == host().triple and self.features <= host().features


@functools.cache
def host() -> Cpu:
    """This machine, with the features that it really has: a hypervisor may hide some."""
    from llvmlite import binding

    features = frozenset(name for name, on in binding.get_host_cpu_features().items() if on)
    return Cpu(binding.get_host_cpu_name(), binding.get_process_triple(), features)
