"""x86 instructions that the selector never picks, so that `check` knows their intrinsics too."""

from collections.abc import Callable, Iterator
from typing import Annotated

from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.instruction import Cost, Encoding, Instruction
from lanefold.ir.terms import Term, Value, cast, cast_like, minimum, select, shuffle, width
from lanefold.ir.types import Number, i8, i16, i32, u32, u64
from lanefold.targets.x86.instructions import BLOCK_BITS, SHIFT, SHUFFLE, SIMPLE

_SIZES = {8: "b", 16: "w", 32: "d", 64: "q"}


def _declare(
    name: str,
    meaning: Callable[[Term, Term], Term],
    numbers: tuple[Number, Number],
    cost: Cost,
    encodings: list[Encoding],
) -> Instruction:
    def definition(a: Term, b: Term) -> Term:
        return meaning(a, b)

    first, second = (Annotated[Term, number] for number in numbers)
    definition.__name__ = name
    definition.__annotations__ = {"a": first, "b": second, "return": first}
    return Instruction(definition, encodings, cost, lanewise=False)


def _since_ssse3(name: str) -> list[Encoding]:
    return [
        Encoding(128, "ssse3", f"llvm.x86.ssse3.{name}.128"),
        Encoding(256, "avx2", f"llvm.x86.avx2.{name}"),
    ]


def _shift(kind: str, x: Term, amount: Term) -> Term:
    """Unlike LLVM's shifts, these take any amount."""
    n = cast_like(x, minimum(amount, cast_like(amount, width(x)) - 1))
    if kind == "ra":
        return x >> n
    return select(amount < cast_like(amount, width(x)), x << n if kind == "ll" else x >> n, 0)


def _spread(x: Term, counts: Term) -> Term:
    """The first lane of `counts`, in as many lanes as `x` has."""

    def make(x: Value, counts: Value) -> Value:
        return Value(x.node.graph.shuffle([counts.node], [0] * x.node.type.lanes), counts.number)

    return Term("spread({}, {})", make, x, counts)


def _shift_encodings(name: str, bits: int) -> Iterator[Encoding]:
    """AVX-512 brought arithmetic shifts of quadwords, and shifts of each word by its own amount."""
    is_each, is_late = name[4] == "v", name in ("psra.q", "psrai.q", "psrav.q") or name[4:] == "v.w"
    feature = "avx512bw" if bits == 16 else "avx512f"
    yield Encoding(512, feature, f"llvm.x86.avx512.{name}.512")
    if is_late:
        yield from (
            Encoding(size, "avx512vl", f"llvm.x86.avx512.{name}.{size}") for size in (128, 256)
        )
    elif is_each:
        yield Encoding(128, "avx2", f"llvm.x86.avx2.{name}")
        yield Encoding(256, "avx2", f"llvm.x86.avx2.{name}.256")
    else:
        yield Encoding(128, "sse2", f"llvm.x86.sse2.{name}")
        yield Encoding(256, "avx2", f"llvm.x86.avx2.{name}")


def _shifts(kind: str, bits: int) -> Iterator[Instruction]:
    """By the low quadword of a register, by a scalar, and by each lane's own amount."""
    number = Number.integer(bits, signed=kind == "ra")
    for form, amount in (("", u64), ("i", u32), ("v", Number("u", bits))):

        def meaning(x: Term, n: Term, is_each: bool = form == "v") -> Term:
            return _shift(kind, x, n if is_each else _spread(x, n))

        encodings = list(_shift_encodings(f"ps{kind}{form}.{_SIZES[bits]}", bits))
        yield _declare(
            f"vps{kind}{form}{_SIZES[bits]}", meaning, (number, amount), SHIFT, encodings
        )


def _horizontal(name: str, number: Number, combine: Callable[[Term, Term], Term]) -> Instruction:
    """Each block of the result has the pairs in that block of `a`, and then those of `b`."""
    run = BLOCK_BITS // number.bits

    def members(first: int) -> Callable[[int], list[int]]:
        return lambda lanes: [
            operand + block + lane
            for block in range(0, lanes, run)
            for operand in (0, lanes)
            for lane in range(first, run, 2)
        ]

    def meaning(a: Term, b: Term) -> Term:
        return combine(shuffle(members(0), a, b), shuffle(members(1), a, b))

    return _declare(
        f"v{name.replace('.', '')}", meaning, (number, number), SHUFFLE, _since_ssse3(name)
    )


def _sign(number: Number) -> Instruction:
    def meaning(a: Term, b: Term) -> Term:
        return a * (cast(number, b > 0) - cast(number, b < 0))

    size = _SIZES[number.bits]
    return _declare(
        f"vpsign{size}", meaning, (number, number), SIMPLE, _since_ssse3(f"psign.{size}")
    )


INSTRUCTIONS = [
    *(each for kind in ("ll", "rl", "ra") for bits in (16, 32, 64) for each in _shifts(kind, bits)),
    *(_horizontal(f"phadd.{_SIZES[n.bits]}", n, lambda a, b: a + b) for n in (i16, i32)),
    *(_horizontal(f"phsub.{_SIZES[n.bits]}", n, lambda a, b: a - b) for n in (i16, i32)),
    _horizontal("phadd.sw", i16, saturating_add),
    _horizontal("phsub.sw", i16, saturating_sub),
    *map(_sign, (i8, i16, i32)),
]
