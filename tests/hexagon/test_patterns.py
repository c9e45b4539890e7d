"""What the selector chooses for HVX, as it stands in the hot loop of the final assembly."""

import re

import numpy as np
import pytest

import lanefold
from tests.hexagon.patterns import (
    PATTERNS,
    Pattern,
    add,
    b,
    h,
    halved,
    sat,
    shifted,
    sub,
    ub,
    uh,
    uw,
    w,
)

VERSIONS = [60, 62, 65, 66]
# These only change a value's layout.
MOVES = re.compile(r"=v(align|combine|deal|shuff|pack[eo]|unpack|[sz]xt)\w*\(")


def hot_loop(assembly):
    """The vector instructions of the aligned loop that stores most."""
    loops = re.findall(r"(?s)\n\.LBB\w+:((?:(?!\n\.LBB).)*?):endloop0", assembly)
    aligned = [loop for loop in loops if "vmemu" not in loop]
    loop = max(aligned, key=lambda loop: len(re.findall(r"vmem\(.*\) =", loop)))
    lines = re.findall(r"(?m)^\s*(v[\d:]+\S* .?= v(?!mem)[a-z].*)$", loop)
    return {re.sub(r"\b[vrq][\d:]*\d\.?|\s|#-?\d+", "", line).removeprefix("u") for line in lines}


def selected(pattern, version):
    """The kernel must be exact too."""
    rng, limits = np.random.default_rng(0), map(np.iinfo, pattern.types)
    args = [rng.integers(i.min, i.max, (2, 1024), i.dtype, endpoint=True) for i in limits]

    def function(*arrays):
        return pattern.function(*(each.astype(np.int64) for each in arrays)).astype(pattern.result)

    kernel = lanefold.compile(function, *args, target=f"hexagon-v{version}")
    np.testing.assert_array_equal(kernel.run(*args), function(*args), strict=True)
    return hot_loop(kernel.asm)


def cases(patterns):
    """The first and the last version, and those on either side of an instruction's arrival."""
    for pattern in patterns:
        before = max((each for each in VERSIONS if each < pattern.version), default=60)
        for version in sorted({60, before, pattern.version, 66}):
            yield pytest.param(pattern, version, id=f"{pattern.name}-v{version}")


def lerp(x, y, t):
    return (x * (255 - t) + y * t + 127) // 255


# ruff: noqa: E501
# fmt: off
FURTHER = [Pattern(*row) for row in [
    ("lerp",       (ub, ub, ub), ub, lerp, "b=vround(uh,uh):sat h=vmpy(ub,ub) h+=vmpy(ub,ub) =vnot()", 62),
    ("absd",       (h, h),   uh, lambda x, y: abs(x - y),    "h=vabsdiff(h,h)"),
    ("abs_sat",    (h,),     *sat(h, abs),                   "h=vabs(h):sat"),
    ("abs.vb",     (b,),     ub, abs,                        "b=vabs(b)", 65),
    ("min.vb",     (b, b),   b,  np.minimum,                 "b=vmin(b,b)", 62),
    ("max.vuw",    (uw, uw), uw, np.maximum,                 "w=vsub(uw,uw):sat w=vadd(w,w)", 62),
    ("satb_add",   (b, b),   *sat(b, add),                   "b=vadd(b,b):sat", 62),
    ("satuw_sub",  (uw, uw), *sat(uw, sub),                  "w=vsub(uw,uw):sat", 62),
    ("avg.vb",     (b, b),   b,  halved(add),                "b=vavg(b,b)", 65),
    ("shr.vub",    (ub,),    ub, shifted(3),                 "b=vlsr(ub,)", 62),
    ("q15",        (h,),     h,  lambda x: x * 23171 >> 15,  "h=vmpy(h,h):<<1:sat"),
    ("shr.vuh",    (uh,),    *sat(ub, shifted(4, 1)),        "b=vasr(uh,uh,):rnd:sat", 65),
    ("shr_by_8",   (h,),     *sat(ub, shifted(9)),           "b=vpack(h,h):sat h=vasr(h,)"),
    ("two_steps",  (w,),     *sat(ub, lambda x: x),          "h=vpack(w,w):sat b=vpack(h,h):sat"),
    ("long_shift", (w,),     *sat(ub, shifted(20, 1)),       "b=vasr(h,h,):rnd:sat"),
]]
# fmt: on


@pytest.mark.parametrize(("pattern", "version"), list(cases([*PATTERNS, *FURTHER])))
def test_the_hot_loop_has_the_instruction_and_no_other_work(pattern, version):
    found, work = selected(pattern, version), pattern.work.split()
    if version < pattern.version:
        assert work[0] not in found
    else:
        assert {each for each in found if each in work or not MOVES.search(each)} == set(work)
