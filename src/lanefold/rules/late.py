"""Rules that help the final code, but would hide operands from other rules."""

import operator

from lanefold.ir.packing import (
    dot,
    homogeneous_dot,
    lane,
    replicated_dot,
    replicated_homogeneous_dot,
)
from lanefold.ir.terms import Variable, fma
from lanefold.ir.types import FLOATS, f32, f64
from lanefold.rewrite.rule import RuleSet
from lanefold.rules.spellings import CONTRACT, NINF
from lanefold.rules.variables import a, b, c

comparing, fusing = RuleSet(types=FLOATS), RuleSet(types=[f32, f64])
replicating = RuleSet(types=FLOATS, always=True)

# A rounded sum has the sign of the exact one. Opposite infinities are equal, but sum to a NaN.
for total, other in ((a + b, -b), (a - b, b)):
    for compare in (operator.lt, operator.gt):
        comparing(compare(total, 0), compare(a, other))
    for compare in (operator.le, operator.ge, operator.eq, operator.ne):
        comparing(compare(total, 0), compare(a, other), freedoms=NINF)

# A product need not be rounded before it is added.
fusing(a * b + c, fma(a, b, c), needs="!lower_ffma", freedoms=CONTRACT)
fusing(a * b - c, fma(a, b, -c), needs="!lower_ffma", freedoms=CONTRACT)
fusing(c - a * b, fma(a, -b, c), needs="!lower_ffma", freedoms=CONTRACT)

# Where the instruction fills every lane, the scalar is any one of them.
u, v = ({lanes: Variable(name, lanes=lanes) for lanes in (2, 3, 4)} for name in "uv")
for lanes in (2, 3, 4):
    pair = u[lanes], v[lanes]
    replicating(dot(*pair), lane(replicated_dot(*pair), 0), needs="fdot_replicates")
pair = u[3], v[4]
replicating(
    homogeneous_dot(*pair), lane(replicated_homogeneous_dot(*pair), 0), needs="fdot_replicates"
)
