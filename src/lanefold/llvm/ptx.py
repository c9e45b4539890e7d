"""Replaces the instructions of LLVM's PTX that would lose their meaning on the way to a GPU.

LLVM makes them from many shapes of IR, so only its output shows them all.
"""

import re

_SIGNS = {
    "f16": ("b16", 0x8000),
    "f16x2": ("b32", 0x8000_8000),
    "f32": ("b32", 1 << 31),
    "f64": ("b64", 1 << 63),
}
_REPLACEMENTS = {
    # ptxas takes a magnitude to be positive, which that of the lowest integer is not.
    **{f"abs.s{bits}": f"sad.s{bits} \t{{0}}, {{1}}, 0, 0" for bits in (16, 32, 64)},
    # It negates in 32 bits and does not wrap the result, if that is then extended.
    "neg.s16": "mul.lo.s16 \t{0}, {1}, -1",
    "sub.s16": "mad.lo.s16 \t{0}, {2}, -1, {1}",
    # These are arithmetic, and may give any NaN for a NaN.
    **{f"neg.{real}": f"xor.{b} \t{{0}}, {{1}}, {sign:#x}" for real, (b, sign) in _SIGNS.items()},
    **{
        f"abs.{real}": f"and.{b} \t{{0}}, {{1}}, {sign ^ (1 << int(b[1:])) - 1:#x}"
        for real, (b, sign) in _SIGNS.items()
    },
}
_FAULTY = re.compile(rf"(?m)^\t({'|'.join(map(re.escape, _REPLACEMENTS))}) \t(.*);$")


def mended(text: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        return f"\t{_REPLACEMENTS[found[1]].format(*found[2].split(', '))};"

    return _FAULTY.sub(replacement, text)
