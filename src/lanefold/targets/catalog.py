"""Finds the tables for a CPU, and lists every built-in rule."""

import dataclasses
import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from lanefold.llvm.cpu import Cpu
from lanefold.rewrite.rule import Rule
from lanefold.rules.catalog import ALGEBRAIC, FIXED_POINT, LOWERING, RESPELLING
from lanefold.rules.options import NO_OVERRIDES, OPTIONS, Overrides, overridden
from lanefold.select.target import Target
from lanefold.targets.portable import PORTABLE

if TYPE_CHECKING:
    from lanefold.loops.device import Device
    from lanefold.words.table import Words

# Each folder has a module `target`, with `target(features)` and its `RULES`.
_FOLDERS = {
    "x86_64": "x86",
    "aarch64": "aarch64",
    "arm64": "aarch64",
    "hexagon": "hexagon",
    "amdgcn": "amdgpu",
    "nvptx64": "nvidia",
}
_GPUS = {"amdgcn", "nvptx64"}  # These have a module `launch` too, with `device(features)`.
_IN_WORDS = {"amdgcn"}  # And these a module `words`, with `words(features)` and its `RULES`.


def _tables(folder: str) -> ModuleType:
    return importlib.import_module(f"lanefold.targets.{folder}.target")


@functools.cache
def _own_target(cpu: Cpu) -> Target:
    folder = _FOLDERS.get(cpu.architecture)
    found: Target | None = _tables(folder).target(cpu.features) if folder else None
    return found or PORTABLE


@functools.cache
def target_for(cpu: Cpu, overrides: Overrides = NO_OVERRIDES) -> Target:
    target = _own_target(cpu)
    options = overridden(target.options, overrides).intersection(OPTIONS)
    return target if options == target.options else dataclasses.replace(target, options=options)


@functools.cache
def kernel_target_for(cpu: Cpu, overrides: Overrides) -> Target:
    """A kernel calls no library, so it cannot fuse on a CPU that does not."""
    impossible = {(name, False) for name in target_for(cpu).options & {"lower_ffma"}}
    target = target_for(cpu, overrides - impossible)
    return target.for_kernels(target) if target.for_kernels else target


def device_for(cpu: Cpu) -> "Device | None":
    """How kernels are launched, if it is a GPU."""
    if cpu.architecture not in _GPUS:
        return None
    launch = importlib.import_module(f"lanefold.targets.{_FOLDERS[cpu.architecture]}.launch")
    device: Device = launch.device(cpu.features)
    return device


@functools.cache
def words_for(cpu: Cpu) -> "Words | None":
    """How instructions are selected in LLVM IR, if it is a GPU with tables for that."""
    if cpu.architecture not in _IN_WORDS or not cpu.features:
        return None
    found: Words = _words(cpu.architecture).words(cpu.features)
    return found


def _words(architecture: str) -> ModuleType:
    return importlib.import_module(f"lanefold.targets.{_FOLDERS[architecture]}.words")


def builtin_rules() -> list[Rule]:
    from lanefold.rules import extended

    tables = [*map(_tables, _FOLDERS.values()), *map(_words, _IN_WORDS)]
    selecting = (rule for each in tables for rule in each.RULES)
    return [*ALGEBRAIC, *FIXED_POINT, *LOWERING, *RESPELLING, *extended.RULES, *selecting]
