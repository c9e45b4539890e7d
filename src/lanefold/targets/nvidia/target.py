"""The tables for a CUDA thread, which packs bytes and halves into its 32-bit registers."""

import dataclasses

from lanefold.ir.instruction import Cost
from lanefold.ir.types import u8
from lanefold.rewrite.rule import Rule
from lanefold.select.target import Dot, Target
from lanefold.targets.amdgpu import packed
from lanefold.targets.nvidia import instructions as ptx
from lanefold.targets.portable import PORTABLE

RULES: list[Rule] = []


def _for_kernels(base: Target) -> Target:
    gcn = packed.for_kernels(base)
    assert gcn.packing
    packing = gcn.packing._replace(unaligned=True, multiplies=(), rules=())
    return dataclasses.replace(
        gcn,
        throughput={**gcn.throughput, "fma": 0.5},
        rules=(),
        permutes=(),
        packs=(),
        differences=None,
        pin="r",
        packing=packing,
        dots=[Dot(ptx.dp4a_u32_u32, 4, (u8, u8))],
        any_shuffle=Cost("any"),
    )


def target(features: frozenset[str]) -> Target | None:
    return dataclasses.replace(PORTABLE, name="ptx", features=features, for_kernels=_for_kernels)
