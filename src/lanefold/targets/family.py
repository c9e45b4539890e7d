"""What is known of the CPUs of one architecture."""

import functools
import importlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType


def by_name(groups: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """A table of features from one whose keys and values are lists of words."""
    return {
        name: frozenset(features.split())
        for names, features in groups.items()
        for name in names.split()
    }


@dataclass(frozen=True, eq=False)
class Family:
    """
    package   has its tables: a module `target`, with `target(features)` and its `RULES`
    features  for each CPU, by LLVM's name, those of its features that our tables care about
    baseline  those of a function that names no CPU, or one that is not listed
    implies   chains of features, in which each needs the next
    modes     matches the `target-features` that say how to use a CPU, and not which one it is
    optional  whether `features` are of a coprocessor, which naming the CPU does not turn on
    generic   our names for the baseline, scheduled for no one CPU
    systems   the triple for each operating system that a user may name
    usual     the system of the CPUs whose names start so; the first match counts

    One that `is_gpu` has a module `launch` too, with `device(features)`. One that `selects_words`
    in LLVM IR has a module `words`, with `words(features)` and its `RULES`.
    """

    package: str
    architecture: str
    triple: str
    features: Mapping[str, frozenset[str]]
    baseline: frozenset[str] = frozenset()
    implies: Iterable[str] = ()
    modes: str = ".*"
    optional: bool = False
    generic: Iterable[str] = ()
    systems: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, str] = field(default_factory=dict)
    is_gpu: bool = False
    selects_words: bool = False

    def module(self, name: str) -> ModuleType:
        """Tables take long to build, so each is imported when it is needed."""
        return importlib.import_module(f"{self.package}.{name}")

    @property
    def known(self) -> frozenset[str]:
        return frozenset[str]().union(*self.features.values())

    @functools.lru_cache(maxsize=64)  # noqa: B019  (A family lives as long as the process.)
    def resolve(self, cpu: str, switches: tuple[str, ...]) -> frozenset[str]:
        """Features that LLVM is sure to have for a CPU, after switches such as `+avx2`, `-fma`."""
        features = set(self.baseline if self.optional else self.features.get(cpu, self.baseline))
        needs = [pair for chain in self.implies for pair in itertools.pairwise(chain.split())]
        for switch in switches:
            if switch.startswith("+"):
                features |= _reachable(switch[1:], needs)
            else:
                features -= _reachable(switch[1:], [pair[::-1] for pair in needs])
        return frozenset(features)


def _reachable(start: str, edges: list[tuple[str, str]]) -> set[str]:
    found = {start}
    while more := {to for source, to in edges if source in found} - found:
        found |= more
    return found
