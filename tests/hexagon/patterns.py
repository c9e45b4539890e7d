"""The portable form of each operation of Halide's Hexagon optimizer, and our instructions.

Counting leading signs is missing, since NumPy cannot say it: see `test_llvm_ir.py`.
"""

from typing import NamedTuple

import numpy as np

b, ub, h, uh, w, uw = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32


class Pattern(NamedTuple):
    """`function` takes an array of each of `types`, widened to 64 bits, and its result is cast to
    `result`. `work` is what its loop computes with: instructions as in the assembly, with only the
    suffixes of their registers. The first is new in `version`."""

    name: str
    types: tuple
    result: type
    function: object
    work: str
    version: int = 60


def sat(type, function):
    return type, lambda *args: np.clip(function(*args), np.iinfo(type).min, np.iinfo(type).max)


def same(x):
    return x


def add(x, y):
    return x + y


def sub(x, y):
    return x - y


def mul(x, y):
    return x * y


def mac(t, x, y):
    return t + x * y


def times(k):
    return lambda x: x * k


def plus_times(k):
    return lambda t, x: t + x * k


def shifted(n, rounding=0):
    return lambda x: (x + (rounding << n - 1)) >> n


def halved(op, rounding=0):
    return lambda x, y: (op(x, y) + rounding) >> 1


def fraction(n, rounding=0):
    return lambda x, y: (x * y + (rounding << n - 1)) >> n


def taps(*weights):
    """Weighs each group of neighbours."""
    return lambda x: sum(x[:, i :: len(weights)] * k for i, k in enumerate(weights))


def dot4(x, y):
    return sum(x[:, i::4] * y[:, i::4] for i in range(4))


