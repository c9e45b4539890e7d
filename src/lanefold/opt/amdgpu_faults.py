"""Respells the IR that LLVM 22's AMD GPU back end crashes on, or gets wrong."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from lanefold.ir.graph import Node
from lanefold.llvm.cpu import Cpu
from lanefold.llvm.layout import Layout
from lanefold.llvm.spelling import Speller
from lanefold.llvm.syntax import Block, Function, Instruction, Module
from lanefold.llvm.tokens import Cursor, Operand, Ty
from lanefold.opt.lines import Lines
from lanefold.opt.values import FunctionValues, is_debug
from lanefold.opt.view import View, leaf_name
from lanefold.targets.amdgpu.faults import remedies
from lanefold.targets.catalog import words_for

_WORD = 32
_BYTE_SUM = re.compile(r"@llvm\.vector\.reduce\.add\.v\d+i8")
_RANGE = re.compile(r"range\(i\d+ [^)]*\) ?")


def mended(module: Module, cpu_of: Callable[[Function], Cpu]) -> Module:
    layout = Layout(module)

    def text(function: Function) -> str:
        if not function.blocks:
            return str(_with_calls_mended(function, layout, has_dots=False))
        cpu = cpu_of(function)
        words = words_for(cpu)
        function = _with_remedies(function, layout, cpu.features)
        return str(_with_calls_mended(function, layout, has_dots=bool(words and words.dots)))

    return Module("\n".join(each if isinstance(each, str) else text(each) for each in module.items))


def _is_free(values: FunctionValues, assumes: bool, leaf: Node) -> bool:
    """LLVM knows nothing of a bare argument or load, unless the function `assumes` something."""
    name = leaf_name(leaf)
    if assumes:
        return False
    if given := values.parameters.get(name):
        return "range" not in "".join(given.attributes)
    made = values.definitions.get(name)
    return made is not None and made.opcode == "load" and "!range" not in made.metadata


def _with_remedies(function: Function, layout: Layout, features: frozenset[str]) -> Function:
    values, table, blocks = FunctionValues(function, layout), remedies(features), []
    is_free = functools.partial(_is_free, values, "@llvm.assume(" in str(function))
    for block in function.blocks:
        view, lines = View(block.instructions, values), Lines(values)
        for position, old in enumerate(block.instructions):
            node = view.nodes.get(position)
            is_own = node and old.opcode in (node.op.name, "call")  # A cast may be its operand.
            remedy = node and is_own and table.get((node.op, node.type.bits))
            if node and remedy and remedy.is_needed(node, is_free):
                _respell(old, node, remedy.spell, lines)
            else:
                lines.instructions.append(old)
        blocks.append(Block(block.label, block.heading, lines.instructions))
    return Function(function.module, function.heading, blocks)


def _respell(old: Instruction, node: Node, spell: Speller, lines: Lines) -> None:
    lines.metadata = old.debug_location
    spell(lines, node, [each.text for each in old.parts.operands])
    lines.name_last_after(old)


def _in_whole_words(type: Ty) -> Ty:
    """The calling convention gives each lane of a `<2 x i33>` two registers, but LLVM then copies
    just one for each. It copies a `<2 x i64>` to the same registers, and rightly."""
    bits = type.parts[0].size if type.kind == "vector" and type.parts[0].kind == "int" else 0
    if bits < _WORD or bits % _WORD == 0:
        return type
    return Cursor(f"<{type.size} x i{bits + -bits % _WORD}>").type()


def _passes_odd_vectors(types: Sequence[Ty]) -> bool:
    return any(_in_whole_words(type) != type for type in types)


def _retyped(text: str, types: Sequence[Ty]) -> str:
    for type in types:
        text = text.replace(type.text, _in_whole_words(type).text)
    return _RANGE.sub("", text)


def _with_calls_mended(function: Function, layout: Layout, *, has_dots: bool) -> Function:
    name, words, returns, parameters, _ = function.signature
    types, heading = [returns, *(each.type for each in parameters)], function.heading
    lines, names = Lines(FunctionValues(function, layout)), dict[str, str]()
    # A kernel's arguments are in memory.
    if _passes_odd_vectors(types) and "amdgpu_kernel" not in words and name[:6] != "@llvm.":
        heading = _retyped(heading, types)
        for type, text, _ in parameters:
            if (wide := _in_whole_words(type)) != type:
                names[text] = lines.emit(f"trunc {wide} {text} to {type}")
    blocks = []
    for block in function.blocks:
        for instruction in block.instructions:
            lines.metadata = instruction.debug_location
            renamed = instruction if is_debug(instruction) else instruction.renamed(names)
            _mend(renamed, lines, has_dots)
        blocks.append(Block(block.label, block.heading, lines.instructions))
        lines.instructions = []
    return Function(function.module, heading, blocks)


def _mend(old: Instruction, lines: Lines, has_dots: bool) -> None:
    if old.opcode not in ("call", "ret"):
        lines.instructions.append(old)
        return
    parts = old.parts
    types = [each.type for each in parts.operands] + ([parts.type] if parts.type else [])
    if has_dots and _BYTE_SUM.fullmatch(parts.callee):
        _sum_of_bytes(old, lines)
    elif parts.callee == "@llvm.amdgcn.mul.u24.i64":
        _wide_product(old, lines)
    elif _passes_odd_vectors(types) and not parts.callee.startswith(("@llvm.", "asm ")):
        _pass_in_whole_words(old, lines)
    else:
        lines.instructions.append(old)


def _sum_of_bytes(call: Instruction, lines: Lines) -> None:
    """LLVM takes a sum of products of bytes for a dot product, and crashes on its type."""
    (vector,), total = call.parts.operands, "0"
    for lane in range(vector.type.size):
        total = lines.emit(f"add i8 {total}, {lines.emit(f'extractelement {vector}, i32 {lane}')}")
    lines.name_last_after(call)


def _wide_product(call: Instruction, lines: Lines) -> None:
    """LLVM merges this intrinsic with a sum into a multiply-add of all 32 bits."""
    fields = [lines.emit(f"and {each}, {(1 << 24) - 1}") for each in call.parts.operands]
    a, b = (lines.emit(f"zext i32 {each} to i64") for each in fields)
    lines.emit(f"mul i64 {a}, {b}")
    lines.name_last_after(call)


def _pass_in_whole_words(old: Instruction, lines: Lines) -> None:
    def passed(operand: Operand) -> str:
        type, text = _in_whole_words(operand.type), operand.text
        if type != operand.type:
            extension = "sext" if "signext" in operand.attributes else "zext"
            text = lines.emit(f"{extension} {operand} to {type}")
        return _RANGE.sub("", " ".join([type.text, *operand.attributes, text]))

    words, type, operands, after, callee = old.parts
    arguments = ", ".join(map(passed, operands))
    if type is None:
        lines.do(f"ret {arguments}")
        return
    wide = _in_whole_words(type)
    call = " ".join(
        ["call", _RANGE.sub("", " ".join(words)), f"{wide} {callee}({arguments})", *after]
    )
    if not old.name:
        lines.do(call)
        return
    result = lines.emit(call)
    if wide != type:
        lines.emit(f"trunc {wide} {result} to {type}")
    lines.name_last_after(old)
