"""A few rules in Mesa's syntax."""

import nir_algebraic

a, b, c = "a", "b", "c"

rules = [
    (("iadd", a, 0), a),
    (("isub", ("iadd", a, b), b), a),
    (("udiv", "a@32", "#b(is_pos_power_of_two)"), ("ushr", a, ("find_lsb", b))),
    (("fmul", a, 1.0), a),
    (("~fadd", ("fmul(is_used_once)", a, b), c), ("ffma", a, b, c), "options->fuse_ffma"),
    (("fsub", a, b), ("fadd", a, ("fneg", b)), "options->lower_fsub"),
    (("fdot2", ("vec2", a, b), ("vec2", 1.0, 1.0)), ("fadd", a, b)),
]

print(nir_algebraic.AlgebraicPass("simplify", rules).render())
