"""Instructions and intrinsics that compute values and touch no memory."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain

from lanefold import targets
from lanefold.checker import floats, intrinsics
from lanefold.checker.formulas import APPLY, BOOLEAN, EITHER, PIN, Body, Unknown
from lanefold.checker.memory import OBJECT, Scalar, public_object
from lanefold.checker.state import State
from lanefold.checker.values import Value, choose
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.definitions import lower
from lanefold.ir.graph import Node
from lanefold.ir.instruction import Encoding, Instruction
from lanefold.ir.ops import NO_FLAGS, Flag, Op
from lanefold.ir.types import Type, to_signed
from lanefold.llvm.meaning import constant_lanes, flags_of, intrinsic_name, meaning, node_type
from lanefold.llvm.syntax import Function, Parts
from lanefold.llvm.tokens import Operand, Ty
from lanefold.proof.claim import traps
from lanefold.proof.lanes import scalarize

_FLOAT_INTRINSICS = {op.name: op for op in (*floats.EXTREMES, floats.CANONICALIZE, floats.FMULADD)}
_FLOAT_INTRINSICS |= {"rint": ops.RINT, "nearbyint": ops.RINT}
_FLOAT_REDUCTIONS = {"fadd": ops.FADD, "fmul": ops.FMUL}
_FLOAT_REDUCTIONS |= {f"f{op.name}": op for op in floats.EXTREMES}
_FLOAT_REDUCTIONS |= {"fmin": _FLOAT_INTRINSICS["minnum"], "fmax": _FLOAT_INTRINSICS["maxnum"]}
_FLUSHED = Unknown("flushed")
_VALUE_FLAGS = Flag.nnan | Flag.ninf


@functools.cache
def machine_instructions() -> dict[tuple[str, tuple[int, ...]], tuple[Instruction, Encoding]]:
    """The instruction and the encoding of each intrinsic with its last, constant, operands. The
    targets' tables have them by name, or in lists or dicts."""
    modules = pkgutil.walk_packages(targets.__path__, f"{targets.__name__}.")
    entries = (e for module in modules for e in vars(importlib.import_module(module.name)).values())
    groups = (list(e.values()) if isinstance(e, dict) else e for e in entries)
    return {
        (encoding.intrinsic, (*encoding.constants, *(-on for on in encoding.switches))): (
            each,
            encoding,
        )
        for group in groups
        for each in (group if isinstance(group, list) else [group])
        if isinstance(each, Instruction)
        for encoding in each.encodings.values()
        if encoding.intrinsic and "n" not in encoding.form  # Another has any amount.
    }


def is_machine_assembly(callee: str) -> bool:
    """Whether it is inline assembly that spells one of the targets' instructions."""
    return callee.startswith("asm ") and (callee, ()) in machine_instructions()


def is_inexact(function: Function) -> bool:
    """Whether its attributes let float arithmetic differ from IEEE's, as by flushing denormals."""
    return any(
        "fp-math" in name and value not in ("false", "ieee", "ieee,ieee")
        for name, value in function.attributes.items()
    )


def _element(type: Ty) -> Ty:
    return type.parts[0] if type.kind == "vector" else type


def _bits(value: Value) -> list[Node]:
    return [scalar.bits for scalar in value]


