"""A block's instructions as a graph. What has effects, or is not understood, stays outside it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.graph import Graph, Node
from lanefold.ir.intrinsics import saturating_fixed_product
from lanefold.ir.ops import Callee
from lanefold.ir.terms import Value
from lanefold.ir.types import Number, Type
from lanefold.llvm.meaning import (
    POISON,
    constant_lanes,
    flags_of,
    intrinsic_name,
    meaning,
    node_type,
)
from lanefold.llvm.spelling import spell_type
from lanefold.llvm.syntax import Instruction
from lanefold.llvm.tokens import Cursor, Operand, Ty
from lanefold.opt.values import FunctionValues, is_debug, is_simple
from lanefold.vector.folds import MOST_LANES
from lanefold.vector.lanes import UNDEF
from lanefold.vector.loads import Load, Piece

PURE = frozenset(
    {op.name for op in ops.PRIMITIVES} - {"freeze"}
    | {"icmp", "fcmp", "call", "extractelement", "insertelement", "shufflevector"}
)
_UNMODELLED = ("!fpmath", "!nontemporal")  # They ask for another machine instruction.
_FIXED_PRODUCTS = {"smul.fix.sat": "i", "umul.fix.sat": "u"}
_LIBRARY = "tan asin acos atan atan2 sinh cosh tanh exp exp10 log log10 ldexp"
# Lane-wise intrinsics that have no definition here, with the operands that stay scalar.
_CALLEES = {
    callee.name: callee
    for callee in [
        *map(Callee, ["minimum", "maximum"]),
        *map(Callee, ["rint", "nearbyint", "round", "canonicalize", "lrint", "llrint"]),
        *map(Callee, ["fptosi.sat", "fptoui.sat", "sshl.sat", "ushl.sat", "scmp", "ucmp"]),
        *(Callee(f"{sign}mul.fix{kind}", (2,)) for sign in "su" for kind in ("", ".sat")),
        Callee("is.fpclass", (1,)),
        Callee("powi", (1,), is_instruction=False),
        *(Callee(name, is_instruction=False) for name in _LIBRARY.split()),
    ]
}


@functools.lru_cache(maxsize=1024)
def modelled_type(type: Ty) -> Type | None:
    """`<1 x T>` is left out, since a node with one lane is a scalar."""
    found = node_type(type)
    is_plain = found and (type.kind != "vector" or 1 < found.lanes <= MOST_LANES)
    return found if is_plain and found and found.bits <= 128 else None


def llvm_type(type: Type) -> Ty:
    return Cursor(spell_type(type)).type()


def leaf_name(leaf: Node) -> str:
    """The function's name for a variable or a load."""
    return str(leaf.attr.load.name if leaf.op is ops.LOAD else leaf.attr)


def is_less_defined(instruction: Instruction) -> bool:
    """Whether an instruction may give poison or `undef` where its node gives a value."""
    parts, opcode = instruction.parts, instruction.opcode
    operands = parts.operands[:2] if opcode == "shufflevector" else parts.operands
    has_gaps = any(o.text[0] == "<" and (POISON in o.text or UNDEF in o.text) for o in operands)
    if opcode == "call":
        promises = [word for word in parts.words if not flags_of([word])]
        return bool(
            has_gaps
            or promises
            or any(o.attributes or o.text == "true" for o in operands)
            or instruction.metadata != instruction.debug_location
        )
    return has_gaps or "samesign" in parts.words


