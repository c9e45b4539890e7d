"""Graphs as text, for people and for tests."""

from collections.abc import Sequence

from lanefold.ir import ops
from lanefold.ir.definitions import Operation
from lanefold.ir.graph import Node, walk
from lanefold.ir.types import Type, float_value, to_signed


def format_pattern(pattern: int, type: Type) -> str:
    if type.is_float:
        return repr(float_value(pattern, type.bits))
    if type.bits == 1:
        return "true" if pattern else "false"
    return str(to_signed(pattern, type.bits))


def format_leaf(node: Node) -> str:
    if node.op is ops.POISON:
        return "poison"
    if node.op is not ops.CONST:
        return str(node.attr)
    if isinstance(node.attr, int):
        return format_pattern(node.attr, node.type)
    return f"<{' '.join(format_pattern(lane, node.type) for lane in node.attr)}>"


def format_heading(node: Node) -> str:
    words = [node.op.name, *(flag.name or "" for flag in node.flags)]
    if isinstance(node.op, Operation):
        words[0] = ".".join(dict.fromkeys([node.op.name, *map(str, node.attr)]))
    elif node.op is ops.SHUFFLE:
        words.append(f"<{' '.join('_' if lane < 0 else str(lane) for lane in node.attr)}>")
    elif node.attr is not None:
        words.append(f"{node.attr},")
    return " ".join(words)


def format_graph(roots: Sequence[Node]) -> str:
    """A line for each operation, such as `%2: i16 = add %1, 8`, then one for the roots."""
    names: dict[Node, str] = {}
    lines: list[str] = []
    for node in walk(roots):
        if not node.args:
            names[node] = format_leaf(node)
            continue
        names[node] = f"%{len(lines)}"
        args = ", ".join(names[arg] for arg in node.args)
        lines.append(f"{names[node]}: {node.type} = {format_heading(node)} {args}")
    return "\n".join([*lines, f"return {', '.join(names[root] for root in roots)}"])
