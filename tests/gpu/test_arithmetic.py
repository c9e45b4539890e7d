"""The header's C for each operation agrees with the evaluator."""

import ctypes
import itertools
import subprocess

import numpy as np

from lanefold.ir import ops
from lanefold.ir.evaluate import evaluate
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type
from lanefold.runtime import arithmetic
from tests.gpu.launching import CC, needs_cc

INTEGERS = [Type(bits) for bits in (8, 32, 64)]
FLOATS = [Type(bits, 1, True) for bits in (16, 32, 64)]
REALS = [0, -0.0, 0.5, -1.5, 2.5, 0.1, -7, 3e-6, 6.1e-5, 2049, 65519, 65520, 1e30, np.inf, np.nan]


def edges(type):
    if type.is_float:
        with np.errstate(over="ignore"):
            return np.array(REALS).astype(f"f{type.bytes}").view(f"u{type.bytes}").tolist()
    values = [0, 1, 2, 7, 100, -1, -2, -100, type.mask >> 1, ~(type.mask >> 1), 2**62 + 2**38 + 1]
    return [value & type.mask for value in values]


def operations(graph):
    def operands(type, count):
        return [graph.variable(type, number) for number in range(count)]

    integer = "add sub mul and or xor umin umax smin smax shl lshr ashr udiv urem sdiv srem"
    rows = [
        (INTEGERS, 2, f"{integer} eq ne ult ule slt sle"),
        (INTEGERS, 1, "abs ctpop"),
        (FLOATS, 2, "fadd fsub fmul fdiv frem copysign oeq une uno olt ole"),
        (FLOATS, 1, "fneg fabs sqrt floor ceil ftrunc rint"),
    ]
    for types, count, names in rows:
        for type, name in itertools.product(types, names.split()):
            yield graph.apply(getattr(ops, name.upper()), *operands(type, count))
    casts = [
        ([ops.SEXT, ops.ZEXT], itertools.combinations(INTEGERS, 2)),
        ([ops.TRUNC], itertools.combinations(INTEGERS[::-1], 2)),
        ([ops.FPEXT], itertools.combinations(FLOATS, 2)),
        ([ops.FPTRUNC], itertools.combinations(FLOATS[::-1], 2)),
        ([ops.SITOFP, ops.UITOFP], itertools.product(INTEGERS, FLOATS)),
        ([ops.FPTOSI, ops.FPTOUI], itertools.product(FLOATS, INTEGERS)),
    ]
    for kinds, pairs in casts:
        for op, (old, new) in itertools.product(kinds, pairs):
            yield graph.node(op, new, operands(old, 1))


@needs_cc
def test_each_operation_on_edge_values(tmp_path):
    nodes = list(operations(Graph()))
    source = ["#include <stdint.h>", arithmetic.INTEGER_HELPERS, arithmetic.FLOAT_HELPERS]
    for number, node in enumerate(nodes):
        body = arithmetic.Arithmetic(dict(zip(node.args, "ab", strict=False)))
        result = body.value(node)
        source += [f"uint64_t f{number}(uint64_t a, uint64_t b) {{", *body.lines]
        source += [f"return {result}; }}"]
    (tmp_path / "all.c").write_text("\n".join(source))
    subprocess.run(
        [CC, "-shared", "-fPIC", "all.c", "-lm", "-o", "all.so"], cwd=tmp_path, check=True
    )
    library = ctypes.CDLL(tmp_path / "all.so")

    for number, node in enumerate(nodes):
        function = library[f"f{number}"]
        function.argtypes, function.restype = [ctypes.c_uint64] * len(node.args), ctypes.c_uint64
        cases = list(itertools.product(*(edges(arg.type) for arg in node.args)))
        inputs = dict(zip(node.args, np.array(cases, np.uint64).T, strict=True))
        (expected,) = evaluate([node], inputs)
        got, bits = np.array([function(*case) for case in cases], np.uint64), expected.bits[:, 0]
        agree = (got == bits) | np.broadcast_to(expected.poison, expected.bits.shape)[:, 0]
        if node.type.is_float:
            size = node.type.bytes
            agree |= np.all(
                [np.isnan(x.astype(f"u{size}").view(f"f{size}")) for x in (got, bits)], 0
            )
        assert agree.all(), (node, cases[np.argmin(agree)])
