"""Instructions that compute values and touch no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanefold.checker import floats
from lanefold.checker.formulas import APPLY, PIN, Body, Unknown
from lanefold.checker.memory import OBJECT, Scalar, public_object
from lanefold.checker.state import State
from lanefold.checker.values import Value, choose
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.types import Type
from lanefold.llvm.meaning import constant_lanes, flags_of, intrinsic_name, meaning, node_type
from lanefold.llvm.syntax import Function, Parts
from lanefold.llvm.tokens import Operand, Ty
from lanefold.proof.claim import traps
from lanefold.proof.lanes import scalarize

_FLUSHED = Unknown("flushed")
_VALUE_FLAGS = Flag.nnan | Flag.ninf


def has_inexact_mode(function: Function) -> bool:
    """Whether its attributes let float arithmetic differ from IEEE's, as by flushing denormals."""
    return any(
        "fp-math" in name and value not in ("false", "ieee", "ieee,ieee")
        for name, value in function.attributes.items()
    )


def _element(type: Ty) -> Ty:
    return type.parts[0] if type.kind == "vector" else type


class Operations:
    def __init__(self, state: State) -> None:
        self._state, self._f, self._values = state, state.f, state.values
        self._bodies: dict[Node, list[Body]] = {}
        self._freedoms = Flag.afn if has_inexact_mode(state.function) else NO_FLAGS

    def compute(self, opcode: str, parts: Parts, args: Sequence[Value]) -> Value:
        special: dict[str, Callable[[Parts, Sequence[Value]], Value]] = {
            "select": self._select,
            "freeze": self._freeze,
            "bitcast": self._bitcast,
            "shufflevector": self._shuffle,
            "extractelement": self._extract,
            "insertelement": self._insert,
            "extractvalue": self._member,
            "insertvalue": self._member,
        }
        if opcode in special:
            return special[opcode](parts, args)
        if (lanes := self.lanewise(opcode, parts, args)) is None:
            raise UnsupportedError(f"`{opcode}` is not modelled for {parts.operands[0].type}")
        return lanes

    def with_freedoms(self, lane: Scalar, flags: Flag) -> Scalar:
        """Fast-math flags on what only passes a float on."""
        f, bits = self._f, lane.bits
        if flags and not bits.type.is_float:
            raise UnsupportedError("fast-math is modelled for half, float and double only")
        if flags & _VALUE_FLAGS:
            bits = f.guard(
                f.taint(f.true, [f.apply(ops.FABS, bits, flags=flags & _VALUE_FLAGS)]), bits
            )
        if Flag.nsz in flags:
            bits = self._state.choosing(floats.PASS, bits.type, [bits], Flag.nsz)
        return lane._replace(bits=bits)

    def float_lane(self, op: Op, type: Type, args: Sequence[Node], flags: Flag) -> Node:
        if op in floats.ARITHMETIC:
            flags |= self._freedoms
            return self._state.choosing(op, type, args, flags)
        if Flag.nsz in flags and type.is_float:
            return self._state.choosing(op, type, args, flags & ~floats.APPROXIMATE)
        return self._f.make(op, type, args, None, flags & ~floats.APPROXIMATE & ~Flag.nsz)

    def lanewise(self, opcode: str, parts: Parts, args: Sequence[Value]) -> Value | None:
        """What `meaning` says of one lane, with the poison that it leaves out."""
        f, state, name = self._f, self._state, intrinsic_name(parts.callee)
        operands = [
            Operand(
                Ty("", "int", arg[0].bits.type.bits) if arg[0].object else _element(o.type), str(i)
            )
            for i, (o, arg) in enumerate(zip(parts.operands, args, strict=True))
        ]
        type, flags = parts.type and _element(parts.type), flags_of(parts.words)
        parameters = tuple(f.parameter(arg[0].bits.type, i) for i, arg in enumerate(args))
        if not all(node_type(each.type) for each in operands):
            return None
        scalar = parts._replace(type=type, operands=operands)
        node = meaning(opcode, scalar, lambda each: parameters[int(each.text)])
        if node is None:
            return None
        lanes = [[arg[i % len(arg)].bits for arg in args] for i in range(len(args[0]))]
        if node.op in floats.ARITHMETIC or node.op in (ops.FNEG, ops.FABS, ops.COPYSIGN):
            return [Scalar(self.float_lane(node.op, node.type, lane, flags)) for lane in lanes]

        (lowered,) = lower([node])
        if opcode == "fcmp":
            if self._freedoms:
                state.doubt("a comparison may take a denormal for zero")
                lanes = [
                    [f.taint(f.make(APPLY, a.type, [a], _FLUSHED), [a]) for a in each]
                    for each in lanes
                ]
            bare = f.graph.node(lowered.op, lowered.type, lowered.args, lowered.attr)
            promises = [f.apply(ops.FABS, p, flags=flags & _VALUE_FLAGS) for p in parameters]
            lowered = f.substitute([bare], {})[0]
            lowered = f.taint(lowered, promises) if flags & _VALUE_FLAGS else lowered
        elif node.type.is_float:  # From an integer: exact zeros and no NaN, so no freedom matters.
            kept = flags & (Flag.nneg | Flag.ninf)
            lowered = f.make(node.op, node.type, parameters, None, kept)
        is_plain = set(lowered.args) == set(parameters) and len(lowered.args) == len(parameters)
        body, result = Body(lowered, parameters), []
        for lane in lanes:
            if is_plain:
                bits = f.remake(lowered, [lane[parameters.index(arg)] for arg in lowered.args])
            else:
                bits = f.call(body, lane)
            if "samesign" in parts.words:
                bits = f.guard(f.negate(f.apply(ops.SLT, f.apply(ops.XOR, *lane), 0)), bits)
            elif name in ("abs", "ctlz", "cttz") and lane[1] is f.true:
                excluded = 1 << bits.type.bits - 1 if name == "abs" else 0
                bits = f.guard(f.apply(ops.NE, lane[0], excluded), bits)
            for trap in traps(node) if node.op in ops.DIVISIONS else ():
                state.forbid(f.call(Body(trap, parameters), lane), "a division that traps")
            result.append(Scalar(bits))
        return result

    def _select(self, parts: Parts, args: Sequence[Value]) -> Value:
        (conditions, yes, no), flags = args, flags_of(parts.words)
        return [
            self.with_freedoms(choose(self._f, conditions[i % len(conditions)].bits, a, b), flags)
            for i, (a, b) in enumerate(zip(yes, no, strict=True))
        ]

    def _freeze(self, parts: Parts, args: Sequence[Value]) -> Value:
        f, state, result = self._f, self._state, []
        for bits, object, via in args[0]:
            frozen = state.choosing(PIN, bits.type, [bits])
            if object and frozen is not bits:
                state.doubt("a frozen pointer may point into any object")
                anywhere = public_object(f, f.undef(OBJECT))
                object = f.select(f.is_undefined(bits), anywhere, object)
                object = state.choosing(PIN, OBJECT, [object])
            result.append(Scalar(frozen, object, via))
        return result

    def _bitcast(self, parts: Parts, args: Sequence[Value]) -> Value:
        assert parts.type
        types = list(map(self._values.scalar_type, self._values.elements(parts.type)))
        if args[0][0].object:
            return args[0]
        return list(map(Scalar, self._values.regroup([lane.bits for lane in args[0]], types)))

    def _poison(self, like: Scalar) -> Scalar:
        return like._replace(bits=self._f.poison(like.bits.type))

    def _shuffle(self, parts: Parts, args: Sequence[Value]) -> Value:
        lanes, mask = args[0] + args[1], parts.operands[2]
        picks = constant_lanes(mask.text, Type(32, mask.type.size)) or ()
        return [lanes[i] if isinstance(i, int) else self._poison(lanes[0]) for i in picks]

    def _pick(self, lanes: Sequence[Scalar], index: Node) -> Scalar:
        f = self._f
        if index.op is ops.CONST:
            return lanes[index.attr] if index.attr < len(lanes) else self._poison(lanes[0])

        def pick(choices: Sequence[Node], index: Node) -> Node:
            table, number = (
                f.graph.variable(choices[0].type.with_lanes(len(choices)), 0),
                f.graph.variable(index.type, 1),
            )
            node = f.graph.node(ops.PERMUTE, choices[0].type, [table, number])
            return self.whole(node, [table, number], [choices, [index]])[0]

        bits, *rest = ([node for node in plane if node] for plane in zip(*lanes, strict=True))
        return Scalar(pick(bits, index), *(pick(each, f.steady(index)) for each in rest if each))

    def _extract(self, parts: Parts, args: Sequence[Value]) -> Value:
        return [self._pick(args[0], args[1][0].bits)]

    def _insert(self, parts: Parts, args: Sequence[Value]) -> Value:
        f, (vector, (scalar,), ((index, _, _),)) = self._f, args
        if index.op is ops.CONST and index.attr < len(vector):
            return [*vector[: index.attr], scalar, *vector[index.attr + 1 :]]
        inside = f.apply(ops.ULE, index, min(len(vector) - 1, index.type.mask))
        hits = (
            f.apply(ops.EQ, index, i) if i <= index.type.mask else f.false
            for i in range(len(vector))
        )
        return [
            choose(f, f.guard(inside, hit), scalar, old)
            for hit, old in zip(hits, vector, strict=True)
        ]

    def _member(self, parts: Parts, args: Sequence[Value]) -> Value:
        type, start = parts.operands[0].type, 0
        for index in map(int, parts.after):
            members = self._values.members(type) or ()
            start += sum(len(self._values.elements(each)) for each in members[:index])
            type = members[index]
        whole, end = args[0], start + len(self._values.elements(type))
        return whole[start:end] if len(args) == 1 else whole[:start] + args[1] + whole[end:]

    def whole(
        self, node: Node, inputs: Sequence[Node], args: Sequence[Sequence[Node]]
    ) -> list[Node]:
        """The lanes of a vector node, given those of its inputs."""
        f = self._f
        if node not in self._bodies:
            (lowered,) = lower([node])
            lanes = scalarize([lowered, *inputs])
            variables = [lane for input in inputs for lane in lanes[input]]
            given = {lane: f.parameter(lane.type, i) for i, lane in enumerate(variables)}
            results = f.substitute(lanes[lowered], given)
            self._bodies[node] = [Body(each, tuple(given.values())) for each in results]
        flat = [lane for arg in args for lane in arg]
        return [f.call(body, flat) for body in self._bodies[node]]
