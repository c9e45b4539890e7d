"""From our canonical forms back to LLVM's, for IR that goes on to other tools."""

import itertools

from lanefold.ir.terms import cast, like, select, signed
from lanefold.ir.types import UNSIGNED, Number, boolean
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.variables import a, p

rule = RuleSet(always=True)

# Two casts are one. For NEON, LLVM would make that one a `tbl` in a loop, and lose its long forms.
for small, middle, large in itertools.combinations((8, 16, 32, 64), 3):
    for inner, outer in ("uu", "ui", "ii"):
        twice = cast(Number(outer, large), cast(Number(outer, middle), a))
        rule(twice, cast(Number(inner, large), a), types=[Number(inner, small)], needs="!neon")
    rule(
        cast(Number("u", small), cast(Number("u", middle), a)),
        cast(Number("u", small), a),
        types=[Number("u", large)],
        needs="!neon",
    )

for number in UNSIGNED:
    one, zero = (cast(number, like(p, bit)) for bit in (1, 0))
    rule(select(p, one, zero), cast(number, p), types=[boolean])
    rule(select(p, -one, zero), cast(number, cast(signed, p)), types=[boolean])