def plus(function, group):
    return lambda t, *args: t[:, : t.shape[1] // group] + function(*args)


def two(x, y):
    return 11 * x - 23 * y


def zipped(x, y):
    return np.stack([x, y], axis=-1).reshape(len(x), -1)


def unzipped(x):
    return x[:, ::2] | x[:, 1::2]


def capped(limit):
    return lambda x, y: np.minimum(x * y, limit)


def mixed(n):
    """Uses an operand at the width of a product, whose even and odd lanes are apart."""
    return lambda x, y: (x * y ^ x) >> n


def constant(function, k):
    return lambda x: function(x, k)


# ruff: noqa: E501
# fmt: off
PATTERNS = [Pattern(*row) for row in [
    ("mpy.vub.ub",   (ub,),    uh, times(201),    "h=vmpy(ub,ub)"),
    ("mpy.vub.b",    (ub,),    h,  times(-77),    "h=vmpy(ub,b)"),
    ("mpy.vuh.uh",   (uh,),    uw, times(40001),  "w=vmpy(uh,uh)"),
    ("mpy.vh.h",     (h,),     w,  times(-1001),  "w=vmpy(h,h)"),
    ("mpy.vub.vub",  (ub, ub), uh, mul,           "h=vmpy(ub,ub)"),
    ("mpy.vuh.vuh",  (uh, uh), uw, mul,           "w=vmpy(uh,uh)"),
    ("mpy.vb.vb",    (b, b),   h,  mul,           "h=vmpy(b,b)"),
    ("mpy.vh.vh",    (h, h),   w,  mul,           "w=vmpy(h,h)"),
    ("mpy.vub.vb",   (ub, b),  h,  mul,           "h=vmpy(ub,b)"),
    ("mpy.vh.vuh",   (h, uh),  w,  mul,           "w=vmpy(h,uh)"),
    ("mul.vh.b",     (h,),     h,  times(-77),    "h=vmpyi(h,b)"),
    ("mul.vw.h",     (w,),     w,  times(-1001),  "w=vmpyi(w,h)"),
    ("mul.vw.vh",    (w, h),   w,  mul,           "w+=vmpyie(w,h)"),
    ("mul.vw.vuh",   (w, uh),  w,  mul,           "w=vmpyie(w,uh)"),
    ("mul.vuw.vuh",  (uw, uh), uw, mul,           "w=vmpyie(w,uh)"),

    # A multiply by a byte takes one slot, as a shift does.
    ("shl.vub.ub", (ub,), ub, times(8), "h=vasl(h,)"),
    ("shl.vb.b",   (b,),  b,  times(8), "h=vasl(h,)"),
    ("shl.vuh.uh", (uh,), uh, times(8), "h=vmpyi(h,b)"),
    ("shl.vh.h",   (h,),  h,  times(8), "h=vmpyi(h,b)"),
    ("shl.vuw.uw", (uw,), uw, times(8), "w=vmpyi(w,b)"),
    ("shl.vw.w",   (w,),  w,  times(8), "w=vmpyi(w,b)"),

    ("add_mpy.vuh.vub.ub",   (uh, ub),     uh, plus_times(201),   "h+=vmpy(ub,ub)"),
    ("add_mpy.vh.vub.b",     (h, ub),      h,  plus_times(-77),   "h+=vmpy(ub,b)"),
    ("add_mpy.vuw.vuh.uh",   (uw, uh),     uw, plus_times(40001), "w+=vmpy(uh,uh)"),
    ("satw_add_mpy.vw.vh.h", (w, h),       w,  plus_times(-1001), "w+=vmpy(h,h)"),
    ("add_mpy.vuh.vub.vub",  (uh, ub, ub), uh, mac,               "h+=vmpy(ub,ub)"),
    ("add_mpy.vuw.vuh.vuh",  (uw, uh, uh), uw, mac,               "w+=vmpy(uh,uh)"),
    ("add_mpy.vh.vb.vb",     (h, b, b),    h,  mac,               "h+=vmpy(b,b)"),
    ("add_mpy.vw.vh.vh",     (w, h, h),    w,  mac,               "w+=vmpy(h,h)"),
    ("add_mpy.vh.vub.vb",    (h, ub, b),   h,  mac,               "h+=vmpy(ub,b)"),
    ("add_mpy.vw.vh.vuh",    (w, h, uh),   w,  mac,               "w+=vmpy(h,uh)"),
    ("add_mul.vh.vh.b",      (h, h),       h,  plus_times(-77),   "h+=vmpyi(h,b)"),
    ("add_mul.vw.vw.h",      (w, w),       w,  plus_times(-1001), "w+=vmpyi(w,h)"),
    ("add_mul.vh.vh.vh",     (h, h, h),    h,  mac,               "h+=vmpyi(h,h)"),
    ("add_shl.vw.vw.w",      (w, w),       w,  plus_times(512),   "w+=vasl(w,)"),
    ("add_shr.vw.vw.w",      (w, w),       w,  lambda t, x: t + (x >> 9), "w+=vasr(w,)"),

    ("add_2mpy",                    (ub, ub),    h,  two,                             "h=vmpa(ub,b)"),
    ("acc_add_2mpy.vh.vub.vub.b.b", (h, ub, ub), h,  plus(two, 1),                    "h+=vmpa(ub,b)"),
    ("acc_add_2mpy.vw.vh.vh.b.b",   (w, h, h),   w,  plus(two, 1),                    "w+=vmpa(h,b)"),
    ("acc_add_2mpy.vh.vub.b",       (h, ub),     h,  plus(taps(11, -23), 2),          "h+=vdmpy(ub,b)"),
    ("acc_add_2mpy.vw.vh.b",        (w, h),      w,  plus(taps(11, -23), 2),          "w+=vdmpy(h,b)"),
    ("add_4mpy",                    (ub,),       w,  taps(111, -23, 105, 77),         "w=vrmpy(ub,b)"),
    ("acc_add_4mpy.vw.vub.b",       (w, ub),     w,  plus(taps(111, -23, 105, 77), 4), "w+=vrmpy(ub,b)"),
    ("acc_add_4mpy.vuw.vub.ub",     (uw, ub),    uw, plus(taps(211, 23, 205, 77), 4), "w+=vrmpy(ub,ub)"),
    # With vector weights, the accumulating form takes both multipliers, so an addition is cheaper.
    ("acc_add_4mpy.vuw.vub.vub",    (uw, ub, ub), uw, plus(dot4, 4),                  "w=vrmpy(ub,ub) w=vadd(w,w)"),
    ("acc_add_4mpy.vw.vub.vb",      (w, ub, b),  w,  plus(dot4, 4),                   "w=vrmpy(ub,b) w=vadd(w,w)"),
    ("acc_add_4mpy.vw.vb.vb",       (w, b, b),   w,  plus(dot4, 4),                   "w=vrmpy(b,b) w=vadd(w,w)"),

    ("add_vuh.vub.vub", (ub, ub), uh, add, "h=vadd(ub,ub)"),
    ("add_vuw.vuh.vuh", (uh, uh), uw, add, "w=vadd(uh,uh)"),
    ("add_vw.vh.vh",    (h, h),   w,  add, "w=vadd(h,h)"),
    ("sub_vuh.vub.vub", (ub, ub), uh, sub, "h=vsub(ub,ub)"),
    ("sub_vuw.vuh.vuh", (uh, uh), uw, sub, "w=vsub(uh,uh)"),
    ("sub_vw.vh.vh",    (h, h),   w,  sub, "w=vsub(h,h)"),

    ("avg.vub.vub",     (ub, ub), ub, halved(add),      "b=vavg(ub,ub)"),
    ("avg.vuh.vuh",     (uh, uh), uh, halved(add),      "h=vavg(uh,uh)"),
    ("avg.vh.vh",       (h, h),   h,  halved(add),      "h=vavg(h,h)"),
    ("avg.vw.vw",       (w, w),   w,  halved(add),      "w=vavg(w,w)"),
    ("avg_rnd.vub.vub", (ub, ub), ub, halved(add, 1),   "b=vavg(ub,ub):rnd"),
    ("avg_rnd.vuh.vuh", (uh, uh), uh, halved(add, 1),   "h=vavg(uh,uh):rnd"),
    ("avg_rnd.vh.vh",   (h, h),   h,  halved(add, 1),   "h=vavg(h,h):rnd"),
    ("avg_rnd.vw.vw",   (w, w),   w,  halved(add, 1),   "w=vavg(w,w):rnd"),
    ("navg.vub.vub",    (ub, ub), *sat(b, halved(sub)), "b=vnavg(ub,ub)"),
    ("navg.vh.vh",      (h, h),   *sat(h, halved(sub)), "h=vnavg(h,h)"),
    ("navg.vw.vw",      (w, w),   *sat(w, halved(sub)), "w=vnavg(w,w)"),

    ("satub_add.vub.vub", (ub, ub), *sat(ub, add), "b=vadd(ub,ub):sat"),
    ("satuh_add.vuh.vuh", (uh, uh), *sat(uh, add), "h=vadd(uh,uh):sat"),
    ("satuw_add.vuw.vuw", (uw, uw), *sat(uw, add), "w=vadd(uw,uw):sat", 62),
    ("sath_add.vh.vh",    (h, h),   *sat(h, add),  "h=vadd(h,h):sat"),
    ("satw_add.vw.vw",    (w, w),   *sat(w, add),  "w=vadd(w,w):sat"),
    ("satub_sub.vub.vub", (ub, ub), *sat(ub, sub), "b=vsub(ub,ub):sat"),
    ("satuh_sub.vuh.vuh", (uh, uh), *sat(uh, sub), "h=vsub(uh,uh):sat"),
    ("sath_sub.vh.vh",    (h, h),   *sat(h, sub),  "h=vsub(h,h):sat"),
    ("satw_sub.vw.vw",    (w, w),   *sat(w, sub),  "w=vsub(w,w):sat"),

    ("trunc_mpy.vw.vw",            (w, w), w, fraction(32),         "+=vmpyo(w,h) =vmpye(w,uh)", 62),
    ("trunc_satdw_mpy2.vw.vw",     (w, w), *sat(w, fraction(31)),   "w+=vmpyo(w,h):<<1:sat:shift w=vmpye(w,uh)"),
    ("trunc_satdw_mpy2_rnd.vw.vw", (w, w), *sat(w, fraction(31, 1)), "w+=vmpyo(w,h):<<1:rnd:sat:shift w=vmpye(w,uh)"),
    ("trunc_satw_mpy2_rnd.vh.vh",  (h, h), *sat(h, fraction(15, 1)), "h=vmpy(h,h):<<1:rnd:sat"),
    ("trunc_satw_mpy2.vh.h",       (h,),   *sat(h, constant(fraction(15), -23171)), "h=vmpy(h,h):<<1:sat"),
    ("trunc_satw_mpy2_rnd.vh.h",   (h,),   *sat(h, constant(fraction(15, 1), -23171)), "h=vmpy(h,h):<<1:rnd:sat"),

    ("trunc_satub_rnd.vh",   (h,),  *sat(ub, shifted(8, 1)),  "b=vround(h,h):sat"),
    ("trunc_satb_rnd.vh",    (h,),  *sat(b, shifted(8, 1)),   "b=vround(h,h):sat"),
    ("trunc_satuh_rnd.vw",   (w,),  *sat(uh, shifted(16, 1)), "h=vround(w,w):sat"),
    ("trunc_sath_rnd.vw",    (w,),  *sat(h, shifted(16, 1)),  "h=vround(w,w):sat"),
    ("trunc_satub_shr.vh.h", (h,),  *sat(ub, shifted(3)),     "b=vasr(h,h,):sat"),
    ("trunc_satuh_shr.vw.w", (w,),  *sat(uh, shifted(9)),     "h=vasr(w,w,):sat"),
    ("trunc_sath_shr.vw.w",  (w,),  *sat(h, shifted(9)),      "h=vasr(w,w,):sat"),
    ("trunc_shr.vw.w",       (w,),  h, shifted(9),            "h=vasr(w,w,)"),
    ("trunc_satuh.vuw",      (uw,), *sat(uh, same),           "h=vsat(uw,uw)", 62),

    ("pack_satub.vh", (h,),  *sat(ub, same),  "b=vpack(h,h):sat"),
    ("pack_satb.vh",  (h,),  *sat(b, same),   "b=vpack(h,h):sat"),
    ("pack_satuh.vw", (w,),  *sat(uh, same),  "h=vpack(w,w):sat"),
    ("pack_sath.vw",  (w,),  *sat(h, same),   "h=vpack(w,w):sat"),
    ("pack.vh",       (h,),  b,  same,        "b=vpacke(h,h)"),
    ("pack.vw",       (w,),  h,  same,        "h=vpacke(w,w)"),
    ("packhi.vh",     (uh,), ub, shifted(8),  "b=vpacko(h,h)"),
    ("packhi.vw",     (uw,), uh, shifted(16), "h=vpacko(w,w)"),

    ("trunc_satub.vh", (ub, b),  *sat(ub, mul),    "b=vsat(h,h) h=vmpy(ub,b)"),
    ("trunc_sath.vw",  (h, h),   *sat(h, mul),     "h=vsat(w,w) w=vmpy(h,h)"),
    ("trunc_satuh.vw", (h, h),   *sat(uh, mul),    "h=vasr(w,w,):sat w=vmpy(h,h)"),
    ("trunc.vh",       (ub, ub), ub, capped(999),   "b=vshuffe(b,b) h=vmpy(ub,ub) h=vmin(uh,uh)"),
    ("trunc.vw",       (h, h),   h,  capped(99999), "h=vshuffe(h,h) w=vmpy(h,h) w=vmin(w,w)"),
    ("trunclo.vh",     (ub, ub), ub, fraction(8),  "b=vshuffo(b,b) h=vmpy(ub,ub)"),
    ("trunclo.vw",     (uh, uh), uh, fraction(16), "h=vshuffo(h,h) w=vmpy(uh,uh)"),

    ("unpack.vub", (ub,), uh, same, "h=vunpack(ub)"),
    ("unpack.vb",  (b,),  h,  same, "h=vunpack(b)"),
    ("unpack.vuh", (uh,), uw, same, "w=vunpack(uh)"),
    ("unpack.vh",  (h,),  w,  same, "w=vunpack(h)"),
    # Two shuffles with zero take the two slots that `vzxt` does.
    ("zxt.vub", (ub, ub), ub, mixed(8),  "b=vshuffo(b,b) h=vmpy(ub,ub) =vxor(,)"),
    ("sxt.vb",  (b, b),   b,  mixed(8),  "h=vsxt(b) h=vmpy(b,b) =vxor(,)"),
    ("zxt.vuh", (uh, uh), uh, mixed(16), "h=vshuffo(h,h) w=vmpy(uh,uh) =vxor(,)"),
    ("sxt.vh",  (h, h),   h,  mixed(16), "w=vsxt(h) w=vmpy(h,h) =vxor(,)"),

    ("interleave.vb",   (ub, ub), ub, zipped, "=vshuff(,,)"),
    ("interleave.vh",   (uh, uh), uh, zipped, "=vshuff(,,)"),
    ("interleave.vw",   (uw, uw), uw, zipped, "=vshuff(,,)"),
    ("deinterleave.vb", (ub,),    ub, unzipped, "b=vpacke(h,h) =vor(,)"),
    ("deinterleave.vh", (uh,),    uh, unzipped, "h=vpacke(w,w) =vor(,)"),
    ("deinterleave.vw", (uw,),    uw, unzipped, "=vdeal(,,) =vor(,)"),
]]
# fmt: on
