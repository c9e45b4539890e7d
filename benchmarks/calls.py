"""Prints ``call.h``, which tells the harness how to call one contender on a ``Memory``."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from c_peer import c_type, literal
from memory import Memory, Placed
from program import Expr, Program, as_matrix, halide_type_code

TEMPLATE = """\
static _Alignas(128) unsigned char memory[{size}];
{descriptors}
int kernel({types}) __asm__("{symbol}");
#define CALL kernel({values})
"""


def listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))


def header(
    symbol: str, memory: Memory, descriptors: Sequence[str], arguments: Sequence[tuple[str, str]]
) -> str:
    """Each argument is a C type and a value."""
    types, values = zip(*arguments, strict=True)
    return TEMPLATE.format(
        size=len(memory.before),
        descriptors="\n".join(descriptors),
        symbol=symbol,
        types=listed(types),
        values=listed(values),
    )


def clang_call(program: Program, memory: Memory) -> str:
    descriptors = [
        f"static Matrix a{i} = {{memory + {a.offset}, {as_matrix(a.shape)[0]}, {a.row_stride}}};"
        for i, a in enumerate(memory.arrays)
    ]
    pointers = listed(f"&a{i}" for i in range(len(memory.arrays)))
    descriptors += [
        f"static ptrdiff_t extents[] = {{{listed(program.extents[name] for name in 'yxr')}}};",
        f"static void *args[] = {{{pointers}, extents}};",
    ]
    return header("run", memory, descriptors, [("void **", "args")])


def halide_buffer(name: str, array: Placed, shape: Sequence[int], strides: Sequence[int]) -> str:
    dimensions = listed(
        f"{{0, {n}, {stride}, 0}}" for n, stride in zip(shape[::-1], strides[::-1], strict=True)
    )
    code, bits = halide_type_code(array.dtype)
    return (
        f"static halide_buffer_t {name} = {{.host = memory + {array.offset}, .code = {code}, "
        f".bits = {bits}, .lanes = 1, .dimensions = {len(shape)}, "
        f".dim = (halide_dimension_t[]){{{dimensions}}}}};"
    )


def halide_call(program: Program, memory: Memory) -> str:
    descriptors = [
        halide_buffer(f"a{i}", a, as_matrix(a.shape), (a.row_stride, 1))
        for i, a in enumerate(memory.inputs)
    ]
    _, height, _, width = shape = program.blocked_shape
    stride = memory.output.row_stride
    descriptors += [halide_buffer("out", memory.output, shape, (height * stride, stride, width, 1))]
    arguments = [("halide_buffer_t *", f"&a{i}") for i in range(len(memory.inputs))]
    arguments += [("int32_t", str(program.extents["r"])), ("halide_buffer_t *", "&out")]
    return header("pipeline", memory, descriptors, arguments)


def lanefold_call(symbol: str, args: Sequence[Any], memory: Memory) -> str:
    descriptors = [
        f"static const lanefold_array a{i} = {{memory + {a.offset}, "
        f"(ptrdiff_t[]){{{listed(a.shape)}}}, (ptrdiff_t[]){{{listed(a.strides)}}}}};"
        for i, a in enumerate(memory.arrays)
    ]
    arrays = (("const lanefold_array *", f"&a{i}") for i in range(len(memory.arrays)))
    arguments = [next(arrays) if isinstance(a, np.ndarray) else scalar_argument(a) for a in args]
    return header(symbol, memory, descriptors, [*arguments, *arrays])


def scalar_argument(value: Any) -> tuple[str, str]:
    scalar = np.asarray(value)
    return c_type(scalar.dtype), literal(Expr("const", scalar.dtype, value=scalar.item()))
