"""What LLVM's pure instructions and intrinsics mean, as nodes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from lanefold.ir import fixed_point, floating, intrinsics, ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Node
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, Type, float_pattern, float_value
from lanefold.llvm.syntax import Parts
from lanefold.llvm.tokens import Cursor, Operand, Ty

POISON, UNDEF = "poison", "undef"
Lane = int | str  # A bit pattern, POISON or UNDEF.

_BY_NAME = {op.name: op for op in ops.PRIMITIVES}
_PLAIN = {
    op.name: op
    for op in (
        *(ops.ADD, ops.SUB, ops.MUL, *ops.DIVISIONS, *ops.SHIFTS),
        *(ops.AND, ops.OR, ops.XOR, ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV, ops.FREM, ops.FNEG),
    )
}
_CASTS = {op.name: op for op in ops.CASTS}
_FLAGS = dict(Flag.__members__) | {"fast": ops.FAST}
# Each predicate is a primitive, maybe with its operands swapped, or the negation of one.
_SWAPPED = {"ugt": "ult", "uge": "ule", "sgt": "slt", "sge": "sle", "ogt": "olt", "oge": "ole"}

# Intrinsics that are one operation, and whether a defined one reads its operands as signed.
INTRINSICS: dict[str, tuple[Op, bool]] = {
    **{
        n: (_BY_NAME[n], False)
        for n in ["umin", "umax", "smin", "smax", "abs", "ctpop", "ctlz", "cttz"]
    },
    **{n: (_BY_NAME[n], False) for n in ["fabs", "sqrt", "floor", "ceil", "fma", "copysign"]},
    **{op.name: (op, False) for op in ops.TRANSCENDENTALS},
    **{name: (op, op is floating.ldexp) for name, op in intrinsics.FLOATING.items()},
    "trunc": (ops.FTRUNC, False),
    "roundeven": (ops.RINT, False),
    "uadd.sat": (fixed_point.saturating_add, False),
    "sadd.sat": (fixed_point.saturating_add, True),
    "usub.sat": (fixed_point.saturating_sub, False),
    "ssub.sat": (fixed_point.saturating_sub, True),
    **{op.name: (op, False) for op in intrinsics.LANEWISE},
    **{f"vector.reduce.{op}": (each, False) for op, each in intrinsics.REDUCTIONS.items()},
}
WITH_POISON_SWITCH = (ops.ABS, ops.CTLZ, ops.CTTZ)  # A last operand says if they may give poison.
_OVERLOAD = re.compile(r"(\.(nxv\d+|v\d+)?([if]\d+|bf16|p\d+))*$")


def node_type(type: Ty) -> Type | None:
    """The type of the nodes for values of an LLVM type, if it has any. `<1 x T>` gives T."""
    lanes, element = (type.size, type.parts[0]) if type.kind == "vector" else (1, type)
    return (
        Type(element.size, lanes, element.kind == "float")
        if element.kind in ("int", "float")
        else None
    )


@functools.lru_cache(maxsize=1024)
def intrinsic_name(callee: str) -> str:
    """`@llvm.sadd.sat.v4i32` is `sadd.sat`; a function that is no intrinsic gives ""."""
    return _OVERLOAD.sub("", callee[6:]) if callee.startswith("@llvm.") else ""


@functools.lru_cache(maxsize=4096)
def _lane(text: str, type: Type) -> Lane | None:
    if text in (POISON, UNDEF):
        return text
    if not (text[0].isdigit() or text[0] == "-"):
        return {"true": 1, "false": 0, "zeroinitializer": 0}.get(text)
    if not type.is_float:
        return int(text) & type.mask
    if text.startswith("0xH"):
        return int(text[3:], 16)
    double = int(text, 16) if text.startswith("0x") else float_pattern(float(text), 64)
    if type.bits == 32 and double >> 52 & 0x7FF == 0x7FF:  # A conversion would quiet a NaN.
        return double >> 63 << 31 | 0xFF << 23 | double >> 29 & 0x7FFFFF
    return double if type.bits == 64 else float_pattern(float_value(double, 64), type.bits)


def constant_lanes(text: str, type: Type) -> list[Lane] | None:
    """The lanes of a literal; None for a name or a constant expression."""
    if text.startswith("splat ("):
        texts = [text[text.index(" ", 7) + 1 : -1]]
    elif text[0] == "<":
        texts = (
            [each.text for each in Cursor(text[1:]).operands(">")]
            if "(" in text
            else text[1:-1].replace(",", "").split()[1::2]
        )
    else:
        texts = [text]
    lanes = [lane for each in texts if (lane := _lane(each, type)) is not None]
    return lanes * (type.lanes // len(texts)) if len(lanes) == len(texts) else None


def flags_of(words: Sequence[str]) -> Flag:
    flags = NO_FLAGS
    for word in words:
        flags |= _FLAGS.get(word, NO_FLAGS)
    return flags


def insert(vector: Node, scalar: Node, lane: int) -> Node:
    graph, lanes = vector.graph, vector.type.lanes
    placed = graph.shuffle([scalar], [0 if i == lane else -1 for i in range(lanes)])
    if vector.op is ops.POISON:
        return placed
    return graph.shuffle([vector, placed], [i + lanes * (i == lane) for i in range(lanes)])


def _compare(opcode: str, predicate: str, a: Node, b: Node, flags: Flag) -> Node:
    graph, type = a.graph, Type(1, a.type.lanes)
    if opcode == "fcmp" and predicate in intrinsics.PREDICATES:
        node = _defined(intrinsics.PREDICATES[predicate], False, [a, b])
        return graph.node(node.op, type, node.args, node.attr, flags)
    args = (b, a) if predicate in _SWAPPED else (a, b)
    return graph.node(_BY_NAME[_SWAPPED.get(predicate, predicate)], type, args, None, flags)


def _defined(op: Operation, signed: bool, args: Sequence[Node]) -> Node:
    kinds = ("f" if arg.type.is_float else "i" if signed else "u" for arg in args)
    return op.make(
        *(Value(a, Number(k, a.type.bits)) for a, k in zip(args, kinds, strict=True))
    ).node


def meaning(opcode: str, parts: Parts, value: Callable[[Operand], Node | None]) -> Node | None:
    """The node for an instruction, given those of its operands, or None if it is no such thing.

    The node leaves out what only adds poison and is not a `Flag`: `samesign`, the last operand of
    `abs`, `ctlz` and `cttz`, and attributes. Bitcasts are little-endian.
    """
    operands, flags = parts.operands, flags_of(parts.words)
    op, signed = INTRINSICS.get(intrinsic_name(parts.callee), (None, False))
    if opcode == "call" and op is None:
        return None
    if op in WITH_POISON_SWITCH or opcode == "shufflevector":
        operands = operands[:-1]
    args = [node for operand in operands if (node := value(operand))]
    if not args or len(args) < len(operands):
        return None
    graph, first = args[0].graph, args[0]
    if op is floating.ldexp and args[1].type.bits > 32:
        return None
    if isinstance(op, Operation):
        node = _defined(op, signed, args)
        return graph.node(op, node.type, node.args, node.attr, flags)
    if op := op or _PLAIN.get(opcode):
        return graph.node(op, first.type, args, None, flags)
    if opcode in _CASTS:
        type = parts.type and node_type(parts.type)
        return type and graph.node(_CASTS[opcode], type, args, None, flags)
    if opcode in ("icmp", "fcmp"):
        return _compare(opcode, parts.words[-1], first, args[1], flags)
    if opcode == "select":
        lanes = args[1].type.lanes
        condition = first if first.type.lanes == lanes else graph.shuffle([first], [0] * lanes)
        return graph.node(ops.SELECT, args[1].type, [condition, *args[1:]], None, flags)
    if opcode == "shufflevector":
        return _shuffle(args, parts.operands[2])
    if opcode not in ("extractelement", "insertelement"):
        return None
    lane = args[-1].constant
    if lane is not None and lane >= first.type.lanes:
        return graph.node(ops.POISON, first.type.element if len(args) == 2 else first.type)
    if opcode == "insertelement":
        return None if lane is None else insert(first, args[1], lane)
    if lane is None:
        return graph.node(ops.PERMUTE, first.type.element, args)
    return graph.shuffle([first], [lane])


def _shuffle(args: Sequence[Node], mask: Operand) -> Node:
    count, lanes = args[0].type.lanes, constant_lanes(mask.text, Type(32, mask.type.size)) or ()
    picks = [
        i if isinstance(i, int) and args[i // count].op is not ops.POISON else -1 for i in lanes
    ]
    return args[0].graph.shuffle(args if max(picks) >= count else args[:1], picks)
