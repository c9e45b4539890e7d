"""What PTX's arithmetic computes, after NVIDIA's PTX ISA and apart from lanefold's definitions.

`meaning(opcode)` gives the result's type, the operands' types and a function of NumPy arrays.
Each array has one row, or two that differ wherever the hardware may give anything.
"""

import ctypes
import functools
import operator
import re

import numpy as np

DTYPES = {"pred": np.dtype(bool)}
DTYPES |= {f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)}
DTYPES |= {
    f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
    for letter, kind in ("bu", "uu", "si")
    for bits in (8, 16, 32, 64)
}
_ANYTHING = np.array([[0x9E3779B97F4A7C15], [0x61C8864680B583EA]], np.uint64)
_INTEGER, _FLOAT = "([su](?:16|32|64))", "(f16|f32|f64)"
_TABLE = []


class Fault(Exception):
    """The hardware would stop, or could give another result."""


def anything(dtype):
    return np.array([[False], [True]]) if dtype.kind == "b" else _ANYTHING.astype(dtype)


@functools.cache
def meaning(opcode):
    for pattern, build in _TABLE:
        if match := pattern.fullmatch(opcode):
            return build(*match.groups())
    raise Fault("an unknown instruction")


def _form(pattern):
    """In `pattern`, a dot is a dot."""

    def register(build):
        _TABLE.append((re.compile(pattern.replace(".", r"\.")), build))
        return build

    return register


def _bits(type):
    return int(type[1:])


def _limits(type):
    top = 1 << _bits(type) - (type[0] == "s")
    return -top * (type[0] == "s"), top - 1


def _fields(word, bits, letter):
    """The parts of a 32-bit word, lowest first, extended to 64 bits."""
    parts = [(word.astype("i8") >> at) & (1 << bits) - 1 for at in range(0, 32, bits)]
    return [part - (part >> bits - 1 << bits) for part in parts] if letter == "s" else parts


def _joined(parts, bits):
    return sum((part & (1 << bits) - 1) << bits * i for i, part in enumerate(parts))


def _distance(a, b):
    return np.maximum(a, b) - np.minimum(a, b)


_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "absdiff": _distance,
    "avrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
}
_UNARY = {"neg": np.negative, "abs": np.abs, "not": np.invert, "cnot": np.logical_not}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_RELATIONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}


@_form(rf"(add|sub|min|max).{_INTEGER}")
@_form(r"(and|or|xor).(pred|b16|b32|b64)")
def _binary(name, type):
    return type, [type] * 2, _BINARY[name]


@_form(r"(neg|abs|not|cnot).(pred|[bs](?:16|32|64))")
def _unary(name, type):
    return type, [type], _UNARY[name]


@_form(r"(add|sub).sat.s32")
def _saturating(name):
    return "s32", ["s32"] * 2, lambda a, b: _BINARY[name](a.astype("i8"), b).clip(*_limits("s32"))


@_form(r"(min|max).(?:relu.s32|s32.relu)")
def _rectified(name):
    return "s32", ["s32"] * 2, lambda a, b: np.maximum(_BINARY[name](a, b), 0)


@_form(r"(add|min|max)(.relu)?.([su])16x2(.relu)?")
def _halves(name, before, letter, after):
    def compute(a, b):
        parts = map(_BINARY[name], _fields(a, 16, letter), _fields(b, 16, letter))
        return _joined([np.maximum(part, 0) if before or after else part for part in parts], 16)

    return "b32", ["b32"] * 2, compute


@_form(r"v(add|sub|avrg|absdiff|min|max)([24]).([su])32.([su])32.([su])32(.sat|.add)?")
def _video(name, count, result, first, second, then):
    bits = 32 // int(count)

    def compute(a, b, c):
        parts = [*map(_BINARY[name], _fields(a, bits, first), _fields(b, bits, second))]
        if then == ".sat":
            parts = [part.clip(*_limits(f"{result}{bits}")) for part in parts]
        return c + sum(parts) if then == ".add" else _joined(parts, bits)

    return "b32", ["b32"] * 3, compute


@_form(r"dp(4a|2a.lo|2a.hi).([su])32.([su])32")
def _dot(kind, first, second):
    def compute(a, b, c):
        left, right = _fields(a, 8 if kind == "4a" else 16, first), _fields(b, 8, second)
        return c + sum(map(operator.mul, left, right[2:] if kind == "2a.hi" else right))

    return "b32", ["b32"] * 3, compute


@_form(rf"sad.{_INTEGER}")
def _sad(type):
    return type, [type] * 3, lambda a, b, c: c + _distance(a, b)


@_form(rf"(mul|mad).(lo|hi|wide).{_INTEGER}")
def _product(name, part, type):
    wide = f"{type[0]}{2 * _bits(type)}"
    result, exact = wide if part == "wide" else type, DTYPES.get(wide, object)

    def compute(a, b, c=0):
        product = a * b if part == "lo" else a.astype(exact) * b.astype(exact)
        return (product >> _bits(type) if part == "hi" else product).astype(DTYPES[result]) + c

    return result, [type, type, result][: 2 + (name == "mad")], compute


