"""Rules in Mesa's syntax that use each of its features. All are right, if not all are useful."""

import nir_algebraic

a, b, c, d = "abcd"

rules = [
    # Order, repeated variables, and commutativity at several depths.
    (("iadd", a, 0), a),
    (("iadd", a, a), ("imul", a, 2), "!options->lower_imul"),
    (("iadd", ("ineg", a), ("iadd", a, b)), b),
    (("iadd", ("imul", a, b), ("imul", a, c)), ("imul", a, ("iadd", b, c))),
    (("ior", ("iand", ("ixor", a, b), c), ("iand", c, ("iand", a, b))), ("iand", c, ("ior", a, b))),
    (("ffma", a, 1.0, b), ("fadd", a, b)),
    (("imul", ("imul", a, "#b"), "#c"), ("imul", a, ("imul", b, c))),
    # Literals and sizes.
    (("iand", a, -1), a),
    (("iand", "a@64", 0xFFFFFFFF00000000), ("ishl", ("ushr", a, 32), 32)),
    (("ior", a, True), True),
    (("fadd", ("fabs", a), -0.0), ("fabs", a)),
    (("fmul", a, 0.1), ("fmul", 0.1, ("fneg", ("fneg", a))), "options->never && false"),
    (("fmul", a, 2.0), ("fadd", a, a)),
    (("u2u8", ("u2u32", "a@8")), a),
    (("ine", ("b2i", "a@1"), 0), a),
    (("ult", a, 0), False),
    (("bcsel", a, 1.0, 0.0), ("b2f", a)),
    # Freedoms.
    (("~fadd", ("fmul", a, b), c), ("ffma", a, b, c), "options->fuse || !options->lower_ffma"),
    (("fadd(nsz)", a, 0.0), a),
    (("fneu(nnan)", a, a), False),
    (("fsub", a, b), ("!fadd", a, ("fneg", b)), "(options->mask & (LOWER_A | LOWER_B)) != 0"),
    # Helpers: on constants, on any value, and on uses.
    (("imul", "a@32", "#b(is_pos_power_of_two)"), ("ishl", a, ("find_lsb", b))),
    (("umod", a, "#b(is_pos_power_of_two)"), ("iand", a, ("isub", b, 1))),
    (("iand", ("ior", a, 1), "#b(is_odd)"), ("ior", ("iand", a, b), 1)),
    (("umin", ("iand", a, 31), "#b(is_ult_32)"), ("umin", b, ("iand", a, 31)), "false"),
    (("imax", ("iabs", "#a(is_neg_power_of_two)"), 0), ("ineg", a)),
    (("fsat", "a(is_gt_0_and_lt_1)"), a),
    (("ffloor", "a(is_integral)"), a),
    (("iabs", "a(is_not_negative)"), a),
    (("ineg", ("isub(is_used_once)", a, "b(is_not_const)")), ("isub", b, a)),
    (("ilt", ("iadd(no_signed_wrap)", "a@32", b), a), ("ilt", b, 0)),
    # Short vectors.
    (("fdot2", ("vec2", a, b), ("vec2", c, d)), ("fadd", ("fmul", a, c), ("fmul", b, d))),
    (("ball_iequal2", a, b), ("iand", ("ieq", "a.x", "b.x"), ("ieq", "a.y", "b.y")), 'is("*/")'),
    (("pack_64_2x32_split", ("unpack_64_2x32.x", a), ("unpack_64_2x32.y", a)), a),
    (("bany_inequal3", ("inot", a), ("inot", b)), ("bany_inequal3", "a.zxy", "b.zxy")),
]

print(nir_algebraic.AlgebraicPass("varied", rules).render())
