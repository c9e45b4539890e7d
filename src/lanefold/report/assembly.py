"""Says which value each line of the assembly computes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import dropwhile, takewhile

from lanefold.ir.graph import Node
from lanefold.ir.instruction import Instruction
from lanefold.llvm import codegen
from lanefold.llvm.cpu import Cpu
from lanefold.report.model import Code

_FIRST = 10**6  # The number of our metadata, above that of the module's own.
_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_DEFINITION = re.compile(r'define [^@]*(@"[^"]*")')
_MOST_COMPARED = 20_000


def _with_locations(llvm: str) -> Iterator[str]:
    """The module with debug information, by which each instruction is on its own line of it."""
    file, unit, scope = f"!{_FIRST}", f"!{_FIRST + 1}", _FIRST + 2
    scopes: list[str] = []
    for number, line in enumerate(llvm.split("\n"), 1):
        if line.startswith("define "):
            scopes.append(f"!{scope + len(scopes) + 1}")
            line = f"{line.removesuffix('{')}!dbg {scopes[-1]} {{"
        elif line.startswith("  "):
            line += f", !dbg !DILocation(line: {number}, scope: {scopes[-1]})"
        yield line
    yield f'{file} = !DIFile(filename: "-", directory: "")'
    kind = "language: DW_LANG_C, isOptimized: true, emissionKind: DebugDirectivesOnly"
    yield f"{unit} = distinct !DICompileUnit(file: {file}, {kind})"
    yield f'!{scope} = !{{i32 2, !"Debug Info Version", i32 3}}'
    yield f"!llvm.dbg.cu = !{{{unit}}}\n!llvm.module.flags = !{{!{scope}}}"
    kind = "type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition"
    for each in scopes:
        yield f"{each} = distinct !DISubprogram(file: {file}, unit: {unit}, {kind})"


def _nodes_by_line(llvm: str, spelled: Mapping[tuple[str, str], Node]) -> dict[int, Node]:
    found, function = {}, ""
    for number, line in enumerate(llvm.split("\n"), 1):
        if heading := _DEFINITION.match(line):
            function = heading[1]
        elif node := spelled.get((function, line)):
            found[number] = node
    return found


def located(
    assembly: str, llvm: str, cpu: Cpu, spelled: Mapping[tuple[str, str], Node]
) -> list[Code]:
    """LLVM compiles a copy with line numbers. Only where that gives the same text does it count."""
    nodes, copy, node = _nodes_by_line(llvm, spelled), list[Code](), None
    for line in codegen.assembly("\n".join(_with_locations(llvm)), cpu).split("\n"):
        if found := _LOCATION.match(line):
            node = nodes.get(int(found[1]))
        elif line.startswith("\t") and line.strip(" \t{}")[:1] not in ("", "."):
            copy.append(Code(line, [node] if node else []))
    codes = [Code(line, []) for line in assembly.split("\n")]
    real, copied = ([each.text for each in side[:_MOST_COMPARED]] for side in (codes, copy))
    for own, other, count in SequenceMatcher(None, real, copied).get_matching_blocks():
        codes[own : own + count] = copy[other : other + count]
    return codes


def by_mnemonic(assembly: Sequence[str], symbol: str, nodes: Sequence[Node]) -> Iterator[Code]:
    """A function of a user's module, which may have debug information of its own."""
    named = [node for node in nodes if isinstance(node.op, Instruction)]
    labels = f"{symbol}:", f"_{symbol}:"  # The second is Apple's.
    lines = dropwhile(lambda line: not line.startswith(labels), assembly)
    for line in takewhile(lambda line: "func_end" not in line.partition(":")[0], lines):
        # Some assemblers add a suffix. Those that write a call, `v1 = vsub(v2, v3)`, drop one.
        if called := re.search(r"= (\w+)\(v", line):
            yield Code(line, [node for node in named if node.op.name.startswith(called[1])])
        else:
            word = re.split(r"[\s.]", line.strip())[0] + "_"
            yield Code(line, [node for node in named if word.startswith(f"{node.op.name}_")])
