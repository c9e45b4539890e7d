"""Builds the example host around a generated pass, and translates its programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from lanefold.generate import generate
from lanefold.generate.from_terms import host_op
from lanefold.ir import ops
from lanefold.ir.graph import swapped, walk
from lanefold.ir.ops import FAST, NO_FLAGS, Flag
from lanefold.ir.types import Type
from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes import OPCODES

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "host"
COMPILERS = [name for name in ("gcc", "cc", "clang", "clang-22") if shutil.which(name)]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

needs_c = pytest.mark.skipif(
    not COMPILERS and not os.environ.get("CI"), reason="needs a C compiler"
)


def run(*command, input=""):
    # The leak checker has to trace the process, which not every container allows.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, input=input, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def write_pass(rules, folder):
    generated = generate({"pass": rules}, "test")
    (folder / "pass.c").write_text(generated.source)
    (folder / "pass.h").write_text(generated.header)
    return generated.notes


def compile_c(folder, name, *arguments):
    includes = f"-I{folder}", f"-I{EXAMPLE}"
    run(COMPILERS[0], *STRICT, *SANITIZED, *includes, *arguments, "-o", folder / name)
    return folder / name


def build_host(folder, main, function="test_pass"):
    sources = folder / "pass.c", EXAMPLE / "ir.c", main
    return compile_c(folder, main.stem, f"-DPASS={function}", *sources)


def remake(graph, op, type, args, attr=None, flags=NO_FLAGS, *, untyped):
    if op is ops.CONST:
        return graph.const(type, attr)
    if untyped and isinstance(op, Opcode):
        attr = op.node(type, args).attr
    return graph.node(op, type, args, attr, flags)


class Text:
    """Programs of one graph, as the example host reads and prints them."""

    def __init__(self, graph, *, untyped):
        self.graph, self.untyped = graph, untyped
        self.operations = {name: (op, None) for name, op in OPCODES.items() if untyped}

    def name(self, node):
        if self.untyped and isinstance(node.op, Opcode):
            return node.op.name
        name = host_op(node).name
        self.operations[name] = node.op, node.attr
        return name

    def write(self, roots, rng):
        """Commutative sources come in any order, and a constant may be written several times.

        Returns the text, and the node on each line.
        """
        lines, nodes, places = [], [], {}

        def add(node, opcode, words):
            lines.append(" ".join(map(str, [f"%{len(lines)} =", opcode, node.type, *words])))
            nodes.append(node)
            return f"%{len(lines) - 1}"

        for node in walk(roots):
            if node.op is ops.VARIABLE:
                places[node] = add(node, "input", [])
            elif node.op is ops.CONST:
                places[node] = add(node, "const", [node.attr])
            else:
                args = (
                    swapped(node.args) if node.op.commutative and rng.random() < 0.5 else node.args
                )
                again = [a for a in args if a.op is ops.CONST and rng.random() < 0.3]
                places |= {each: add(each, "const", [each.attr]) for each in again}
                mask = node.attr if node.op is ops.SHUFFLE else ()
                words = [*(flag.name for flag in node.flags & FAST), *map(places.get, args), *mask]
                places[node] = add(node, self.name(node), words)
        for root in roots:
            add(root, "output", [places[root]])
        return "\n".join([*lines, ""]), nodes

    def read(self, text, written):
        """Each output's value, and then its numbers. The inputs are those that were `written`."""
        inputs = (node for node in dict.fromkeys(written) if node.op is ops.VARIABLE)
        nodes, outputs = [], []
        for line in text.splitlines():
            _, _, opcode, shape, *words = line.split()
            type = Type(*map(int, f"{shape[1:]}x1".split("x")[:2]), shape[0] == "f")
            args = [nodes[int(word[1:])] for word in words if word[0] == "%"]
            numbers = [int(word, 0) for word in words if word[0].isdigit()]
            flags = Flag(sum(Flag[word] for word in words if word[0].isalpha()))
            if opcode == "output":
                outputs.append((*args, *numbers))
                nodes.append(None)
            elif opcode == "input":
                nodes.append(next(inputs))
            elif opcode == "const":
                assert numbers[0] <= type.mask
                nodes.append(self.graph.const(type, numbers[0]))
            elif opcode.startswith("shuffle"):
                nodes.append(self.graph.shuffle(args, numbers))
            else:
                op, attr = self.operations[opcode]
                nodes.append(remake(self.graph, op, type, args, attr, flags, untyped=self.untyped))
        return outputs