class View:
    """`nodes` has the node of each instruction in the graph, by position. `roots` has those that
    something outside the graph uses, by name, and `exported` the names that leave the block."""

    def __init__(self, instructions: Sequence[Instruction], values: FunctionValues) -> None:
        self.instructions, self.values, self.graph = instructions, values, Graph()
        self.nodes: dict[int, Node] = {}
        self.named: dict[str, Node] = {}
        self.positions: dict[Node, int] = {}  # Where each value first exists; -1 is before all.
        self._places = {each.name: i for i, each in enumerate(instructions) if each.name}
        self._unclobbered: list[Load] = []
        self._limits: dict[Node, int] = {}

        inside: list[str] = []
        here: list[str] = []
        self.is_ordered = True
        for position, instruction in enumerate(instructions):
            if is_debug(instruction) or instruction.opcode == "phi":
                continue
            here += instruction.uses
            for name in instruction.uses:
                if self._places.get(name, -1) >= position:
                    self.is_ordered = False  # Only unreachable code uses a value before it is made.
            node = self._node(instruction, position) if self.is_ordered else None
            if node and instruction.name:
                self.nodes[position] = self.named[instruction.name] = node
                self.positions.setdefault(node, position)
                inside += instruction.uses if node.op is not ops.LOAD else ()
            elif limits := values.assumed_limit(instruction):
                self._limits = self._limits | {  # Earlier loads keep what was known then.
                    known: limit
                    for value, limit in limits.items()
                    if (known := self.operand(value))
                }
            elif self._unclobbered and values.may_write(instruction):
                for load in self._unclobbered:
                    load.changes_at = position
                self._unclobbered.clear()
        uses, in_graph, in_block = values.uses, Counter(inside), Counter(here)
        self.roots = {n: node for n, node in self.named.items() if uses[n] > in_graph.get(n, 0)}
        self.exported = [name for name in self.roots if uses[name] > in_block.get(name, 0)]

    @property
    def ends_in_a_choice(self) -> bool:
        return self.instructions[-1].text.lstrip().startswith("br i1 ")

    def _node(self, instruction: Instruction, position: int) -> Node | None:
        opcode, name = instruction.opcode, instruction.name
        # A value that shares its name with a type could not be renamed safely.
        if opcode not in PURE or name is None or name in self.values.function.module.definitions:
            return None
        is_foreign = opcode == "call" and "@llvm." not in instruction.text
        if is_foreign or name in self.values.partly_summed:
            return None
        if "!" in instruction.text and any(mark in instruction.metadata for mark in _UNMODELLED):
            return None
        parts = instruction.parts
        if parts.type and not modelled_type(parts.type):
            return None
        if opcode == "load":
            return self._load(instruction, position)
        if opcode == "shufflevector" and not modelled_type(parts.operands[2].type):
            return None
        if opcode == "call" and any(
            word[0] == "[" or "strictfp" in self.values.function.module.attributes(word)
            for word in parts.after
        ):
            return None
        node = meaning(opcode, parts, self.operand) or self._call(instruction)
        is_recut = node and node.op is ops.BITCAST and node.type.lanes != node.args[0].type.lanes
        return None if is_recut and self.values.layout.is_big_endian else node

    def _call(self, instruction: Instruction) -> Node | None:
        parts = instruction.parts
        callee, type = (
            _CALLEES.get(intrinsic_name(parts.callee)),
            parts.type and node_type(parts.type),
        )
        args = [node for each in parts.operands if (node := self.operand(each))] if callee else []
        if callee is None or type is None or len(args) < len(parts.operands):
            return None
        if callee.name in _FIXED_PRODUCTS and type.lanes > 1 and type.bits in (8, 16, 32):
            number, point = Number(_FIXED_PRODUCTS[callee.name], type.bits), args[2].constant
            return saturating_fixed_product.make(*(Value(a, number) for a in args[:2]), point).node
        return self.graph.node(ops.CALL, type, args, callee, flags_of(parts.words))

    def _load(self, instruction: Instruction, position: int) -> Node | None:
        parts = instruction.parts
        type = parts.type and node_type(parts.type)
        if not type or not is_simple(instruction):
            return None
        pointer = parts.operands[0].text
        size, more = type.bits * type.lanes // 8, self.values.readable(pointer)
        is_joined = more.start <= size and more.stop >= 0
        readable = range(min(more.start, 0), max(more.stop, size)) if is_joined else range(size)
        name, end = instruction.name or "", len(self.instructions) - 1
        has_address = pointer not in (UNDEF, POISON)
        load = Load(
            name,
            parts.alignment,
            readable,
            position,
            end,
            self.positions,
            has_address,
            self._limits,
        )
        self._unclobbered.append(load)
        return self.graph.node(ops.LOAD, type, (), Piece(load))

    def operand(self, operand: Operand) -> Node | None:
        text, type, graph = operand.text, modelled_type(operand.type), self.graph
        if type is None or text in self.named:
            return type and self.named[text]
        if text[0] == "%":
            node = graph.variable(type, text)
            self.positions[node] = self._places.get(text, -1)
            return node
        lanes = constant_lanes(text, type)
        if lanes is None:
            return None
        known = [lane for lane in lanes if isinstance(lane, int)]
        if known:  # Any value refines a poison or undefined lane, and a repeated one is cheapest.
            return graph.const(
                type, [lane if isinstance(lane, int) else known[0] for lane in lanes]
            )
        return (
            graph.node(ops.POISON, type) if set(lanes) == {POISON} else graph.variable(type, UNDEF)
        )

    def is_defined(self, leaf: Node) -> bool:
        """Whether a leaf of the graph cannot be `undef`."""
        if leaf.op is ops.LOAD:
            name = leaf_name(leaf)
            return self.named.get(name) is leaf and self.values.is_defined(name)
        return leaf.op is not ops.VARIABLE or self.values.is_defined(leaf.attr)