@_form(rf"(div|rem).{_INTEGER}")
def _division(name, type):
    def compute(a, b):
        rest = np.fmod(a, b)
        result = rest if name == "rem" else (a - rest) // b
        return result if b.all() else np.where(b == 0, anything(a.dtype), result)

    return type, [type] * 2, compute


@_form(r"sh([lr]).([bsu](?:16|32|64))")
def _shift(way, type):
    # As in NumPy, an amount beyond the width shifts every bit out.
    shift = np.left_shift if way == "l" else np.right_shift
    return type, [type, "u32"], lambda a, n: shift(a, np.minimum(n, 64).astype(a.dtype))


@_form(r"shf.([lr]).(wrap|clamp).b32")
def _funnel(way, mode):
    def compute(low, high, n):
        both, n = high.astype("u8") << 32 | low, n & 31 if mode == "wrap" else np.minimum(n, 32)
        return both << n >> 32 if way == "l" else both >> n

    return "b32", ["b32"] * 3, compute


@_form(r"prmt.b32(.f4e)?")
def _permute(is_forward):
    def compute(a, b, selectors):
        selectors = 0x3210 + 0x1111 * (selectors & 3) if is_forward else selectors
        both, result = b.astype("u8") << 32 | a, 0
        for i in range(4):
            byte, is_sign = both >> 8 * (selectors >> 4 * i & 7) & 255, selectors >> 4 * i & 8
            if is_sign.any():
                byte = np.where(is_sign, (byte >> 7) * 255, byte)
            result = result | byte << 8 * i
        return result

    return "b32", ["b32"] * 3, compute


@_form(r"lop3.b32")
def _logic():
    def compute(a, b, c, table):
        rows = (i for i in range(8) if table.item() >> i & 1)
        terms = ((a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c) for i in rows)
        return functools.reduce(operator.or_, terms, a & 0)

    return "b32", ["b32"] * 4, compute


def _ones(count, dtype):
    return ~(~np.zeros(1, dtype) << np.minimum(count, 64).astype(dtype))


@_form(r"bfe.([su](?:32|64))")
def _extract(type):
    def compute(a, start, length):
        start, length = (start & 255).astype(a.dtype), (length & 255).astype(a.dtype)
        field, mask = a >> start, _ones(length, a.dtype)
        is_negative = (type[0] == "s") & (length > 0) & (field >> length - 1 & 1 == 1)
        return np.where(is_negative, field | ~mask, field & mask)

    return type, [type, "u32", "u32"], compute


@_form(r"bfi.(b32|b64)")
def _insert(type):
    def compute(field, base, start, length):
        mask = _ones(length & 255, base.dtype) << (start & 255)
        return base & ~mask | field << (start & 255) & mask

    return type, [type, type, "u32", "u32"], compute


@_form(r"(popc|clz|brev).(b32|b64)")
def _of_bits(name, type):
    def compute(a):
        if name == "brev":
            return sum((a >> i & 1) << _bits(type) - 1 - i for i in range(_bits(type)))
        return np.bitwise_count(a) if name == "popc" else sum(a >> i == 0 for i in range(width))

    width = _bits(type)
    return type if name == "brev" else "u32", [type], compute


@_form(r"selp.([bsuf](?:16|32|64))")
def _select(type):
    return type, [type, type, "pred"], lambda a, b, p: np.where(p, a, b)


@_form(r"setp.(eq|ne|l[teos]|g[te]|h[is]|num|nan)(u)?(?:.(and|or|xor))?.([bsuf](?:16|32|64))")
def _compare(relation, or_unordered, combine, type):
    def compute(a, b, *other):
        if type[0] != "f":
            holds = _RELATIONS[relation](a, b)
        elif relation in ("num", "nan"):
            holds = (np.isnan(a) | np.isnan(b)) == (relation == "nan")
        else:
            unordered = np.isnan(a) | np.isnan(b)
            holds = np.where(unordered, bool(or_unordered), _RELATIONS[relation](a, b))
        return _BINARY[combine](holds, *other) if combine else holds

    return "pred", [type, type, "pred"][: 2 + bool(combine)], compute


def _quieted(value):
    """No NaN's sign or payload can be counted on."""
    nan = np.array((1 << 8 * value.itemsize - 1) - 1, f"u{value.itemsize}").view(value.dtype)
    return np.where(np.isnan(value), nan, value)


_fma = ctypes.CDLL("libm.so.6").fma
_fma.restype, _fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3


