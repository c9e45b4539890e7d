"""The x86 instructions that portable IR cannot spell, each with its meaning."""

from collections.abc import Iterator

from lanefold.ir.fixed_point import dot2, dot4, saturate, sum_of_groups
from lanefold.ir.instruction import (
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Cost,
    Encoding,
    instruction,
)
from lanefold.ir.terms import (
    Term,
    cast,
    joined,
    lane_count,
    lane_numbers,
    maximum,
    minimum,
    narrow,
    permute,
    select,
    shuffle,
    widen,
)
from lanefold.ir.types import Number, i8, i16, i32, u8, u16, u64

SIMPLE, SHIFT, MULTIPLY, SHUFFLE = map(Cost, ("any", "shift", "multiply", "shuffle"))
BLOCK_BITS = 128  # Most moves act on each such part of a register by itself.


def both(avx2: str | None, avx512: str | None) -> tuple[Encoding, Encoding]:
    return (
        Encoding(256, "avx2", avx2 and f"llvm.x86.avx2.{avx2}"),
        Encoding(512, "avx512bw", avx512 and f"llvm.x86.avx512.{avx512}.512"),
    )


def every(sse: str, avx2: str, avx512: str) -> tuple[Encoding, ...]:
    """For LLVM IR, whose vectors may be as short as SSE's."""
    return Encoding(128, "avx2", f"llvm.x86.{sse}"), *both(avx2, avx512)


def avx512(feature: str, name: str) -> Encoding:
    return Encoding(512, feature, f"llvm.x86.avx512.{name}.512")


def vnni(name: str) -> tuple[Encoding, Encoding]:
    return Encoding(256, "avxvnni", f"llvm.x86.avx512.{name}.256"), avx512("avx512vnni", name)


@instruction(*every("sse2.pavg.b", "pavg.b", "pavg.b"), cost=SIMPLE)
def vpavgb(a: U8, b: U8) -> U8:
    return narrow((widen(a) + widen(b) + 1) >> 1)


@instruction(*every("sse2.pavg.w", "pavg.w", "pavg.w"), cost=SIMPLE)
def vpavgw(a: U16, b: U16) -> U16:
    return narrow((widen(a) + widen(b) + 1) >> 1)


@instruction(*every("sse2.pmulh.w", "pmulh.w", "pmulh.w"), cost=MULTIPLY)
def vpmulhw(a: I16, b: I16) -> I16:
    return narrow((widen(a) * widen(b)) >> 16)


@instruction(*every("sse2.pmulhu.w", "pmulhu.w", "pmulhu.w"), cost=MULTIPLY)
def vpmulhuw(a: U16, b: U16) -> U16:
    return narrow((widen(a) * widen(b)) >> 16)


@instruction(*every("ssse3.pmul.hr.sw.128", "pmul.hr.sw", "pmul.hr.sw"), cost=MULTIPLY)
def vpmulhrsw(a: I16, b: I16) -> I16:
    """High half of the doubled product, rounded."""
    return narrow((widen(a) * widen(b) + (1 << 14)) >> 15)


@instruction(*both(None, None), cost=MULTIPLY)
def vpmuldq(a: I64, b: I64) -> I64:
    """The product of the signed low halves."""
    return (a << 32 >> 32) * (b << 32 >> 32)


@instruction(*both(None, None), cost=MULTIPLY)
def vpmuludq(a: U64, b: U64) -> U64:
    """The product of the unsigned low halves."""
    return (a & 0xFFFF_FFFF) * (b & 0xFFFF_FFFF)


@instruction(
    *every("ssse3.pmadd.ub.sw.128", "pmadd.ub.sw", "pmaddubs.w"), cost=MULTIPLY, lanewise=False
)
def vpmaddubsw(a: U8, b: I8) -> I16:
    """Each pair of neighbouring products, summed with saturation."""
    return saturate(i16, sum_of_groups(cast(i32, a) * cast(i32, b), 2))


