import pytest

from lanefold.checker import check_regions
from lanefold.llvm.region import Region
from lanefold.llvm.source import read
from lanefold.llvm.tokens import Cursor
from tests.checker.pairs import PROVED, REFUTED, UNSUPPORTED, function

PRELUDE = """
@g = global [8 x i8] zeroinitializer
declare i8 @any(i8)
declare i8 @pure(i8) memory(none)
"""
SIGNATURE = "i8 @(ptr dereferenceable(6) %known, ptr %p, i8 %x, i8 noundef %sure)"
LOOP = (
    "%a = alloca [4 x i8]; %inner = getelementptr inbounds i8, ptr %known, i64 2;"
    "%edge = getelementptr i8, ptr %inner, i64 1; br label %loop;"
    "loop: %i = phi i8 [0, %0], [%r, %loop]; {}; %c = icmp eq i8 %i, 9;"
    "br i1 %c, label %end, label %loop; end: ret i8 %r"
)
NARROW = "%r = load i8, ptr {}"
WIDE = "%v = load <4 x i8>, ptr {}, align 1; %r = extractelement <4 x i8> %v, i8 0"
CALL = "%k = call i8 @any(i8 %x);"
DOUBLED = "%r = shl i8 {0}, 1", "%r = add i8 {0}, {0}"

CASES = {
    "a phi may be undef": (REFUTED, *(each.format("%i") for each in DOUBLED)),
    "a noundef parameter": (PROVED, *(each.format("%sure") for each in DOUBLED)),
    "a phi may be poison": (REFUTED, "%r = freeze i8 %i", "%r = add i8 %i, 0"),
    **{
        f"widening at {place}": (verdict, CALL + NARROW.format(place), CALL + WIDE.format(place))
        for verdict, places in [
            (PROVED, ["%known", "%inner", "%a", "@g"]),
            (REFUTED, ["%p", "%edge"]),
        ]
        for place in places
    },
    "an operand of a call": (
        PROVED,
        "%d = mul i8 %i, 2; %r = call i8 @any(i8 %d)",
        "%e = shl i8 %i, 1; %r = call i8 @any(i8 %e)",
    ),
    "an operand that became a constant": (
        PROVED,
        "%d = and i8 %i, 0; %r = call i8 @any(i8 %d)",
        "%r = call i8 @any(i8 0)",
    ),
    "a wrong operand of a call": (
        REFUTED,
        "%d = mul i8 %i, 2; %r = call i8 @any(i8 %d)",
        "%d = shl i8 %i, 2; %r = call i8 @any(i8 %d)",
    ),
    "a call may write": (
        REFUTED,
        NARROW.format("%known") + ";" + CALL,
        CALL + NARROW.format("%known"),
    ),
    "a pure call does not": (
        PROVED,
        "%r = load i8, ptr %known; %k = call i8 @pure(i8 %x)",
        "%k = call i8 @pure(i8 %x); %r = load i8, ptr %known",
    ),
    "a call may read": (
        REFUTED,
        "store i8 1, ptr %p; %r = call i8 @any(i8 0); store i8 2, ptr %p",
        "%r = call i8 @any(i8 0); store i8 2, ptr %p",
    ),
    "a call may not return": (
        REFUTED,
        CALL + "%r = udiv i8 1, %sure",
        "%r = udiv i8 1, %sure;" + CALL,
    ),
    "a call may free": (
        REFUTED,
        "%r = load i8, ptr %p;" + CALL,
        "%r = load i8, ptr %p;" + CALL + "%again = load i8, ptr %p",
    ),
    "a call is gone": (UNSUPPORTED, CALL + "%r = add i8 %i, 1", "%r = add i8 %i, 1"),
    "a call is new": (UNSUPPORTED, "%r = add i8 %i, 1", CALL + "%r = add i8 %i, 1"),
    "an atomic update": (
        PROVED,
        "%d = mul i8 %i, 2; %r = atomicrmw add ptr %p, i8 %d seq_cst",
        "%d = shl i8 %i, 1; %r = atomicrmw add ptr %p, i8 %d seq_cst",
    ),
    "a store stays in the block's memory": (
        REFUTED,
        "store i8 1, ptr %a; %r = add i8 %i, 1",
        "%r = add i8 %i, 1",
    ),
}


def region(before, after):
    old, new = (
        read(PRELUDE + function("f", SIGNATURE, LOOP.format(body)), "test").functions[-1]
        for body in (before, after)
    )
    output = Cursor("i8 %r").operand()
    instructions = old.blocks[1].instructions, new.blocks[1].instructions
    return Region(old, "%loop", *instructions, [(output, output)])


@pytest.mark.parametrize("name", CASES)
def test_a_block_in_a_loop(name):
    verdict, before, after = CASES[name]
    (found,) = check_regions([region(before, after)])
    assert (found.name, found.verdict) == ("@f, block %loop", verdict)
