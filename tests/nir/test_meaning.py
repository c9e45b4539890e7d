"""What the parts of Mesa's language mean to the prover."""

import pytest

from lanefold.proof import prove
from tests.nir.mesa_files import load, write

# Each rule is right with the text in the braces, and wrong without it.
GUARDED = [
    "(('imul', a, '#b{(is_pos_power_of_two)}'), ('ishl', a, ('find_lsb', b)))",
    "(('iabs', '#b{(is_neg_power_of_two)}'), ('ishl', 1, ('find_lsb', b)))",
    "(('bit_count', '#b{(is_bitcount2)}'), 2)",
    "(('ior', '#b{(is_odd)}', 1), b)",
    "(('iand', '#b{(is_unsigned_multiple_of_8)}', 7), 0)",
    "(('umin', '#b{(is_ult_32)}', 31), b)",
    "(('ushr@32', '#b{(is_upper_half_zero)}', 16), 0)",
    "(('ishr@32', '#b{(is_upper_half_negative_one)}', 16), -1)",
    "(('ishl@64', '#b{(is_lower_half_zero)}', 32), 0)",
    "(('extract_i16@32', '#b{(is_lower_half_negative_one)}', 0), -1)",
    "(('iand', '#b{(is_const_bitmask)}', ('iadd', b, 1)), 0)",
    "(('imin@32', '#b{(is_2x_16_bits)}', 0x7fff), b)",
    "(('ieq', '#b{(is_not_const_zero)}', 0), False)",
    "(('feq', 'a{(is_a_number)}', a), True)",
    "(('fsub', 'a{(is_finite)}', a), 0.0)",
    "(('ffloor', 'a{(is_integral)}'), a)",
    "(('flt', 'a{(is_not_negative)}', 0.0), False)",
    "(('fge', 'a(is_{a_number_}not_negative)', 0.0), True)",
    "(('iabs', 'a{(is_not_negative)}'), a)",
    "(('fadd', a, '#b{(is_negative_zero)}'), a)",
    "(('fmul', a, '#b{(is_nan)}'), float('nan'))",
    "(('ineg', ('iand', 'a@{bool}32', 1)), a)",
    "(('iand@32{(only_lower_8_bits_used)}', a, 0xff), a)",
    "(('ilt', a, ('iadd{(no_signed_wrap)}', a, 1)), True)",
    "(('uge', ('iadd{(no_unsigned_wrap)}', a, b), a), True)",
    "(('fadd{(nsz)}', a, 0.0), a)",
    "(('fsum2', '#a{(is_any_comp_nan)}'), float('nan'))",
    "(('fadd(is_only_used_as_float{_nsz})', a, 0.0), a)",
    "(('fabs', 'a(is_not_negative{_or_negative_zero})'), a)",
    "(('fge', 1.0, '{#}a(is_zero_to_one)'), True)",
    "(('f2f32', ('f2f16', '#a@32{(is_representable_as_f16)}')), a)",
    "(('ige', ('iabs', '#a{(is_not_int_min)}'), 0), True)",
    "(('{~}fadd', ('fadd', a, b), c), ('fadd', a, ('fadd', b, c)))",
    "(('ishl{@32}', a, -32), a)",
    "(('unpack_64_2x32_split_y', ('pack_64_2x32', a)), 'a{.y}')",
    "(('pack_32_2x16_split', ('unpack_32_2x16', a), ('unpack_32_2x16{.y}', a)), a)",
    "(('ieq', ('pack_32_4x8', a), ('pack_32_4x8', b)), ('ball_iequal4', 'a.wzyx', 'b{.wzyx}'))",
]


@pytest.mark.parametrize("rule", GUARDED)
def test_a_condition_is_what_makes_a_rule_right(tmp_path, rule):
    before, guard, after = rule.replace("}", "{").split("{")
    right, wrong = prove(write(tmp_path, before + guard + after, before + after))
    assert (right.holds, right.vacuous, right.counterexample) == (True, False, None)
    assert not wrong.holds
    assert wrong.counterexample


@pytest.mark.parametrize(
    "rule",
    [
        "(('bcsel', a, b, False), ('iand', a, b))",  # NIR has no poison.
        "(('bcsel', a, ('fmul', b, 1.0), b), b)",  # Any NaN is as good as another.
        "(('ineg', ('b2i32', ('inot', 'a@32'))), ('inot', a))",  # A wide boolean is 0 or ~0.
        "(('fneg', ('vec2', a, b)), ('vec2', ('fneg', a), ('fneg', b)))",
        "(('iadd(is_used_once)', 'a(is_not_const)', 0), a)",
    ],
)
def test_no_false_alarm(tmp_path, rule):
    assert [each.verdict for each in prove(write(tmp_path, rule))] == ["proved"]


@pytest.mark.parametrize(
    "rule",
    [
        "(('iadd(is_used_once)', 'a(is_not_const)', 1), a)",
        "(('ieq', 'b(is_not_const_zero)', 0), False)",  # It accepts whatever is not a constant.
        "(('iadd@32', ('iand(only_lower_8_bits_used)', a, 0xff), 0), a)",
    ],
)
def test_a_helper_excuses_no_more_than_it_says(tmp_path, rule):
    assert [each.verdict for each in prove(write(tmp_path, rule))] == ["refuted"]


def test_one_nan_says_nothing_of_the_other_lanes(tmp_path):
    (result,) = prove(write(tmp_path, "(('fsum2', '#a(is_any_comp_nan)'), 'a.x')"))
    assert result.counterexample.inputs["a"][1] == "nan"


def test_what_is_unknown_is_unsupported_and_spoils_nothing_else(tmp_path):
    rules = load(
        tmp_path,
        "(('iadd', 'a(is_lucky)', 1), a)",
        "(('iadd(is_lucky)', a, 1), a)",
        "(('iadd_new', a, 1), a)",
        "(('iadd', a, '#b'), a, nir_algebraic.TransformCondExpr('b == 0'))",
        "(('fneg@8', a), a)",
        "(('iadd', a, 0), a)",
    )
    results = prove(rules)
    assert [each.verdict for each in results] == ["unsupported"] * 5 + ["proved"]
    assert "is_lucky" in results[0].reason
    assert "iadd_new" in results[2].reason


def test_a_shift_count_is_masked_at_each_size(tmp_path):
    (result,) = prove(write(tmp_path, "(('ishl', a, -32), a)"))
    assert (result.verdict, result.counterexample.type) == ("refuted", "64 bits")
