"""The opcodes, and so the operations that they are made of, against Python and NumPy."""

import math
from functools import cache

import numpy as np
import pytest

from lanefold.errors import UnsupportedError
from lanefold.ir.definitions import lower
from lanefold.ir.evaluate import as_float, evaluate, float_bits
from lanefold.ir.graph import Graph
from lanefold.ir.types import Type, to_signed
from lanefold.nir.opcodes import OPCODES, TOPICS
from lanefold.proof.cases import random_values
from lanefold.proof.claim import traps

COUNT = 400
SIZES = {"f": {16, 32, 64}, "b": {1, 8, 16, 32}, "i": {1, 8, 16, 32, 64}, "u": {1, 8, 16, 32, 64}}
nan, inf = math.nan, math.inf


def sizes_of(opcode):
    shared = [s for s in (opcode.output, *opcode.operands) if not s.bits and not s.free]
    return sorted(set.intersection(*(SIZES[s.kind] for s in shared))) if shared else [32]


def instruction(opcode, bits, result_bits=0):
    graph = Graph()
    types = [Type(slot.bits or bits, slot.lanes or 1) for slot in opcode.operands]
    args = [graph.variable(type, place) for place, type in enumerate(types)]
    free = (result_bits or 32) * opcode.output.free
    return args, opcode.node(
        Type(opcode.output.bits or free or bits, opcode.output.lanes or 1), args
    )


@cache
def sample(type, kind, place):
    """Half of the later integers are small, as counts and offsets are."""
    rng = np.random.default_rng(place)
    values = random_values(Type(type.bits, 1, kind == "f"), COUNT * type.lanes, rng)
    values = values.reshape(COUNT, -1)
    if place and kind != "f":
        values[::2] = rng.integers(0, 34, values[::2].shape) >> rng.integers(0, 5) & type.mask % 64
    return values


def inputs_of(opcode, args):
    return {
        a: sample(a.type, s.kind, i)
        for i, (a, s) in enumerate(zip(args, opcode.operands, strict=True))
    }


def read(patterns, slot, bits):
    """NumPy's floats or Python's integers: one for each case, or a list of its lanes."""
    if slot.kind == "f":
        rows = as_float(patterns, bits)
    else:
        rows = [
            [to_signed(x, bits) if slot.kind == "i" else x for x in r] for r in patterns.tolist()
        ]
    return [row if len(row) > 1 else row[0] for row in rows]


def written(value, slot, bits):
    """The patterns of each lane, with one for all NaNs."""
    if slot.kind == "f":
        floats = np.array(value, np.float64, ndmin=1)
        return float_bits(np.where(np.isnan(floats), nan, floats), bits).tolist()
    lanes = value if isinstance(value, list) else [value]
    return [(-bool(x) if slot.kind == "b" else int(x)) % 2**bits for x in lanes]


@np.errstate(all="ignore")
def check(name, statement, result_bits=0):
    """The statement takes the shared bit size and the operands, and gives None for poison."""
    opcode = OPCODES[name]
    for bits in sizes_of(opcode):
        args, node = instruction(opcode, bits, result_bits)
        inputs, slot, width = inputs_of(opcode, args), opcode.output, node.type.bits
        (found,) = evaluate([node], inputs)
        operands = [
            read(inputs[a], s, a.type.bits) for a, s in zip(args, opcode.operands, strict=True)
        ]
        results = read(found.bits, slot, width)
        for result, poison, *case in zip(results, found.poison, *operands, strict=True):
            expected = statement(bits, *case)
            assert poison.any() == (expected is None), (bits, case)
            if expected is not None:
                assert written(result, slot, width) == written(expected, slot, width), (bits, case)


def clamp(x, low, high):
    return min(max(x, low), high)


def clamp_signed(x, w):
    return clamp(x, -(2 ** (w - 1)), 2 ** (w - 1) - 1)


