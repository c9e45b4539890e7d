"""The rules that LLVM IR and fast-math kernels get beyond `catalog`. Other kernels load none."""

from lanefold.rules import (
    arithmetic,
    bits,
    booleans,
    choices,
    comparisons,
    conversions,
    expansions,
    exponentials,
    late,
    reciprocals,
    reversal,
)

_BOTH = (arithmetic, comparisons, choices, booleans, conversions)
INTEGER = [rule for topic in (*_BOTH, bits) for rule in topic.integer.rules]
FLOAT = [rule for topic in (exponentials, reciprocals, *_BOTH) for rule in topic.real.rules]
REVERSAL = reversal.integer.rules
EXPANSIONS = [*expansions.real.rules, *expansions.integer.rules]
FUSING = late.fusing.rules
COMPARING = late.comparing.rules
REPLICATING = late.replicating.rules
SIGNS = expansions.signs.rules

RULES = [*INTEGER, *FLOAT, *REVERSAL, *EXPANSIONS, *FUSING, *COMPARING, *REPLICATING, *SIGNS]
