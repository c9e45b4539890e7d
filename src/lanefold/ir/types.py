"""The types of nodes, and the signed views of them that rules are written in."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np


class Type(NamedTuple):
    """An element times a lane count. As in LLVM, integers have no sign; one lane is a scalar."""

    bits: int
    lanes: int = 1
    is_float: bool = False

    @property
    def element(self) -> Type:
        return self if self.lanes == 1 else _type(self.bits, 1, self.is_float)

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    @property
    def bytes(self) -> int:
        """The size of one element."""
        return (self.bits + 7) // 8

    def with_lanes(self, lanes: int) -> Type:
        return _type(self.bits, lanes, self.is_float)

    def __str__(self) -> str:
        element = f"{'f' if self.is_float else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"{element}x{self.lanes}"


_type = functools.lru_cache(maxsize=1024)(Type)  # Finding one is quicker than making it.


class Number(NamedTuple):
    """An element with a sign: `kind` is "u", "i" or "f", as in NumPy."""

    kind: str
    bits: int

    @staticmethod
    def integer(bits: int, signed: bool) -> Number:
        return Number("i" if signed else "u", bits)

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Number:
        return boolean if dtype.kind == "b" else Number(dtype.kind, 8 * dtype.itemsize)

    @property
    def signed(self) -> bool:
        return self.kind == "i"

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    def type(self, lanes: int = 1) -> Type:
        return Type(self.bits, lanes, self.kind == "f")

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}"


boolean = Number("u", 1)
u8, u16, u32, u64 = UNSIGNED = tuple(Number("u", bits) for bits in (8, 16, 32, 64))
i8, i16, i32, i64 = SIGNED = tuple(Number("i", bits) for bits in (8, 16, 32, 64))
f16, f32, f64 = FLOATS = tuple(Number("f", bits) for bits in (16, 32, 64))
INTEGERS = UNSIGNED + SIGNED


def to_signed(pattern: int, bits: int) -> int:
    """The two's complement value of the low `bits` bits."""
    half = 1 << (bits - 1)
    return (pattern + half) % (2 * half) - half


def float_pattern(value: float, bits: int) -> int:
    """The bits of the float nearest to `value`."""
    with np.errstate(over="ignore"):
        return int(np.array(value, f"f{bits // 8}").view(f"u{bits // 8}"))


def float_value(pattern: int, bits: int) -> float:
    return float(np.array(pattern, f"u{bits // 8}").view(f"f{bits // 8}"))