class Operations:
    def __init__(self, state: State) -> None:
        self._state, self._f, self._values = state, state.f, state.values
        self._bodies: dict[Node, list[Body]] = {}
        self._freedoms = Flag.afn if is_inexact(state.function) else NO_FLAGS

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
            "call": self._intrinsic,
        }
        if opcode in special:
            return special[opcode](parts, args)
        if (lanes := self._lanewise(opcode, parts, args)) is None:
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

    def _float(self, op: Op, type: Type, args: Sequence[Node], flags: Flag) -> Node:
        if op in floats.ARITHMETIC:
            flags |= self._freedoms
            return self._state.choosing(op, type, args, flags)
        if Flag.nsz in flags and type.is_float:
            return self._state.choosing(op, type, args, flags & ~floats.APPROXIMATE)
        return self._f.make(op, type, args, None, flags & ~floats.APPROXIMATE & ~Flag.nsz)

    def _lanewise(self, opcode: str, parts: Parts, args: Sequence[Value]) -> Value | None:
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
            return [Scalar(self._float(node.op, node.type, lane, flags)) for lane in lanes]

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
        return (
            args[0]
            if args[0][0].object
            else list(map(Scalar, self._values.regroup(_bits(args[0]), types)))
        )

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
            return self._whole(node, [table, number], [choices, [index]])[0]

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

    def _whole(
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

    def _intrinsic(self, parts: Parts, args: Sequence[Value]) -> Value:
        assert parts.type
        f, name, flags = self._f, intrinsic_name(parts.callee), flags_of(parts.words)
        types = list(map(self._values.scalar_type, self._values.elements(parts.type)))
        operands, is_float = list(map(_bits, args)), bool(types) and types[0].is_float
        if name in intrinsics.MOVES:
            return [self.with_freedoms(lane, flags) for lane in intrinsics.MOVES[name](*args)]
        if name in _FLOAT_INTRINSICS and is_float:
            lanes = zip(*operands, strict=True)
            return [Scalar(self._float(_FLOAT_INTRINSICS[name], types[0], a, flags)) for a in lanes]
        if name.startswith("vector.reduce.f") and is_float:
            op, terms = _FLOAT_REDUCTIONS[name.removeprefix("vector.reduce.")], [*chain(*operands)]
            total = Scalar(reduce(lambda a, b: self._float(op, a.type, [a, b], flags), terms))
            return [total if len(terms) > 1 else self.with_freedoms(total, flags)]
        if name in intrinsics.ROUNDED_EITHER_WAY:
            lanes = zip(*operands[:2], strict=True)
            operands.append([self._state.choosing(EITHER, BOOLEAN, each) for each in lanes])
        if name.startswith("vector.reduce.") and node_type(parts.type):
            vector = f.graph.variable(types[0].with_lanes(len(args[0])), 0)
            if node := meaning("call", parts, lambda _: vector):
                return list(map(Scalar, self._whole(node, [vector], operands)))
        elif name in intrinsics.LANEWISE and all(node_type(o.type) for o in parts.operands):
            return self._defined(name, types, operands)
        elif name in intrinsics.UNKNOWN_LANEWISE:
            return self._unknown(parts, operands, types)
        elif args and all(args) and (value := self._lanewise("call", parts, args)):
            return value
        return self._machine(parts, operands, types) or self._unknown(parts, operands, types)

    def _defined(self, name: str, types: Sequence[Type], args: Sequence[list[Node]]) -> Value:
        """An intrinsic of `intrinsics.LANEWISE`. A constant operand is given to it as one."""
        f, count, results = self._f, len(args[0]), []
        for number in range(count):
            lane = [arg[number % len(arg)] for arg in args]
            parameters = tuple(f.parameter(each.type, i) for i, each in enumerate(lane))
            given = [a if a.op is ops.CONST else p for a, p in zip(lane, parameters, strict=True)]
            bodies = intrinsics.LANEWISE[name](f, types[0], *given)
            results.append([f.call(Body(each, parameters), lane) for each in bodies])
        return [Scalar(bits) for member in zip(*results, strict=True) for bits in member]

    def _machine(self, parts: Parts, args: Sequence[list[Node]], types: Sequence[Type]) -> Value:
        """An instruction of a target's tables, or no lanes if it is none of them."""
        f, table, regroup = self._f, machine_instructions(), self._values.regroup
        words = (arg[0] for arg in args[-1:] if len(arg) == 1 and arg[0].op is ops.CONST)
        last = [to_signed(word.attr, word.type.bits) for word in words]
        name = parts.callee.removeprefix("@")
        found = table.get((name, ())) or table.get((name, tuple(last)))
        if not found:
            return []
        flags = flags_of(parts.words)
        args = [
            [self.with_freedoms(Scalar(n), flags).bits if n.type.is_float else n for n in arg]
            for arg in args
        ]
        (instruction, encoding), operands, is_modelled = found, list[list[Node]](), f.true
        if encoding.order:
            args = [args[encoding.order.index(i)] for i in range(len(encoding.order))]
        for letter, arg in zip(
            encoding.form or "v" * len(instruction.operands), args, strict=False
        ):
            if letter.isdigit():  # The definition is for words that repeat their low bytes.
                piece = Type(8 * int(letter))
                low, *others = regroup(arg, [piece] * (arg[0].type.bits // piece.bits))
                for other in others:
                    is_modelled = f.apply(ops.AND, is_modelled, f.apply(ops.EQ, low, other))
                arg = arg * (sum(lane.type.bits for lane in operands[0]) // arg[0].type.bits)
            if letter == "i":
                arg = [f.resize(arg[0], operands[0][0].type.bits)] * len(operands[0])
            half = len(arg) // 2
            operands += [arg[:half], arg[half:]] if letter == "w" else [arg]
        inputs, lanes = [], []
        for place, (number, arg) in enumerate(zip(instruction.operands, operands, strict=True)):
            count = len(arg) * arg[0].type.bits // number.bits
            inputs.append(f.graph.variable(number.type(count), place))
            lanes.append(regroup(arg, [number.type()] * count))
        result = regroup(self._whole(instruction.node(*inputs), inputs, lanes), types)
        if is_modelled is not f.true:
            self._state.doubt(f"{parts.callee} is modelled only for scalars that repeat")
            flat = [lane for arg in args for lane in arg]
            result = [
                f.select(is_modelled, n, f.make(APPLY, n.type, flat, Unknown((parts.callee, i))))
                for i, n in enumerate(result)
            ]
        return [self.with_freedoms(Scalar(lane), flags) for lane in result]

    def _unknown(self, parts: Parts, args: Sequence[list[Node]], types: Sequence[Type]) -> Value:
        """An intrinsic that is known only to give equal results for equal operands."""
        assert parts.type
        f, state, name = self._f, self._state, intrinsic_name(parts.callee)
        flags = flags_of(parts.words)
        if name not in intrinsics.UNKNOWN_LANEWISE:
            declared = state.declarations.get(parts.callee, {})
            is_pure = declared.get("memory") == "none" and "willreturn" in declared
            has_pointers = any(
                "ptr" in t.text for t in (parts.type, *(o.type for o in parts.operands))
            )
            if not is_pure or "convergent" in declared or has_pointers or not args:
                raise UnsupportedError(f"the call to {parts.callee} is not modelled")
        state.doubt(f"{parts.callee} is not modelled")
        if name not in intrinsics.UNKNOWN_LANEWISE:
            flat = [lane for arg in args for lane in arg]
            if "speculatable" not in declared:
                state.forbid(f.make(APPLY, BOOLEAN, flat, Unknown(parts.callee)), "the call")
            functions = (Unknown((parts.callee, flags, i), True) for i in range(len(types)))
            return [
                Scalar(f.make(APPLY, t, flat, g)) for t, g in zip(types, functions, strict=True)
            ]
        result = []
        for number, type in enumerate(types):
            lane = [arg[number % len(arg)] for arg in args]
            function = Unknown((name, *(each.type for each in lane)), may_be_poison=True)
            result.append(Scalar(f.taint(f.make(APPLY, type, lane, function, flags), lane)))
        return result
