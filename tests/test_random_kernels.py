"""Random kernels on random shapes and strides, with their arrays against guard pages.

`LANEFOLD_EXAMPLES=2000 pytest tests/test_random_kernels.py` tries more of them.
"""

import ctypes
import mmap
import os
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import lanefold
from lanefold import targets
from tests.loops.large import treat_all_as_large
from tests.trace.interpreter import GuardError, Interpreted, assert_same

EXAMPLES = int(os.environ.get("LANEFOLD_EXAMPLES", "40"))
INTEGERS = ["uint8"] * 4 + [
    "int8",
    "uint16",
    "int16",
    "int16",
    "uint32",
    "int32",
    "int64",
    "uint64",
]
DTYPES = [*INTEGERS, "bool", "float32", "float32", "float64", "float16"]
WIDTHS = [0, 1, 2, 3, 5, 15, 16, 17, 31, 33, 63, 64, 65, 66, 127, 128, 130, 200, 259]

# Each assigns `{r}` an array of the arguments' shape, given such arrays `{a}`, `{b}` and `{c}`.
STATEMENTS = [
    *[f"{{r}} = {{a}} {op} {{b}}" for op in ("+", "-", "*", "//", "%", "&", "|", "^", "<", "==")],
    *[f"{{r}} = {{a}} {op} {{k}}" for op in ("+", "*", "//", "%", "&", ">", "/")],
    *[f"{{r}} = {{a}} {op}" for op in (">> {s}", "<< {s}", ">> {b}", "<< {b}", "** 2", "* n")],
    *[f"{{r}} = np.{name}({{a}}, {{b}})" for name in ("minimum", "maximum")],
    *[f"{{r}} = np.{name}({{a}})" for name in ("abs", "negative", "invert", "rint", "sqrt")],
    *["{r} = convert({a}, '{dtype}')", "{r} = convert({a}, 'int32')"] * 3,
    "{r} = np.where({a} > {b}, {c}, {s})",
    "{r} = convert(np.clip({a}, 0, 255), 'uint8')",
    "{r} = (convert({a}, 'int64') * {k} + convert({b}, 'int16') * {s} + {k}) >> {s}",
    "{r} = np.float32({a}) * np.float32(0.3) + {b}",
    "{r} = TABLE[convert({a}, 'uint8')]",
    "{r} = {a}[::-1, ::-1]",
    "{r} = {a} - convert({b}, '{dtype}').sum(axis={axis}, keepdims=True, dtype='int32')",
    "{r} = np.zeros_like({a}); {r}[{slices}] = {a}[{slices}]",
    "{r} = {a}.copy(); {r}[{slices}] += {a}[{slices}]",
    "{r} = {a}.copy(); {r}[:, 1:-1] = {a}[:, :-2] + {s} * {a}[:, 1:-1] + {a}[:, 2:]",
    "{r} = {a}.copy(); {r}[1:] ^= {r}[:-1]",
    "{r} = {a}.T.reshape({a}.shape)",
]
RESULTS = [
    *["{a}", "convert({a}, 'uint8')", "{a}, {b}", "{a}[{slices}]", "{a}.T", "{a}.reshape(-1)"],
    "{a}[1:, :-2] + {s} * {a}[:-1, 1:-1] + {b}[1:, 2:]",
    "np.stack([{a}, {b}, {c}], axis=-1)",
    "{a}.repeat(2, axis={axis})",
    "convert({a}, '{dtype}').sum(axis={axis})",
    "convert({a}, '{dtype}').max(axis={axis}, initial=0)",
    "convert({a}, '{dtype}').sum(dtype='{dtype}')",
    "convert({a}, 'int32') @ convert({b}, 'int32').T",
]
# What is outside the range of an integer converts to anything, so floats are clipped first.
PRELUDE = """
import numpy as np
TABLE = np.arange(256, dtype=np.uint8)[::-1] ** 3
def convert(x, dtype):
    if x.dtype.kind == "f":
        x = np.where(np.isnan(x), 0, x.clip(0, 127))
    return x.astype(dtype)
"""


def fill(template, rng, names):
    def random_slice():
        ends = [None, None, None, 0, 1, 2, -1, -2, 70]
        return slice(rng.choice(ends), rng.choice(ends), rng.choice([1, 1, 1, 2, 2, 3, -1, -2]))

    return template.format(
        r=f"v{len(names)}",
        a=names[-1],
        b=rng.choice(names),
        c=rng.choice(names),
        k=rng.choice([1, 2, 3, 7, 9, 16, 100, 127, 255, 1000, -5, rng.getrandbits(20)]),
        s=rng.randrange(10),
        dtype=rng.choice(INTEGERS),
        axis=rng.randrange(2),
        slices=f"{random_slice()}, {random_slice()}",
    )


