"""Calls that compute values and touch no memory: intrinsics, and the targets' instructions."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Sequence
from functools import reduce
from itertools import chain

from lanefold import targets
from lanefold.checker import floats, intrinsics
from lanefold.checker.formulas import APPLY, BOOLEAN, EITHER, Body, Unknown
from lanefold.checker.memory import Scalar
from lanefold.checker.operations import Operations
from lanefold.checker.state import State
from lanefold.checker.values import Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.instruction import Encoding, Instruction
from lanefold.ir.types import Type, to_signed
from lanefold.llvm.meaning import flags_of, intrinsic_name, meaning, node_type
from lanefold.llvm.syntax import Parts

_FLOAT_INTRINSICS = {op.name: op for op in (*floats.EXTREMES, floats.CANONICALIZE, floats.FMULADD)}
_FLOAT_INTRINSICS |= {"rint": ops.RINT, "nearbyint": ops.RINT}
_FLOAT_REDUCTIONS = {"fadd": ops.FADD, "fmul": ops.FMUL}
_FLOAT_REDUCTIONS |= {f"f{op.name}": op for op in floats.EXTREMES}
_FLOAT_REDUCTIONS |= {"fmin": _FLOAT_INTRINSICS["minnum"], "fmax": _FLOAT_INTRINSICS["maxnum"]}


def _last_operands(encoding: Encoding) -> tuple[int, ...]:
    """As signed numbers, so a switch that is on is -1."""
    return *encoding.constants, *(-on for on in encoding.switches)


@functools.cache
def _machine_instructions() -> dict[tuple[str, tuple[int, ...]], tuple[Instruction, Encoding]]:
    """The instruction and the encoding of each intrinsic with its last, constant, operands. The
    targets' tables have them by name, or in lists or dicts."""
    modules = pkgutil.walk_packages(targets.__path__, f"{targets.__name__}.")
    entries = (e for module in modules for e in vars(importlib.import_module(module.name)).values())
    groups = (list(e.values()) if isinstance(e, dict) else e for e in entries)
    return {
        (encoding.intrinsic, _last_operands(encoding)): (each, encoding)
        for group in groups
        for each in (group if isinstance(group, list) else [group])
        if isinstance(each, Instruction)
        for encoding in each.encodings.values()
        if encoding.intrinsic and "n" not in encoding.form  # Another has any amount.
    }


def is_machine_assembly(callee: str) -> bool:
    """Whether it is inline assembly that spells one of the targets' instructions."""
    return callee.startswith("asm ") and (callee, ()) in _machine_instructions()


class Calls:
    def __init__(self, state: State, operations: Operations) -> None:
        self._state, self._f, self._values = state, state.f, state.values
        self._operations, self._with_freedoms = operations, operations.with_freedoms

    def compute(self, parts: Parts, args: Sequence[Value]) -> Value:
        assert parts.type
        f, name, flags = self._f, intrinsic_name(parts.callee), flags_of(parts.words)
        types = list(map(self._values.scalar_type, self._values.elements(parts.type)))
        operands, is_float = (
            [[lane.bits for lane in arg] for arg in args],
            bool(types) and types[0].is_float,
        )
        if name in intrinsics.MOVES:
            return [self._with_freedoms(lane, flags) for lane in intrinsics.MOVES[name](*args)]
        if name in _FLOAT_INTRINSICS and is_float:
            lanes = zip(*operands, strict=True)
            return [
                Scalar(self._operations.float_lane(_FLOAT_INTRINSICS[name], types[0], a, flags))
                for a in lanes
            ]
        if name.startswith("vector.reduce.f") and is_float:
            op, terms = _FLOAT_REDUCTIONS[name.removeprefix("vector.reduce.")], [*chain(*operands)]
            total = Scalar(
                reduce(lambda a, b: self._operations.float_lane(op, a.type, [a, b], flags), terms)
            )
            return [total if len(terms) > 1 else self._with_freedoms(total, flags)]
        if name in intrinsics.ROUNDED_EITHER_WAY:
            lanes = zip(*operands[:2], strict=True)
            operands.append([self._state.choosing(EITHER, BOOLEAN, each) for each in lanes])
        if name.startswith("vector.reduce.") and node_type(parts.type):
            vector = f.graph.variable(types[0].with_lanes(len(args[0])), 0)
            if node := meaning("call", parts, lambda _: vector):
                return list(map(Scalar, self._operations.whole(node, [vector], operands)))
        elif name in intrinsics.LANEWISE and all(node_type(o.type) for o in parts.operands):
            return self._defined(name, types, operands)
        elif name in intrinsics.UNKNOWN_LANEWISE:
            return self._unknown(parts, operands, types)
        elif args and all(args) and (value := self._operations.lanewise("call", parts, args)):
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
        f, table, regroup = self._f, _machine_instructions(), self._values.regroup
        words = (arg[0] for arg in args[-1:] if len(arg) == 1 and arg[0].op is ops.CONST)
        last = [to_signed(word.attr, word.type.bits) for word in words]
        name = parts.callee.removeprefix("@")
        found = table.get((name, ())) or table.get((name, tuple(last)))
        if not found:
            return []
        flags = flags_of(parts.words)
        args = [
            [self._with_freedoms(Scalar(n), flags).bits if n.type.is_float else n for n in arg]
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
        result = regroup(self._operations.whole(instruction.node(*inputs), inputs, lanes), types)
        if is_modelled is not f.true:
            self._state.doubt(f"{parts.callee} is modelled only for scalars that repeat")
            flat = [lane for arg in args for lane in arg]
            result = [
                f.select(is_modelled, n, f.make(APPLY, n.type, flat, Unknown((parts.callee, i))))
                for i, n in enumerate(result)
            ]
        return [self._with_freedoms(Scalar(lane), flags) for lane in result]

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
