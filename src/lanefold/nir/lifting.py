"""Lets Mesa's rules match LLVM's operations, which are shown to the matcher as opcodes."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import cast

from lanefold.analysis.facts import Facts
from lanefold.ir import floating, intrinsics, ops
from lanefold.ir.definitions import expand, lower
from lanefold.ir.fixed_point import saturating_add, saturating_sub
from lanefold.ir.graph import Graph, Node, walk
from lanefold.ir.ops import Op
from lanefold.ir.terms import Value, Variable
from lanefold.ir.types import Type, float_pattern
from lanefold.nir import helpers
from lanefold.nir.opcodes import OPCODES
from lanefold.nir.rules import Transform
from lanefold.nir.sizes import SIZES
from lanefold.nir.sizing import ASK, Sizing, retyped
from lanefold.nir.syntax import Literal, parts
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import Match, RuleIndex
from lanefold.rewrite.rule import Finish, Inputs

# Each operation, and the opcode that agrees with it wherever it is not poison.
_PAIRS = """
    add:iadd sub:isub mul:imul and:iand or:ior xor:ixor abs:iabs
    umin:umin umax:umax smin:imin smax:imax shl:ishl lshr:ushr ashr:ishr
    udiv:udiv sdiv:idiv urem:umod srem:irem select:bcsel
    eq:ieq ne:ine ult:ult slt:ilt ule:uge sle:ige oeq:feq une:fneu olt:flt ole:fge
    fadd:fadd fsub:fsub fmul:fmul fdiv:fdiv fma:ffma fneg:fneg fabs:fabs sqrt:fsqrt
    floor:ffloor ceil:fceil ftrunc:ftrunc rint:fround_even
    exp2:fexp2 log2:flog2 pow:fpow sin:fsin cos:fcos
    trunc:u2u zext:u2u sext:i2i fpext:f2f fptrunc:f2f fptosi:f2i fptoui:f2u sitofp:i2f uitofp:u2f
