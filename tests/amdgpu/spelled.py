"""LLVM IR for a term, and the instructions in its final assembly."""

import re

from lanefold.ir.graph import Graph, walk
from lanefold.ir.ops import NO_FLAGS
from lanefold.ir.terms import Value, build, variables_of
from lanefold.llvm import writer
from lanefold.llvm.spelling import spell, spell_type
from lanefold.opt.api import Optimized
from lanefold.rewrite.flags import takes_flags

GENERATIONS = ["gfx600", "gfx803", "gfx900", "gfx906", "gfx942", "gfx1100"]


class Body(writer.Function):
    def __init__(self):
        super().__init__(writer.Module(""), "", "", [], exported=False)
        self.written = []

    def emit(self, instruction):
        self.written.append(f"%t{len(self.written)} = {instruction}")
        return f"%t{len(self.written) - 1}"


def function(name, term, flags=NO_FLAGS, uniform=False, attributes=""):
    """It stores the term. Each variable, which must have a fixed type, is a parameter."""
    graph, body = Graph(), Body()
    inputs = {
        v: Value(graph.variable(v.spec.type(v.lanes or 1), v.name), v.spec)
        for v in variables_of(term)
    }

    def flagged(node):
        wanted = flags if takes_flags(node) else NO_FLAGS
        return graph.node(node.op, node.type, node.args, node.attr, wanted)

    root = build(term, inputs, flagged).node
    values = {value.node: f"%{v.name}" for v, value in inputs.items()}
    parameters = [f"{spell_type(n.type)} {'inreg ' * uniform}{v}" for n, v in values.items()]
    for node in walk([root], values):
        values[node] = spell(body, node, [values[arg] for arg in node.args])
    listed = ", ".join(["ptr addrspace(1) %out", *parameters])
    return "\n".join(
        [
            f"define void @{name}({listed}) {attributes} {{",
            *body.written,
            f"store {spell_type(root.type)} {values[root]}, ptr addrspace(1) %out",
            "ret void\n}\n",
        ]
    )


def assembly(text, target, passes=None):
    """The lines of each function."""
    result = Optimized(text, "test", target, passes, machine_code=True)
    code = result.machine_code(as_object=False).decode()
    bodies = re.findall(r"(?ms)^(\w+):[^\n]*\n(.*?)^\.Lfunc_end", code)
    return {name: re.findall(r"(?m)^\t([a-z][^;\n]*)", body) for name, body in bodies}


def has(lines, pattern):
    return any(re.search(pattern, line) for line in lines)