@instruction(*every("sse2.pmadd.wd", "pmadd.wd", "pmaddw.d"), cost=MULTIPLY, lanewise=False)
def vpmaddwd(a: I16, b: I16) -> I32:
    return dot2(a, b)


@instruction(*vnni("vpdpbusd"), cost=MULTIPLY, lanewise=False)
def vpdpbusd(total: I32, a: U8, b: I8) -> I32:
    return total + dot4(a, b)


@instruction(*vnni("vpdpwssd"), cost=MULTIPLY, lanewise=False)
def vpdpwssd(total: I32, a: I16, b: I16) -> I32:
    return total + dot2(a, b)


@instruction(*every("sse2.psad.bw", "psad.bw", "psad.bw"), cost=MULTIPLY, lanewise=False)
def vpsadbw(a: U8, b: U8) -> U64:
    """Each eight neighbouring absolute differences, summed."""
    return cast(u64, sum_of_groups(widen(maximum(a, b) - minimum(a, b)), 8))


def _pack(number: Number, a: Term, b: Term) -> Term:
    """Each block of the result holds that block of `a`, and then that block of `b`."""
    run = BLOCK_BITS // (2 * number.bits)

    def by_blocks(lanes: int) -> Iterator[int]:
        for start in range(0, lanes, run):
            yield from range(start, start + run)
            yield from range(lanes + start, lanes + start + run)

    return saturate(number, shuffle(by_blocks, a, b))


@instruction(*both("packsswb", "packsswb"), cost=SHUFFLE, lanewise=False)
def vpacksswb(a: I16, b: I16) -> I8:
    return _pack(i8, a, b)


@instruction(*both("packuswb", "packuswb"), cost=SHUFFLE, lanewise=False)
def vpackuswb(a: I16, b: I16) -> U8:
    return _pack(u8, a, b)


@instruction(*both("packssdw", "packssdw"), cost=SHUFFLE, lanewise=False)
def vpackssdw(a: I32, b: I32) -> I16:
    return _pack(i16, a, b)


@instruction(*both("packusdw", "packusdw"), cost=SHUFFLE, lanewise=False)
def vpackusdw(a: I32, b: I32) -> U16:
    return _pack(u16, a, b)


@instruction(*both("pshuf.b", "pshuf.b"), cost=SHUFFLE, lanewise=False)
def vpshufb(table: U8, index: U8) -> U8:
    """Any bytes of the same block, or zero where the index has its top bit set."""
    return select(index > 127, 0, permute(table, lane_numbers(index) & -16 | index & 15))


def _permute(table: Term, index: Term) -> Term:
    """Only as many low bits of the index count as the table needs."""
    return permute(table, index & (lane_count(table) - 1))


def _permute_two(first: Term, index: Term, second: Term) -> Term:
    return permute(shuffle(joined, first, second), index & (2 * lane_count(index) - 1))


@instruction(*both("permd", "permvar.si"), cost=SHUFFLE, lanewise=False)
def vpermd(table: U32, index: U32) -> U32:
    return _permute(table, index)


@instruction(avx512("avx512bw", "permvar.hi"), cost=SHUFFLE, lanewise=False)
def vpermw(table: U16, index: U16) -> U16:
    return _permute(table, index)


@instruction(avx512("avx512vbmi", "permvar.qi"), cost=SHUFFLE, lanewise=False)
def vpermb(table: U8, index: U8) -> U8:
    return _permute(table, index)


@instruction(avx512("avx512f", "vpermi2var.d"), cost=SHUFFLE, lanewise=False)
def vpermt2d(first: U32, index: U32, second: U32) -> U32:
    return _permute_two(first, index, second)


@instruction(avx512("avx512bw", "vpermi2var.hi"), cost=SHUFFLE, lanewise=False)
def vpermt2w(first: U16, index: U16, second: U16) -> U16:
    return _permute_two(first, index, second)


@instruction(avx512("avx512vbmi", "vpermi2var.qi"), cost=SHUFFLE, lanewise=False)
def vpermt2b(first: U8, index: U8, second: U8) -> U8:
    return _permute_two(first, index, second)
