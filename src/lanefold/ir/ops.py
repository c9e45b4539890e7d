"""The primitive operations. Each has LLVM's meaning, poison included.

A primitive has an evaluation (`ir.evaluate`), a range transfer (`analysis.ranges`) and an SMT
encoding (`proof`). But for the few at the end, which stand for something outside the graph, every
other operation is an expression in these (`ir.definitions`).
"""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntFlag, auto


class Op:
    """An operation. In a `lanewise` one, each result lane depends on that lane alone.

    In a `commutative` one, the first two operands may change places.
    """

    def __init__(self, name: str, *, commutative: bool = False, lanewise: bool = True) -> None:
        self.name = name
        self.commutative = commutative
        self.lanewise = lanewise

    def __repr__(self) -> str:
        return self.name


class Flag(IntFlag):
    """LLVM's poison-generating flags, then its fast-math freedoms."""

    nuw = auto()
    nsw = auto()
    exact = auto()
    disjoint = auto()
    nneg = auto()
    nnan = auto()
    ninf = auto()
    nsz = auto()
    arcp = auto()
    contract = auto()
    afn = auto()
    reassoc = auto()


NO_FLAGS = Flag(0)
FAST = Flag.nnan | Flag.ninf | Flag.nsz | Flag.arcp | Flag.contract | Flag.afn | Flag.reassoc


@dataclass(frozen=True)
class Table:
    """What `LOOKUP` reads: known little-endian `entries`, or a run-time `source`."""

    length: int
    entries: bytes | None = None
    source: Hashable = None

    def __str__(self) -> str:
        return f"{self.source or 'table'}[{self.length}]"


@dataclass(frozen=True)
class Callee:
    """An intrinsic. Its operands numbered in `scalars` are one value for all lanes."""

    name: str
    scalars: tuple[int, ...] = ()
    is_instruction: bool = True  # And not a call to a library for each lane.

    def __str__(self) -> str:
        return self.name


PRIMITIVES: list[Op] = []


def _primitives(names: str, *, commutative: bool = False, lanewise: bool = True) -> list[Op]:
    ops = [Op(name, commutative=commutative, lanewise=lanewise) for name in names.split()]
    PRIMITIVES.extend(ops)
    return ops


# The attribute of a constant is its bit pattern, or a tuple of them if its lanes differ. That of a
# variable or a load says which one it is, and means nothing to the IR.
CONST, POISON, VARIABLE, LOAD = _primitives("const poison variable load")

ADD, MUL, AND, OR, XOR = _primitives("add mul and or xor", commutative=True)
UMIN, UMAX, SMIN, SMAX = _primitives("umin umax smin smax", commutative=True)
SUB, SHL, LSHR, ASHR = _primitives("sub shl lshr ashr")
# These trap on a zero or poison divisor, and the signed ones on overflow.
UDIV, SDIV, UREM, SREM = DIVISIONS = _primitives("udiv sdiv urem srem")
# All are defined on every input: abs wraps, and the counts give the width for zero.
ABS, CTPOP, CTLZ, CTTZ = _primitives("abs ctpop ctlz cttz")

EQ, NE = _primitives("eq ne", commutative=True)
ULT, ULE, SLT, SLE = _primitives("ult ule slt sle")
SELECT, FREEZE = _primitives("select freeze")

FADD, FMUL = _primitives("fadd fmul", commutative=True)
FSUB, FDIV, FREM, FMA, COPYSIGN = _primitives("fsub fdiv frem fma copysign")
FNEG, FABS, SQRT, FLOOR, CEIL, FTRUNC, RINT = _primitives("fneg fabs sqrt floor ceil ftrunc rint")
# Libraries differ in how they round these, so a proof may rely on little but their special values.
EXP2, LOG2, POW, SIN, COS = TRANSCENDENTALS = _primitives("exp2 log2 pow sin cos")
OEQ, UNE, UNO = _primitives("oeq une uno", commutative=True)
OLT, OLE = _primitives("olt ole")

TRUNC, ZEXT, SEXT = _primitives("trunc zext sext")
FPEXT, FPTRUNC = _primitives("fpext fptrunc")
FPTOSI, FPTOUI, SITOFP, UITOFP = _primitives("fptosi fptoui sitofp uitofp")
# Lane 0 is least significant. A poison lane poisons every lane that it overlaps.
(BITCAST,) = _primitives("bitcast")

# table[index] for the `Table` in the attribute; poison if the unsigned index is out of range.
(LOOKUP,) = _primitives("lookup")
# The attribute numbers the lanes of one or two operands of one type, laid end to end; -1 is poison.
(SHUFFLE,) = _primitives("shuffle", lanewise=False)
# Lane i is lane `indices[i]` of the first operand; poison if there is no such lane.
(PERMUTE,) = _primitives("permute", lanewise=False)

# Its operand as it is a number of rows (the attribute) further down. Only loops give it a value.
ROW = Op("row")

# The operands' positions in turn, and one of every so many positions of the operands laid end to
# end. Only the selector gives them a value (`select/channels.py`).
WEAVE, UNWEAVE = Op("weave"), Op("unweave")

# A lane-wise intrinsic of which nothing else is known. Its attribute is a `Callee`.
CALL = Op("call")

BY_NAME = {op.name: op for op in PRIMITIVES}
INPUTS = (VARIABLE, LOAD)
SHIFTS = (SHL, LSHR, ASHR)
TO_WHOLE = (FLOOR, CEIL, FTRUNC, RINT)  # They round a float to a whole one.
INTEGER_COMPARISONS = (EQ, NE, ULT, ULE, SLT, SLE)
FLOAT_COMPARISONS = (OEQ, UNE, UNO, OLT, OLE)
COMPARISONS = INTEGER_COMPARISONS + FLOAT_COMPARISONS
CASTS = (TRUNC, ZEXT, SEXT, FPEXT, FPTRUNC, FPTOSI, FPTOUI, SITOFP, UITOFP, BITCAST)
