"""Finds the tables for a CPU, and lists every built-in rule."""

import functools
import importlib
from types import ModuleType

from lanefold.llvm.cpu import Cpu
from lanefold.rewrite.rule import Rule
from lanefold.rules.catalog import ALGEBRAIC, FIXED_POINT, LOWERING, RESPELLING
from lanefold.select.target import Target
from lanefold.targets.portable import PORTABLE

# Each folder has a module `target`, with `target(features)` and its `RULES`.
_FOLDERS = {
    "x86_64": "x86",
    "aarch64": "aarch64",
    "arm64": "aarch64",
    "hexagon": "hexagon",
    "amdgcn": "amdgpu",
}


def _tables(folder: str) -> ModuleType:
    return importlib.import_module(f"lanefold.targets.{folder}.target")


@functools.cache
def target_for(cpu: Cpu) -> Target:
    folder = _FOLDERS.get(cpu.architecture)
    found: Target | None = _tables(folder).target(cpu.features) if folder else None
    return found or PORTABLE


def builtin_rules() -> list[Rule]:
    selecting = (rule for folder in _FOLDERS.values() for rule in _tables(folder).RULES)
    return [*ALGEBRAIC, *FIXED_POINT, *LOWERING, *RESPELLING, *selecting]
