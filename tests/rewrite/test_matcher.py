from lanefold.ir.graph import Graph
from lanefold.rewrite.fold import fold_literals
from lanefold.rewrite.matcher import _are_among, _Patterns
from lanefold.targets.catalog import builtin_rules


def test_every_pattern_fits_the_outline_of_its_term():
    """Or the index would never build it."""
    for rule in builtin_rules():
        outline = _Patterns(rule)
        for instance in rule.instances():
            root = instance.pattern(instance.inputs(Graph()), fold_literals).node
            assert not outline.root_ops or root.op in outline.root_ops, rule
            assert _are_among(outline.operand_ops, [arg.op for arg in root.args]), rule
