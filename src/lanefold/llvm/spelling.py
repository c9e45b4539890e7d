"""How LLVM spells each type, constant and operation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from lanefold.ir import floating, intrinsics, ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Node, walk
from lanefold.ir.instruction import Encoding, Instruction
from lanefold.ir.types import Type, float_pattern, float_value, to_signed
from lanefold.llvm.meaning import INTRINSICS, WITH_POISON_SWITCH

if TYPE_CHECKING:
    from lanefold.llvm.writer import Function

Speller: TypeAlias = "Callable[[Function, Node, Sequence[str]], str]"  # Such as `spell`.

_FLOATS = {16: "half", 32: "float", 64: "double"}
_INTRINSICS = {operation: name for name, operation in INTRINSICS.items()}
_PREDICATES = {op: name for name, op in intrinsics.PREDICATES.items()}


@functools.cache
def spell_type(type: Type) -> str:
    element = _FLOATS[type.bits] if type.is_float else f"i{type.bits}"
    return element if type.lanes == 1 else f"<{type.lanes} x {element}>"


def overload(type: Type) -> str:
    """The suffix that picks an overloaded intrinsic."""
    return f"{f'v{type.lanes}' if type.lanes > 1 else ''}{type.element}"


def _scalar(pattern: int, type: Type) -> str:
    if not type.is_float:
        return str(to_signed(pattern, type.bits) if type.bits > 1 else pattern)
    if type.bits == 16:
        return f"0xH{pattern:04X}"
    if type.bits == 32:  # LLVM writes a float as the double of the same value.
        if (pattern >> 23) & 0xFF == 0xFF:  # A conversion would quiet a NaN.
            pattern = (pattern >> 31) << 63 | 0x7FF << 52 | (pattern & 0x7FFFFF) << 29
        else:
            pattern = float_pattern(float_value(pattern, 32), 64)
    return f"0x{pattern:016X}"


def spell_constant(node: Node) -> str:
    type, element = node.type, spell_type(node.type.element)
    if isinstance(node.attr, tuple):
        return f"<{', '.join([f'{element} {_scalar(lane, type)}' for lane in node.attr])}>"
    value = _scalar(node.attr, type)
    return value if type.lanes == 1 else f"splat ({element} {value})"


def _shuffle(function: Function, node: Node, operands: Sequence[str]) -> str:
    source, mask, lanes = node.args[0].type, node.attr, node.type.lanes
    if max(mask) < 0:
        return "poison"
    if lanes == 1:
        operand, lane = divmod(mask[0], source.lanes)
        typed = f"{spell_type(source)} {operands[operand]}"
        return (
            function.emit(f"extractelement {typed}, i64 {lane}")
            if source.lanes > 1
            else operands[operand]
        )
    if source.lanes == 1:
        vector, is_once = "poison", len(operands) == 1 and mask.count(0) == 1
        for number, operand in enumerate(operands):
            place = mask.index(0) if is_once else number
            scalar = f"{spell_type(source)} {operand}"
            vector = function.emit(
                f"insertelement {spell_type(node.type)} {vector}, {scalar}, i64 {place}"
            )
        if is_once:
            return vector
        source, operands = node.type, [vector]
    first, second = (f"{spell_type(source)} {each}" for each in [*operands, "poison"][:2])
    picks = ", ".join([f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in mask])
    return function.emit(f"shufflevector {first}, {second}, <{lanes} x i32> <{picks}>")


def _permute(function: Function, node: Node, operands: Sequence[str]) -> str:
    table, indices = (f"{spell_type(a.type)} {o}" for a, o in zip(node.args, operands, strict=True))
    index_type, element = spell_type(node.args[1].type.element), spell_type(node.type.element)
    if node.type.lanes == 1:
        return function.emit(f"extractelement {table}, {indices}")
    result = "poison"
    for lane in range(node.type.lanes):
        index = function.emit(f"extractelement {indices}, i32 {lane}")
        found = function.emit(f"extractelement {table}, {index_type} {index}")
        vector = f"{spell_type(node.type)} {result}"
        result = function.emit(f"insertelement {vector}, {element} {found}, i32 {lane}")
    return result


def _recast(function: Function, operand: str, old: Type, element: Type) -> tuple[Type, str]:
    new = element.with_lanes(old.bits * old.lanes // element.bits)
    if new == old:
        return new, operand
    return new, function.emit(f"bitcast {spell_type(old)} {operand} to {spell_type(new)}")


def select_bits(function: Function, node: Node, operands: Sequence[str]) -> str:
    bits = Type(node.type.bits, node.type.lanes)
    yes, no = (_recast(function, arm, node.type, bits.element)[1] for arm in operands[1:])
    condition, type = f"{spell_type(node.args[0].type)} {operands[0]}", spell_type(bits)
    chosen = function.emit(f"select {condition}, {type} {yes}, {type} {no}")
    return _recast(function, chosen, bits, node.type.element)[1]


def _scalar_word(function: Function, node: Node, operand: str, size: int, word: Type) -> str:
    """The low `size` bytes of a vector, repeated to fill a word. Reading them back from the vector
    is slow, so where it is made from a scalar they come from that."""
    piece = Type(8 * size)
    repeats = word.mask // piece.mask
    source = node
    while source.op is ops.BITCAST:
        (source,) = source.args
    if source.op is ops.CONST:
        lanes = [source.attr] * size if isinstance(source.attr, int) else source.attr[:size]
        bits = sum(lane << i * source.type.bits for i, lane in enumerate(lanes))
        return _scalar((bits & piece.mask) * repeats, word)
    scalar = source.args[0] if source.op is ops.SHUFFLE and set(source.attr) == {0} else source
    if scalar.type.lanes == 1 and scalar.type.bits >= piece.bits and scalar in function.values:
        type, value = scalar.type, function.values[scalar]
    else:
        pieces, vector = _recast(function, operand, node.type, piece)
        type, value = piece, function.emit(f"extractelement {spell_type(pieces)} {vector}, i32 0")
    for cast, new in (("trunc", piece), ("zext", word)):
        if new != type:
            type, value = new, function.emit(f"{cast} {spell_type(type)} {value} to {new}")
    return value if repeats == 1 else function.emit(f"mul {word} {value}, {repeats}")


def _call(
    function: Function, encoding: Encoding, result: Type, arguments: Sequence[tuple[str, str]]
) -> str:
    ordered = [arguments[i] for i in encoding.order or range(len(arguments))]
    ordered += [("i1", str(each).lower()) for each in encoding.switches]
    name, type = encoding.intrinsic or "", spell_type(result)
    if name.startswith("asm "):
        return function.emit(f"call {type} {name}({', '.join(map(' '.join, ordered))}) nounwind")
    return function.external(name, type, ordered)


def _in_words(
    function: Function, node: Node, operands: Sequence[str], encoding: Encoding, word: Type
) -> str:
    pending, arguments = list(zip(node.args, operands, strict=True)), []
    for letter in encoding.form or "v" * len(operands):
        arg, operand = pending.pop(0)
        if letter.isdigit():
            arguments.append(
                (spell_type(word), _scalar_word(function, arg, operand, int(letter), word))
            )
            continue
        type, operand = _recast(function, operand, arg.type, word)
        if letter == "w":
            _, upper = _recast(function, pending.pop(0)[1], arg.type, word)
            pair = node.graph.shuffle(
                [node.graph.variable(type, half) for half in "lu"], range(2 * type.lanes)
            )
            type, operand = pair.type, _shuffle(function, pair, [operand, upper])
        arguments.append((spell_type(type), operand))
    arguments += [(spell_type(word), str(each)) for each in encoding.constants]
    result = word.with_lanes(node.type.bits * node.type.lanes // word.bits)
    called = _call(function, encoding, result, arguments)
    return _recast(function, called, result, node.type.element)[1]


def _immediate(constant: Node, letter: str) -> tuple[str, str]:
    assert constant.constant is not None
    if letter == "i":
        return "i32", str(constant.constant)
    negated = constant.graph.const(constant.type, -constant.constant)
    return spell_type(constant.type), spell_constant(negated)


def _defined(function: Function, node: Node, operands: Sequence[str]) -> str:
    op, type = node.op, node.type
    assert isinstance(op, Operation)
    arguments = [(spell_type(a.type), o) for a, o in zip(node.args, operands, strict=True)]
    size = node.args[0].type.bits * node.args[0].type.lanes
    encoding = isinstance(op, Instruction) and op.encodings.get(size)
    if encoding and encoding.intrinsic and encoding.word:
        return _in_words(function, node, operands, encoding, Type(encoding.word))
    if encoding and encoding.intrinsic:
        for place, letter in enumerate(encoding.form):
            if letter in "in":
                arguments[place] = _immediate(node.args[place], letter)
        return _call(function, encoding, type, arguments)
    parameters = [  # An instruction in the body may need to see a constant.
        arg if arg.op is ops.CONST else node.graph.variable(arg.type, (op, i))
        for i, arg in enumerate(node.args)
    ]
    body = op.body(node.attr, parameters).node
    values = dict(zip(parameters, operands, strict=True))
    for inner in walk([body], values):
        values[inner] = spell(function, inner, [values[arg] for arg in inner.args])
    return values[body]


def spell(function: Function, node: Node, operands: Sequence[str]) -> str:
    """Appends the instructions for one node, given its operands, and returns its own."""
    op, type = node.op, spell_type(node.type)
    if op is ops.CONST:
        return spell_constant(node)
    if op is ops.POISON:
        return "poison"
    if not operands or op in (ops.LOOKUP, ops.ROW):
        raise KeyError(f"no operand was given for {op} {node.attr}")
    if op is ops.SHUFFLE:
        return _shuffle(function, node, operands)
    if op is ops.PERMUTE:
        return _permute(function, node, operands)

    arguments = [(spell_type(a.type), o) for a, o in zip(node.args, operands, strict=True)]
    flags = "".join(f" {flag.name}" for flag in node.flags) if node.flags else ""
    if op is ops.CALL:  # LLVM completes the name of an intrinsic that is not declared.
        return function.emit(
            f"call{flags} {type} @llvm.{node.attr}({', '.join(map(' '.join, arguments))})"
        )
    op = intrinsics.quickest(op, node.flags)
    if intrinsic := _INTRINSICS.get((op, isinstance(op, Operation) and node.attr[-1].signed)):
        overloaded = node.args if op is floating.ldexp else node.args[:1]
        name = ".".join(["llvm", intrinsic, *(overload(arg.type) for arg in overloaded)])
        switches = [("i1", "false")] * (op in WITH_POISON_SWITCH)
        return function.external(name, type, arguments + switches, flags)
    if isinstance(op, Operation) and op not in _PREDICATES:
        return _defined(function, node, operands)
    first = " ".join(arguments[0])
    if op in ops.CASTS:
        return function.emit(f"{op.name}{flags} {first} to {type}")
    if op is ops.SELECT and node.type.is_float and function.module.convention.integer_selects:
        return select_bits(function, node, operands)
    if op is ops.SELECT:
        return function.emit(f"select{flags} {', '.join(map(' '.join, arguments))}")
    name = f"{op.name}{flags}"
    if op in _PREDICATES:
        name = f"fcmp{flags} {_PREDICATES[op]}"
    elif op in ops.COMPARISONS:
        name = f"{'fcmp' if op in ops.FLOAT_COMPARISONS else 'icmp'}{flags} {op.name}"
    return function.emit(", ".join([f"{name} {first}", *operands[1:]]))
