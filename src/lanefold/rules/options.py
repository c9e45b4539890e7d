"""The options that rules name in `needs=`. A target sets some, and a user may override them."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from lanefold.errors import Error

Given: TypeAlias = Mapping[str, bool] | Iterable[str] | str | None
Overrides: TypeAlias = frozenset[tuple[str, bool]]
NO_OVERRIDES: Overrides = frozenset()

_FORMATS = [f"{sign}norm_{shape}" for sign in "us" for shape in ("2x16", "4x8")]
OPTIONS = {
    "lower_sub": "Subtract by adding the negative.",
    "lower_negate": "Negate a float by subtracting it from zero, or by flipping its sign bit.",
    "lower_fdiv": "Divide by multiplying with the reciprocal.",
    "lower_fsqrt": "Take a square root as the reciprocal of the reciprocal root.",
    "lower_fpow": "Take a power by `exp2` and `log2`.",
    "lower_fmod": "Take a float remainder by dividing and rounding.",
    "lower_ffma": "Split fused multiply-adds, and make none.",
    "lower_fmuladd": "Split `llvm.fmuladd`. Giving `lower_ffma` gives this too.",
    "lower_ldexp": "Scale a half or a float by a power of two with a wider product.",
    "lower_flrp": "Interpolate by a product and a sum.",
    "lower_fsat": "Clamp to [0, 1] by a maximum and a minimum.",
    "lower_ffract": "Take a fraction by subtracting the floor.",
    "lower_scmp": "Make a comparison that gives 1.0 or 0.0 from an ordinary one.",
    "lower_uadd_carry": "Find a carry by comparing the sum.",
    "lower_usub_borrow": "Find a borrow by comparing the operands.",
    "lower_bitfield_insert": "Insert a bit field through a mask, as GPUs do.",
    "lower_bitfield_extract": "Extract a bit field with a count modulo the width, as GPUs do.",
    "lower_extract_byte": "Extract a byte by shifts.",
    "lower_extract_word": "Extract 16 bits by shifts.",
    **{f"lower_pack_{each}": "Pack by clamping, scaling and rounding." for each in _FORMATS},
    **{f"lower_unpack_{each}": "Unpack by extracting and dividing." for each in _FORMATS},
    "fdot_replicates": "A dot product fills four lanes with its result.",
}
_IMPLIED = {"lower_ffma": "lower_fmuladd"}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def named(words: str) -> frozenset[str]:
    """The options that start with one of these words."""
    return frozenset(name for name in OPTIONS if name.startswith(tuple(words.split())))


# Those for the operations that only GPUs have.
FOR_CPUS = named(
    "lower_flrp lower_fsat lower_ffract lower_scmp lower_extract lower_pack lower_unpack"
    " lower_uadd_carry lower_usub_borrow"
)
SIGNS = named("lower_sub lower_negate")


def _setting(text: object) -> tuple[str, bool]:
    if not isinstance(text, str):
        raise Error(f"an option is a name such as 'lower_sub', not {text!r}")
    name, has_value, value = text.partition("=")
    if not has_value:
        return name.removeprefix("no-"), not name.startswith("no-")
    if value.lower() not in _TRUTHS:
        raise Error(f"option {name!r} is true, false, 1 or 0, and not {value!r}")
    return name, _TRUTHS[value.lower()]


def parse(given: Given, others: Collection[str] = ()) -> Overrides:
    """From NAME, no-NAME and NAME=VALUE, of which the last wins. `others` are valid names too."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    elif isinstance(given, str) or not isinstance(given, Iterable):
        given = [] if given is None else [given]
    words = (w for g in given for w in (g.replace(",", " ").split() if isinstance(g, str) else [g]))
    settings = dict(map(_setting, words))
    for name in settings:
        if name not in OPTIONS and name not in others:
            similar = difflib.get_close_matches(name, [*OPTIONS, *others])
            hint = f"Did you mean {' or '.join(similar)}? " if similar else ""
            raise Error(f"unknown option {name!r}\n{hint}The options are {', '.join(OPTIONS)}.")
    implied = {_IMPLIED[name]: is_set for name, is_set in settings.items() if name in _IMPLIED}
    return frozenset((implied | settings).items())


def overridden(options: frozenset[str], overrides: Overrides) -> frozenset[str]:
    settings = dict.fromkeys(options, True) | dict(overrides)
    return frozenset(name for name, is_set in settings.items() if is_set)