def random_kernel(rng, dtypes):
    """Statements that NumPy rejects for these dtypes are left out."""
    names, lines = ["x", "y"], []

    def compiled(last):
        source = "\n    ".join(["def kernel(x, y, n):", *lines, last])
        scope = {"__name__": __name__}
        exec(PRELUDE + source, scope)
        scope["kernel"](*[np.ones((4, 4), dtype) for dtype in dtypes], 1)
        return scope["kernel"], source

    for _ in range(rng.randrange(1, 9)):
        line = fill(rng.choice(STATEMENTS), rng, names)
        try:
            compiled(line)
        except (TypeError, OverflowError):
            continue
        lines.append(line)
        names.append(f"v{len(names)}")
    return compiled("return " + fill(rng.choice(RESULTS), rng, names))


def fenced(count, dtype, at_end):
    """A flat array that starts right after, or ends right before, a page that faults."""
    page, size = mmap.PAGESIZE, count * dtype.itemsize
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for fence in (0, page + inside):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (inside - size) * at_end
    return memory[start : start + size].view(dtype)


def random_layout(rng, shape, dtype):
    """Its first or last byte touches a guard page."""
    steps = [1] * len(shape) if rng.random() < 0.6 else rng.choices([1, -1, 2, -3], k=len(shape))
    extents = [max((n - 1) * abs(step) + 1, 0) for n, step in zip(shape, steps, strict=True)]
    flat = fenced(int(np.prod(extents)), np.dtype(dtype), rng.random() < 0.5)
    whole = flat.reshape(extents, order=rng.choice("CCCF"))
    return whole[*[slice(None, None, step) for step in steps], ...]


def random_array(rng, shape, dtype):
    stored = [1 if rng.random() < 0.07 else extent for extent in shape]
    array, values = random_layout(rng, stored, dtype), np.random.default_rng(rng.getrandbits(32))
    if array.dtype.kind == "f":
        usual, edges = values.normal(0, 100, stored), [0, -0.0, 0.5, 2.5, np.inf, -np.inf, np.nan]
    else:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        usual, edges = values.integers(low, high, stored, dtype, True), [0, 1, 2, low, high]
    edges = values.choice(np.array(edges, dtype), stored)
    array[...] = np.where(values.random(stored) < 0.3, edges, usual)
    return np.broadcast_to(array, shape)


def random_calls(rng):
    dtypes = rng.choices(DTYPES, k=2)
    kernel, source = random_kernel(rng, dtypes)
    print(source)
    shapes = [(rng.choice([0, 1, 2, 3, 9, 10, 19]), rng.choice(WIDTHS)) for _ in range(3)]
    shapes.insert(rng.randrange(2), (rng.randrange(17, 22), rng.randrange(64, 140)))
    for shape in shapes:
        args = [*(random_array(rng, shape, dtype) for dtype in dtypes), rng.randrange(128)]
        print([(each.dtype, each.shape, each.strides) for each in args[:2]])
        yield kernel, args


def seeded(examples):
    relaxed = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    generator = st.integers(0, 2**64).map(random.Random)
    return lambda test: seed(2)(
        settings(max_examples=examples, **relaxed)(
            given(rng=generator)(np.errstate(all="ignore")(test))
        )
    )


@seeded(3 * EXAMPLES)
def test_a_trace_is_right_wherever_its_guards_hold(rng):
    traces = []
    for kernel, args in random_calls(rng):
        expected = kernel(*args)
        traces.append(Interpreted(kernel, *args))
        for interpreted in traces:
            try:
                assert_same(interpreted(*args), expected)
            except GuardError:
                assert interpreted is not traces[-1]


def check_calls(calls, rng, target):
    jitted = None
    for kernel, args in calls:
        jitted, expected = jitted or lanefold.jit(kernel, target=target), kernel(*args)
        assert_same(jitted(*args), expected)
        if isinstance(expected, np.ndarray):
            out = random_layout(rng, expected.shape, expected.dtype)
            jitted(*args, out=out)
            assert_same(out, expected)


@pytest.mark.parametrize("target", ["native", "x86-64-v3"])
@seeded(EXAMPLES)
def test_machine_code_gives_numpys_bits(target, rng):
    if not targets.cpu(target).runs_here:
        pytest.skip(f"this machine cannot run {target}")
    check_calls(random_calls(rng), rng, target)


def check_calls_as_large(calls, rng, target):
    with pytest.MonkeyPatch.context() as patch:
        treat_all_as_large(patch)
        check_calls(calls, rng, target)


@seeded(EXAMPLES // 2)
def test_so_it_does_in_the_layouts_bands_and_threads_of_large_arrays(rng):
    check_calls_as_large(random_calls(rng), rng, "native")
