"""The portable rules of each pass. Within a pass, an earlier rule is tried first."""

from lanefold.rules import algebra, canonical, lifting, lowering, narrowing, respelling, selects

IDENTITIES = [*algebra.rule.rules, *selects.rule.rules]
ALGEBRAIC = [*algebra.rule.rules, *canonical.rule.rules, *selects.rule.rules]
FIXED_POINT = [
    *narrowing.sink.rules,
    *lifting.rule.rules,
    *narrowing.rise.rules,
    *lifting.widening.rules,
]
LOWERING = lowering.rule.rules
RESPELLING = respelling.rule.rules
