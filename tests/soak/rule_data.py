"""Any rule, as Mesa's tuples or as our terms, is loaded and judged, or gives a `lanefold.Error`.

A rule file is a program, so the fuzzer's bytes never become one. They make the choices of a
generator of data, which one of two fixed files then asks for.
"""

import io
import math
import operator
import tempfile
from contextlib import suppress
from pathlib import Path

import lanefold
from lanefold.generate import generate
from lanefold.ir import fixed_point, terms, types
from lanefold.ir.ops import NO_FLAGS, Flag
from lanefold.nir.opcodes import OPCODES
from lanefold.rules.files import load_passes

MODULES = ["lanefold.nir", "lanefold.rules.files", "lanefold.rewrite.rule", "lanefold.ir.terms"]
TIME_LIMIT = 0.01

_MESA_FILE = f"""
import nir_algebraic
from {__name__} import HANDED
nir_algebraic.AlgebraicPass("handed", [HANDED[0]])
"""
_OUR_FILE = f"""
from lanefold.rewrite.rule import RuleSet
from {__name__} import HANDED
rule = RuleSet()
sides, options = HANDED[0]
rule(*sides, **options)
"""
HANDED = []

_NUMBERS = [0, 1, -1, 2, 8, 31, 32, 255, 2**31, 2**32, -(2**63), 2**64, 10**400, True, False]
_NUMBERS += [0.0, -0.0, 1.0, 0.5, 1e30, 1e300, 5e-324, math.inf, math.nan]
_STRANGERS = [None, (), [], "", b"a", ("fadd",), (1, 2), {}, 1j]
_SIZES = ["1", "8", "16", "32", "64", "0", "3", "128", "bool", "float", "int", "uint32", "9" * 30]
_HELPERS = [
    *["is_used_once", "is_not_const", "is_only_used_as_float", "many-comm-expr", "nsz"],
    *["is_pos_power_of_two", "is_finite", "is_not_zero", "is_odd", "is_integral", "is_bool"],
    *["is_ult_32", "is_unsigned_multiple_of_0x0", "is_upper_half_zero", "is_16_bits"],
    *["only_lower_8_bits_used", "only_lower_99_bits_used", "no_signed_wrap"],
]
_SWIZZLES = ["x", "y", "w", "xy", "zyx", "xxxx", "p", "abcdefghijklmnopa"]
_CONDITIONS = ["true", "options->a", "!", " && ", " || ", "(", ")", " & ", "A | B", " == ", "0"]

_TYPES = [*types.INTEGERS, types.f16, types.f32, types.f64, types.boolean]
_SPECS = [terms.same, terms.twice, terms.half, terms.signed, terms.unsigned, *_TYPES]
_FUNCTIONS = {
    1: (
        "neg invert abs widen narrow count_ones leading_zeros freeze sqrt floor exp2 width"
        " lane_count lane_numbers redundant_signs"
    ),
    2: (
        "add sub mul truediv mod lshift rshift and_ or_ xor lt le eq ne minimum maximum copysign"
        " power cast_like permute widening_mul saturating_add rounding_mean rounding_shift"
        " mul_high dot2 dot4 floor_divide like"
    ),
    3: "select fma phase repeat_lane",
}
_HOMES = {**vars(operator), **vars(fixed_point), **vars(terms)}
_CALLS = [(_HOMES[name], count) for count, names in _FUNCTIONS.items() for name in names.split()]
_CASTS = [terms.cast, terms.reinterpret, terms.lowest, terms.fits, fixed_point.saturate]


class _Choices:
    """Choices that are read from bytes, and once those end are always the first."""

    def __init__(self, data):
        self._stream = io.BytesIO(data)

    def below(self, count):
        return int.from_bytes(self._stream.read(1 + (count > 256))) % count

    def choice(self, options):
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def text(self):
        return self._stream.read(self.below(12)).decode(errors="surrogateescape")


def _decorated(choose, name, marks):
    parts = [(marks, "{1}{0}"), (_SIZES, "{}@{}"), (_HELPERS, "{}({})"), (_SWIZZLES, "{}.{}")]
    for options, form in parts:
        if choose.one_in(12):
            name = form.format(name, choose.text() if choose.one_in(12) else choose.choice(options))
    return name


def _tuple(choose, depth):
    if choose.one_in(100):
        return choose.choice([*_STRANGERS, choose.text()])
    if not depth:
        is_number = choose.one_in(4)
        return (
            choose.choice(_NUMBERS) if is_number else _decorated(choose, choose.choice("aab"), "#")
        )
    opcode = choose.choice([*OPCODES.values()])
    count = choose.below(5) if choose.one_in(50) else len(opcode.operands)
    sources = [_tuple(choose, choose.below(depth)) for _ in range(count)]
    return _decorated(choose, opcode.name, "~!"), *sources


def _mesa_rule(choose):
    rule = [_tuple(choose, 1 + choose.below(3)), _tuple(choose, choose.below(3))]
    while choose.one_in(5):
        pieces = [choose.choice(_CONDITIONS) for _ in range(choose.below(8))]
        rule.append(choose.choice(["".join(pieces), choose.text(), choose.choice(_STRANGERS)]))
    return tuple(rule)


def _term(choose, variables, depth):
    if not depth:
        return choose.choice(variables)
    first = _term(choose, variables, choose.below(depth))
    if choose.one_in(6):
        return choose.choice(_CASTS)(choose.choice(_SPECS), first)
    function, count = choose.choice(_CALLS)
    return function(first, *(_operand(choose, variables, depth - 1) for _ in range(count - 1)))


def _operand(choose, variables, depth):
    if choose.one_in(60):
        return choose.choice(_STRANGERS)
    is_number = choose.one_in(4)
    return (
        choose.choice(_NUMBERS) if is_number else _term(choose, variables, choose.below(depth + 1))
    )


def _our_rule(choose):
    spec = choose.choice(_SPECS) if choose.one_in(4) else terms.same
    variables = [terms.Variable("a"), terms.Variable("b", spec, constant=choose.one_in(3))]
    sides = _term(choose, variables, 1 + choose.below(3)), _operand(choose, variables, 2)
    options = {
        "when": _operand(choose, variables, 2) if choose.one_in(5) else None,
        "types": [choose.choice(_TYPES)],
        "freedoms": choose.choice([*Flag]) if choose.one_in(6) else NO_FLAGS,
        "bits": [choose.choice([64, 128, 8, 24, 0, -8])] if choose.one_in(6) else (),
    }
    if choose.one_in(20):
        options[choose.choice([*options, "needs"])] = choose.choice([*_STRANGERS, *_TYPES, 8, [8]])
    return sides, options


def example(rng):
    return rng.randbytes(100)


def vary(rng, data):
    place = rng.randrange(len(data) + 1)
    return data[:place] + rng.randbytes(rng.randrange(4)) + data[place + rng.randrange(4) :]


def check(data):
    choose = _Choices(data)
    program, make = choose.choice([(_MESA_FILE, _mesa_rule), (_OUR_FILE, _our_rule)])
    goes_on = choose.one_in(4)
    try:
        HANDED[:] = [make(choose)]
    except Exception:  # In a rule file, the loader reports whatever building a term raises.
        assert make is _our_rule
        return "refused"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.py")
        path.write_text(program)
        try:
            passes = load_passes(path)
            print(*(rule for rules in passes.values() for rule in rules))
            if not goes_on:
                return "loaded"
            with suppress(lanefold.Error):
                generate(passes, None)
            (result,) = lanefold.prove(path, time_limit=TIME_LIMIT)
        except lanefold.Error:
            return "refused"
    print(result)
    return "judged"