def _fused(a, b, c):
    if a.itemsize == 8:
        return np.frompyfunc(_fma, 3, 1)(a, b, c).astype("f8")
    # The product is exact as a double. A sum that is rounded to odd can be rounded again.
    product, c = a.astype("f8") * b, c.astype("f8")
    total = product + c
    lost = (product - (total - (total - product))) + (c - (total - product))
    moves = np.isfinite(total) & (lost != 0) & (total.view("u8") & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(a.dtype)


_FLOATING = {name: (2, _BINARY[name]) for name in ("add", "sub", "mul")}
_FLOATING |= {name: (1, _UNARY[name]) for name in ("neg", "abs")}
_FLOATING |= {"div": (2, np.divide), "sqrt": (1, np.sqrt), "rcp": (1, np.reciprocal)}
_FLOATING |= {"fma": (3, _fused), "mad": (3, _fused), "rsqrt": (1, lambda a: 1 / np.sqrt(a))}
_FLOATING |= {"ex2": (1, np.exp2), "lg2": (1, np.log2), "sin": (1, np.sin), "cos": (1, np.cos)}


@_form(rf"({'|'.join(_FLOATING)})(?:.rn|.approx|.full)?.{_FLOAT}")
def _floating(name, type):
    count, compute = _FLOATING[name]
    return type, [type] * count, lambda *operands: _quieted(compute(*operands))


@_form(rf"(min|max)(.NaN)?.{_FLOAT}")
def _extreme(name, keeps_nan, type):
    def compute(a, b):
        ties = np.where(np.signbit(a) == (name == "min"), a, b)
        usual = _BINARY[name](a, b) if keeps_nan else getattr(np, f"f{name}")(a, b)
        return _quieted(np.where(a == b, ties, usual))

    return type, [type] * 2, compute


@_form(r"testp.(finite|infinite|notanumber).(f32|f64)")
def _test(name, type):
    return "pred", [type], {"finite": np.isfinite, "infinite": np.isinf}.get(name, np.isnan)


@_form(r"copysign.(f32|f64)")
def _copysign(type):
    return type, [type] * 2, lambda sign, magnitude: np.copysign(magnitude, sign)


def _float_halves(word):
    return [part.astype("u2").view("f2") for part in _fields(word, 16, "u")]


def _float_word(halves):
    return _joined([each.view("u2").astype("i8") for each in halves], 16)


@_form(r"(add|sub|mul).rn.sat.f16")
def _clamped_half(name):
    return "f16", ["f16"] * 2, lambda a, b: meaning("cvt.sat.f16.f16")[2](_BINARY[name](a, b))


@_form(r"((?:add|sub|mul|fma|neg|abs|min|max)(?:.rn|.NaN)?(?:.sat)?.f16)x2")
def _float_pairs(opcode):
    _, types, each = meaning(opcode)
    return "b32", ["b32"] * len(types), lambda *x: _float_word(map(each, *map(_float_halves, x)))


@_form(r"cvt.(r[nz]).f16x2.f32")
def _convert_pair(rounding):
    convert = meaning(f"cvt.{rounding}.f16.f32")[2]
    return "b32", ["f32"] * 2, lambda high, low: _float_word([convert(low), convert(high)])


@_form(r"cvt.pack.sat.([su](?:2|4|8|16)).s32(.b32)?")
def _pack(type, has_rest):
    def compute(a, b, rest=0):
        parts = [each.astype("i8").clip(*_limits(type)) for each in (b, a)]
        return _joined(parts, _bits(type)) | rest << 2 * _bits(type)

    return "b32", ["s32", "s32", "b32"][: 2 + bool(has_rest)], compute


_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _rounded(a, dtype, rounding):
    nearest, exact = a.astype(dtype), a.astype(np.longdouble)
    if rounding not in ("rz", "rm", "rp"):
        return nearest
    goal = dtype.type({"rz": 0, "rm": -np.inf, "rp": np.inf}[rounding])
    overshot = np.where(goal < exact, nearest > exact, nearest < exact)
    return np.where(overshot & (goal != exact), np.nextafter(nearest, goal), nearest)


@_form(r"cvt(?:.(r[nzmp]i?))?(.sat)?.([suf]\d+).([suf]\d+)")
def _convert(rounding, saturates, new, old):
    dtype = DTYPES[new]

    def compute(a):
        a = _TO_WHOLE[rounding](a) if rounding in _TO_WHOLE else a
        if new[0] == "f":
            result = _rounded(a, dtype, rounding)
            return np.where(result > 0, np.minimum(result, 1), 0) if saturates else _quieted(result)
        if old[0] != "f" and not saturates:
            return a
        clamped = a.astype(np.longdouble).clip(*map(np.longdouble, _limits(new))).astype(dtype)
        for_nan = np.array((old == "f64" or _bits(new) == 64) << _bits(new) - 1).astype(dtype)
        return np.where(np.isnan(a), for_nan, clamped)

    return new, [old], compute


def _flushed(value):
    if value.dtype.kind != "f" or value.itemsize == 8:
        return value
    return np.where(np.abs(value) < np.finfo(value.dtype).tiny, value * 0, value)


@_form(r"(\S+).ftz(\S+)")
def _flushing(before, after):
    result, types, compute = meaning(before + after)
    return result, types, lambda *operands: _flushed(compute(*map(_flushed, operands)))


@functools.cache
def is_inexact(opcode):
    """Without a rounding mode, ptxas may fuse a product with a sum."""
    return bool(re.search(r"\.(ftz|approx|full)\.|^(add|sub|mul)(\.sat)?\.f\d", opcode))
