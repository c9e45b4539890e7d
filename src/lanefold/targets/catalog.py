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

# Each folder has a module `target`, with `target(features)` and its `RULES`.
_FOLDERS = {
    "x86_64": "x86",
    "aarch64": "aarch64",
    "arm64": "aarch64",
    "hexagon": "hexagon",
    "amdgcn": "amdgpu",
}
_GPUS = {"amdgcn"}  # These have a module `launch` too, with their `DEVICE`.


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


def kernel_target_for(cpu: Cpu, overrides: Overrides) -> Target:
    """A kernel calls no library, so it cannot fuse on a CPU that does not."""
    impossible = {(name, False) for name in target_for(cpu).options & {"lower_ffma"}}
    return target_for(cpu, overrides - impossible)


def device_for(cpu: Cpu) -> "Device | None":
    """How kernels are launched, if it is a GPU."""
    if cpu.architecture not in _GPUS:
        return None
    launch = importlib.import_module(f"lanefold.targets.{_FOLDERS[cpu.architecture]}.launch")
    device: Device = launch.DEVICE
    return device


def builtin_rules() -> list[Rule]:
    from lanefold.rules import extended

    selecting = (rule for folder in _FOLDERS.values() for rule in _tables(folder).RULES)
    return [*ALGEBRAIC, *FIXED_POINT, *LOWERING, *RESPELLING, *extended.RULES, *selecting]
