"""Finds the tables for a CPU, and lists every built-in rule."""

import dataclasses
import functools
from typing import TYPE_CHECKING

from lanefold.llvm.cpu import Cpu
from lanefold.rewrite.rule import Rule
from lanefold.rules.catalog import ALGEBRAIC, FIXED_POINT, LOWERING, RESPELLING
from lanefold.rules.options import NO_OVERRIDES, OPTIONS, Overrides, overridden
from lanefold.select.target import Target
from lanefold.targets import FAMILIES
from lanefold.targets.portable import PORTABLE

if TYPE_CHECKING:
    from lanefold.loops.device import Device
    from lanefold.words.table import Words


@functools.cache
def _own_target(cpu: Cpu) -> Target:
    family = FAMILIES.get(cpu.architecture)
    found: Target | None = family.module("target").target(cpu.features) if family else None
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
    family = FAMILIES.get(cpu.architecture)
    return family.module("launch").device(cpu.features) if family and family.is_gpu else None


@functools.cache
def words_for(cpu: Cpu) -> "Words | None":
    """How instructions are selected in LLVM IR, if it is a GPU with tables for that."""
    family = FAMILIES.get(cpu.architecture)
    has_tables = family and family.selects_words and cpu.features
    return family.module("words").words(cpu.features) if family and has_tables else None


def builtin_rules() -> list[Rule]:
    from lanefold.rules import extended

    tables = [family.module("target") for family in FAMILIES.values()]
    tables += [family.module("words") for family in FAMILIES.values() if family.selects_words]
    selecting = (rule for each in tables for rule in each.RULES)
    return [*ALGEBRAIC, *FIXED_POINT, *LOWERING, *RESPELLING, *extended.RULES, *selecting]