def towards_zero(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else 0


def pieces(x, size, signed=False):
    return [
        to_signed(x >> at, size) if signed else (x >> at) % 2**size for at in range(0, 32, size)
    ]


def packed(values, size):
    return sum(int(x) % 2**size << size * i for i, x in enumerate(values))


def on_bytes(function):
    return lambda w, a, b: packed(map(function, pieces(a, 8), pieces(b, 8)), 8)


def products(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def if_within(w, offset, count, empty, value):
    return empty if count == 0 else value() if 0 <= offset < offset + count <= w else None


def inserted(base, field, mask, offset):
    return base & ~mask | field << offset & mask


def lowest_one(x):
    return (x & -x).bit_length() - 1


def wrapped_field(x, offset, count, signed):
    field = (x >> offset % 32) % 2 ** (count % 32)
    return to_signed(field, count % 32) if signed and count % 32 else field


def ordered(*values):
    """Without the NaNs, unless there is nothing else."""
    numbers = [x for x in values if x == x]
    return sorted(numbers, key=lambda x: (x, not np.signbit(x))) or [nan]


def norm(x, low, scale):
    return np.rint(np.float32(ordered(ordered(x, low)[-1], 1)[0]) * np.float32(scale))


def glsl_ldexp(w, x, n):
    info, scaled = np.finfo(x), np.ldexp(x, np.int32(n))
    return scaled if info.minexp <= n <= info.maxexp and not 0 < abs(scaled) < info.tiny else None


def half(x, towards):
    """The nearest f16 that is not beyond `x`, as seen from `towards`."""
    near = np.float16(x)
    is_beyond = towards <= float(x) < float(near) or float(near) < float(x) <= towards
    return np.nextafter(near, np.float16(towards)) if is_beyond else near


def bfloat(x):
    if x != x:
        return int(x.view("u4")) >> 16 | 64
    return round(int(x.view("u4")) / 2**16)


def amd_byte(data, code):
    return [*data, *(-(x >> 7) for x in data[1::2]), 0, 255][min(code, 13)]


def as_half(x):
    return np.array(x, "u2").view("f2")


STATEMENTS = {
    "ineg": lambda w, a: -a,
    "iabs": lambda w, a: abs(a),
    "isign": lambda w, a: clamp(a, -1, 1),
    "imad": lambda w, a, b, c: a * b + c,
    "imed3": lambda w, *three: sorted(three)[1],
    "iadd_sat": lambda w, a, b: clamp_signed(a + b, w),
    "isub_sat": lambda w, a, b: clamp_signed(a - b, w),
    "uadd_sat": lambda w, a, b: min(a + b, 2**w - 1),
    "uadd_carry": lambda w, a, b: a + b >> w,
    "usub_borrow": lambda w, a, b: a < b,
    "uabs_isub": lambda w, a, b: abs(a - b),
    "irhadd": lambda w, a, b: a + b + 1 >> 1,
    "imul_high": lambda w, a, b: a * b >> w,
    "umul_high": lambda w, a, b: a * b >> w,
    "idiv": lambda w, a, b: towards_zero(a, b),
    "udiv": lambda w, a, b: towards_zero(a, b),
    "irem": lambda w, a, b: b and a - b * towards_zero(a, b),
    "imod": lambda w, a, b: b and a % b,
    "umod": lambda w, a, b: b and a % b,
    "imul24": lambda w, a, b: to_signed(a, 24) * to_signed(b, 24),
    "umul24_relaxed": lambda w, a, b: a * b if max(a, b) < 2**24 else None,
    "amul": lambda w, a, b: (
        a * b if clamp_signed(a * b, w) == a * b and a % 2**w * (b % 2**w) < 2**w else None
    ),
    "imul_32x16": lambda w, a, b: a * to_signed(b, 16),
    "ishl": lambda w, a, n: a << n % max(w, 8),
    "ishr": lambda w, a, n: a >> n % max(w, 8),
    "ushr": lambda w, a, n: a >> n % max(w, 8),
    "uror": lambda w, a, n: (a << max(w, 8) | a) >> n % max(w, 8),
    "shfr": lambda w, a, b, n: (a << 32 | b) >> n % 32,
    "bitnz": lambda w, a, n: a >> n % w & 1,
    "bit_count": lambda w, a: a.bit_count(),
    "bitfield_reverse": lambda w, a: int(f"{a:0{w}b}"[::-1], 2),
    "find_lsb": lambda w, a: lowest_one(a),
    "ufind_msb": lambda w, a: a.bit_length() - 1,
    "ifind_msb": lambda w, a: max(a, ~a).bit_length() - 1,
    "ifind_msb_rev": lambda w, a: -1 if a in (0, -1) else 32 - max(a, ~a).bit_length(),
    "bfm": lambda w, count, offset: 2 ** (count % 32) - 1 << offset % 32,
    "bfi": lambda w, mask, x, base: inserted(base, x, mask, max(lowest_one(mask), 0)),
    "ubfe": lambda w, *operands: wrapped_field(*operands, signed=False),
    "ibfe": lambda w, *operands: wrapped_field(*operands, signed=True),
    "ubitfield_extract": lambda w, x, at, n: if_within(w, at, n, 0, lambda: (x >> at) % 2**n),
    "ibitfield_extract": lambda w, x, at, n: if_within(w, at, n, 0, lambda: to_signed(x >> at, n)),
    "bitfield_insert": lambda w, base, x, at, n: if_within(
        w, at, n, base, lambda: inserted(base, x, 2**n - 1 << at, at)
    ),
    "extract_i8": lambda w, x, i: to_signed(x >> 8 * i, 8) if 0 <= 8 * i < w else None,
    "extract_u16": lambda w, x, i: (x >> 16 * i) % 2**16 if 16 * i < w else None,
    "insert_u8": lambda w, x, i: x % 256 << 8 * i if 8 * i < w else None,
    "usadd_4x8": on_bytes(lambda a, b: min(a + b, 255)),
    "ussub_4x8": on_bytes(lambda a, b: max(a - b, 0)),
    "umul_unorm_4x8": on_bytes(lambda a, b: a * b // 255),
    "sudot_4x8_iadd": lambda w, a, b, c: products(pieces(a, 8, True), pieces(b, 8)) + c,
    "udot_4x8_uadd_sat": lambda w, a, b, c: min(products(pieces(a, 8), pieces(b, 8)) + c, 2**w - 1),
    "sdot_2x16_iadd_sat": lambda w, a, b, c: clamp_signed(
        products(pieces(a, 16, True), pieces(b, 16, True)) + c, w
    ),
    "udot_2x16_uadd_sat": lambda w, a, b, c: (
        min(dot + c, 2**w - 1) if (dot := products(pieces(a, 16), pieces(b, 16))) < 2**w else None
    ),
    "msad_4x8": lambda w, a, b, c: (
        c + sum(abs(x - y) for x, y in zip(pieces(a, 8), pieces(b, 8), strict=True) if x)
    ),
    "umad64_32": lambda w, a, b, *pair: [(total := a * b + packed(pair, 32)), total >> 32],
    "byte_perm_amd": lambda w, upper, lower, codes: packed(
        [amd_byte([*pieces(lower, 8), *pieces(upper, 8)], code) for code in pieces(codes, 8)], 8
    ),
    "imadsh_mix16": lambda w, a, b, c: (a % 2**16 * (b >> 16) << 16) + c,
    "fmin": lambda w, a, b: ordered(a, b)[0],
    "fmax": lambda w, a, b: ordered(a, b)[-1],
    "fsat": lambda w, a: ordered(ordered(a, 0.0)[-1], 1.0)[0],
    "fsign": lambda w, a: np.copysign(a != 0, a) if a == a else 0.0,
    "ffract": lambda w, a: a - np.floor(a),
    "frsq": lambda w, a: 1 / np.sqrt(a),
    "flrp": lambda w, a, b, t: a * (1 - t) + b * t,
    "fmod": lambda w, a, b: a - b * np.floor(a / b),
    "frem": lambda w, a, b: a - b * np.trunc(a / b),
    "fmulz": lambda w, a, b: a * b if a and b else 0.0,
    "ldexp": glsl_ldexp,
    "frexp_sig": lambda w, a: np.frexp(a)[0],
    "frexp_exp": lambda w, a: np.frexp(a)[1] if np.isfinite(a) else 0,
    "fisnormal": lambda w, a: np.finfo(a).tiny <= abs(a) < inf,
    "fltu16": lambda w, a, b: not a >= b,
    "fneo": lambda w, a, b: a < b or b < a,
    "uge32": lambda w, a, b: a >= b,
    "flt_pan": lambda w, a, b: -int(a < b),
    "sge": lambda w, a, b: a >= b,
    "sne": lambda w, a, b: a != b,
    "fand": lambda w, a, b: bool(a and b),
    "for": lambda w, a, b: bool(a or b),
    "fxor": lambda w, a, b: bool(a) != bool(b),
    "fcsel": lambda w, x, yes, no: yes if x else no,
    "b32csel": lambda w, x, yes, no: yes if x else no,
    "bany_inequal3": lambda w, a, b: a != b,
    "vec3": lambda w, *lanes: list(lanes),
    "fdot4": lambda w, a, b: a[3] * b[3] + a[2] * b[2] + a[1] * b[1] + a[0] * b[0],
    "fdph": lambda w, a, b: a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + b[3],
    "f2f16_rtz": lambda w, a: half(a, 0),
    "f2f16_ru": lambda w, a: half(a, inf),
    "f2f16_rd": lambda w, a: half(a, -inf),
    "fquantize2f16": lambda w, a: a * 0 if abs(a) < 2**-14 else np.float16(a),
    "f2i8_sat": lambda w, a: clamp(float(a), -128, 127) if a == a else 0,
    "f2bf": lambda w, a: bfloat(a),
    "pack_unorm_4x8": lambda w, v: packed([norm(x, 0, 255) for x in v], 8),
    "pack_snorm_2x16": lambda w, v: packed([norm(x, -1, 32767) for x in v], 16),
    "unpack_unorm_2x16": lambda w, x: np.float32(pieces(x, 16)) / 65535,
    "unpack_snorm_4x8": lambda w, x: np.maximum(np.float32(pieces(x, 8, True)) / 127, -1),
    "pack_uvec4_to_uint": lambda w, v: packed(v, 8),
    "pack_sint_2x16": lambda w, v: packed([clamp_signed(x, 16) for x in v], 16),
    "pack_64_2x32_split": lambda w, *pair: packed(pair, 32),
    "unpack_32_4x8": lambda w, x: pieces(x, 8),
    "unpack_half_2x16": lambda w, x: as_half(pieces(x, 16)),
    "unpack_half_2x16_split_y": lambda w, x: as_half(x >> 16),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_meaning(name):
    check(name, STATEMENTS[name])


@pytest.mark.parametrize("to", [16, 32, 64])
def test_a_conversion_to_any_size(to):
    check("i2i", lambda w, x: x, to)
    check("u2u", lambda w, x: x, to)
    check("b2f", lambda w, x: x != 0, to)
    check("f2f", lambda w, x: x, to)
    check("f2u", lambda w, x: int(x) if -1 < float(x) < 2**to else None, to)


def test_no_two_opcodes_have_one_name():
    assert len(OPCODES) == sum(len(topic.OPCODES) for topic in TOPICS)


@pytest.mark.parametrize("topic", TOPICS, ids=lambda topic: topic.__name__)
def test_each_has_its_type_never_traps_and_commutes_if_it_says_so(topic):
    for opcode in topic.OPCODES:
        for bits in sizes_of(opcode):
            args, node = instruction(opcode, bits)
            try:
                body = opcode.body(node.attr, args).node
            except UnsupportedError:
                continue
            assert body.type[:2] == node.type[:2], (opcode, bits)
            inputs = inputs_of(opcode, args)
            for trap in evaluate(list(traps(*lower([body]))), inputs):
                assert not trap.bits.any(), (opcode, bits)
            if opcode.commutative and not opcode.name.endswith("_agx"):  # They ignore zero's sign.
                swapped = {**inputs, args[0]: inputs[args[1]], args[1]: inputs[args[0]]}
                one, other = (evaluate([node], each)[0].bits for each in (inputs, swapped))
                if opcode.has_floats or opcode.name.startswith("bf"):
                    one, other = (
                        x[~np.isnan(as_float(x, max(node.type.bits, 16)))] for x in (one, other)
                    )
                assert (one == other).all(), (opcode, bits)


def test_an_opcode_without_a_meaning_says_so():
    with pytest.raises(UnsupportedError, match="`fddx` is up to the hardware"):
        lower([instruction(OPCODES["fddx"], 32)[1]])