"""
OPCODE_OF: dict[Op, str] = {ops.BY_NAME[a]: b for a, b in (p.split(":") for p in _PAIRS.split())}
OPCODE_OF |= {
    **dict.fromkeys([floating.minimum_number, intrinsics.minnum], "fmin"),
    **dict.fromkeys([floating.maximum_number, intrinsics.maxnum], "fmax"),
    intrinsics.bitreverse: "bitfield_reverse",
}
_OF_32_BITS = {ops.CTPOP: "bit_count", ops.CTLZ: "uclz"}
_ROTATIONS: dict[Op, str] = {intrinsics.fshl: "urol", intrinsics.fshr: "uror"}
_UNORDERED = {intrinsics.PREDICATES[name] for name in ("ult", "ule", "ugt", "uge")}
_SWAPPED = (ops.ULE, ops.SLE, ops.OLE)
_OF_BOOLEANS = {ops.ZEXT: "b2i", ops.UITOFP: "b2f"}
_SATURATING = {saturating_add: "add_sat", saturating_sub: "sub_sat"}
_DIVIDES = re.compile(r"[iu](div|mod|rem)")


def for_llvm(rule: Transform) -> Transform:
    """The rule on values that may be poison. If it asks about profit, our costs answer."""
    named = (each for each in parts(rule.search) if not isinstance(each, Literal))
    asks = any(helpers.is_about_profit(name) for each in named for name in each.helpers)
    return dataclasses.replace(rule, poison=True, always=not asks)


def matches_a_power(rule: Transform) -> bool:
    return any(part.opcode is OPCODES["fpow"] for part in rule.sized.search.walk())


def may_expose_poison(rule: Transform) -> bool:
    """Of what it can match, only a selection hides poison. Only a division makes it worse."""
    search, replace = (
        [part for part in side.walk() if part.opcode]
        for side in (rule.sized.search, rule.sized.replace)
    )
    return any(part.opcode is OPCODES["bcsel"] for part in search) or any(
        _DIVIDES.match(str(part.opcode)) and not isinstance(part.sources[-1].tree, Literal)
        for part in replace
    )


def _as_opcode(node: Node) -> tuple[str, tuple[Node, ...]] | None:
    graph, op, args = node.graph, node.op, node.args
    if any(each.type.bits not in SIZES for each in (node, *args)):
        return None
    if op is ops.XOR and args[1].constant == node.type.mask:
        return "inot", args[:1]
    if op is ops.SUB and args[0].constant == 0:
        return "ineg", args[1:]
    if op in _OF_BOOLEANS and args[0].type.bits == 1:
        return _OF_BOOLEANS[op], args
    if op is ops.SEXT and args[0].type.bits == 1:
        return "ineg", (graph.node(ops.ZEXT, node.type, args),)
    if op is ops.FDIV and args[0].constant == float_pattern(1, node.type.bits):
        return "frcp", args[1:]
    if op in _UNORDERED:
        opposite = expand(node).args[0]
        return "inot", (graph.node(opposite.op, node.type, opposite.args, None, node.flags),)
    if op in _OF_32_BITS and node.type.bits == 32:
        return _OF_32_BITS[op], args
    if op in ops.SHIFTS or (op in _ROTATIONS and args[0] is args[1]):
        count = fold_literals(graph.resize(args[-1], 32))
        return _ROTATIONS.get(op) or OPCODE_OF[op], (args[0], count)
    if op in _SATURATING:
        return node.attr[0].kind + _SATURATING[op], args
    return (OPCODE_OF[op], args[::-1] if op in _SWAPPED else args) if op in OPCODE_OF else None


class Lifting:
    """Each node as untyped NIR, and the way back."""

    def __init__(self) -> None:
        self._lifted: dict[Node, Node] = {}
        self.originals: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        def operands(node: Node) -> tuple[Node, ...]:
            found = _as_opcode(node)
            return found[1] if found else node.args if _is_retyping(node) else ()

        for node in walk([root], self._lifted, operands):
            args = [self._lifted[arg] for arg in operands(node)]
            graph, type = node.graph, Type(node.type.bits, node.type.lanes)
            if found := _as_opcode(node):
                new = OPCODES[found[0]].node(type, args)
                new = graph.node(new.op, type, new.args, new.attr, node.flags)
            elif node.op is ops.CONST:
                new = graph.const(type, node.attr)
            else:
                new = args[0] if args else graph.variable(type, node)
            self._lifted[node] = new
            self.originals.setdefault(new, node)
        return self._lifted[root]


def _is_retyping(node: Node) -> bool:
    return node.op is ops.BITCAST and node.type.lanes == node.args[0].type.lanes


class _Profitable(Facts):
    """Leaves profit to the driver. What users demand of a value is not known."""

    def holds(self, condition: Node) -> bool:
        if condition.op is not ASK:
            return super().holds(condition)
        if condition.attr.startswith("is_not_const"):
            return condition.args[0].op is not ops.CONST
        return helpers.is_about_profit(condition.attr)


class _Lowered(Sizing):
    """Its inputs and its replacement are LLVM's operations."""

    def replacement(self, matched: Node, inputs: Inputs, finish: Finish | None = None) -> Node:
        graph, made, stand_ins = matched.graph, dict[Node, Node](), dict[Variable, Value]()
        for variable, (node, number) in inputs.items():
            stand_in = graph.variable(node.type, variable)
            stand_ins[variable] = Value(stand_in, number)
            is_frozen = self.rule.freezes and node.op is not ops.CONST
            made[stand_in] = graph.apply(ops.FREEZE, node) if is_frozen else node
        typed = retyped(self.typed_replacement(matched, stand_ins), matched.type)
        (root,) = lower([typed], keep=lambda node: node.op in intrinsics.NATIVE)
        for node in walk([root], made):
            new = fold_literals(_tidied(node.with_args([made[a] for a in node.args]), graph))
            made[node] = finish(new) if finish else new
        return made[root]


def _tidied(node: Node, graph: Graph) -> Node:
    """Without the guards that constants settle, and the bitcasts that only NIR asked for."""
    if _is_retyping(node):
        return retyped(node.args[0], node.type)
    if node.op is ops.SELECT and node.args[0].constant is not None:
        return node.args[2 - node.args[0].constant]
    if node.op is ops.SELECT and not node.type.is_float:
        condition, *arms = node.args
        floats = [retyped(arm, arm.type._replace(is_float=True)) for arm in arms]
        if any(map(_is_retyping, arms)) and not any(map(_is_retyping, floats)):
            return retyped(graph.apply(ops.SELECT, condition, *floats), node.type)
    return node


class LiftedIndex(RuleIndex):
    """Rules of Mesa's, for a graph of LLVM's operations."""

    def __init__(self, rules: Iterable[Transform], options: frozenset[str]) -> None:
        super().__init__(rules, options)
        self._subject: tuple[Graph, Lifting, Facts] | None = None

    def matches(self, node: Node, facts: Facts, *, always: bool = False) -> Iterator[Match]:
        if not _as_opcode(node):
            return
        if not self._subject or self._subject[0] is not node.graph:
            self._subject = node.graph, Lifting(), _Profitable(stable=False)
        _, lift, facts = self._subject
        for instance, inputs in super().matches(lift(node), facts, always=always):
            found = cast(Sizing, instance)
            originals = {
                variable: Value(lift.originals[lifted], number)
                for variable, (lifted, number) in inputs.items()
            }
            yield Match(_Lowered(found.rule, found.reading, found.bits), originals)
