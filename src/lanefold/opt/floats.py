"""The float rules and the lowerings, on a block's graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.floating import ldexp
from lanefold.ir.graph import Node, walk
from lanefold.ir.ops import Flag
from lanefold.opt.regions import Attempt
from lanefold.opt.values import FunctionValues
from lanefold.rewrite.driver import Firing
from lanefold.rules.options import SIGNS
from lanefold.select.algebra import Algebra
from lanefold.select.target import Target

Run = Callable[[Algebra, Sequence[Node]], list[Node]]

_OPAQUE = (ops.CALL, ops.LOAD, ops.FREEZE, ops.BITCAST, *ops.DIVISIONS)


def _is_plain(node: Node) -> bool:
    return node.op.lanewise and node.op not in _OPAQUE


def has_floats(node: Node) -> bool:
    return node.type.is_float or any(arg.type.is_float for arg in node.args)


class FloatPasses:
    """The attempts for one function."""

    def __init__(self, target: Target, passes: Sequence[str], values: FunctionValues) -> None:
        self._target, self._passes, self._values = target, passes, values
        self._is_strict = "strictfp" in values.function.attributes

    def _attempt(self, inside: Callable[[Node], bool], run: Run, *, always: bool) -> Attempt:
        def with_log(region: Sequence[Node], log: list[Firing]) -> list[Node]:
            return run(Algebra(self._target, Facts(stable=False), log), region)

        return Attempt(inside, with_log, lambda old, new: always or new < old, stable=False)

    def _may_lower(self, node: Node) -> bool:
        return node.op is not ops.LOAD and not (self._is_strict and has_floats(node))

    def may_rewrite(self, node: Node) -> bool:
        """Rules are proved for IEEE arithmetic. Where denormals are flushed they are only near to
        the truth, which must then be enough."""
        is_ieee = not (self._values.flushes_denormals and has_floats(node))
        return self._may_lower(node) and (is_ieee or bool(node.flags & (Flag.afn | Flag.reassoc)))

    def _may_simplify(self, node: Node) -> bool:
        is_logic = all(arg.type.bits == 1 for arg in node.args)
        return _is_plain(node) and (has_floats(node) or is_logic) and self.may_rewrite(node)

    def simplifying(self, graph: Sequence[Node]) -> Attempt:
        # A rule may ask for the range of an exponent, so it must see how that is made.
        exponents = set(walk(node.args[1] for node in walk(graph) if node.op is ldexp))

        def inside(node: Node) -> bool:
            is_exponent = node in exponents and not has_floats(node) and _is_plain(node)
            return is_exponent or self._may_simplify(node)

        def run(algebra: Algebra, region: Sequence[Node]) -> list[Node]:
            return algebra.written_out(algebra.where_it_pays("simplifying", region))

        return self._attempt(inside, run, always=False)

    def finishing(self) -> Iterator[Attempt]:
        """What comes after every other pass."""

        def expand(algebra: Algebra, region: Sequence[Node]) -> list[Node]:
            if "late" in self._passes:
                region = algebra.lowered("replicating", region)
            return algebra.written_out(algebra.lowered("expansions", region))

        def tighten(algebra: Algebra, region: Sequence[Node]) -> list[Node]:
            for name, group in (("late", "comparing"), ("algebraic", "fusing")):
                region = algebra.where_it_pays(group, region) if name in self._passes else region
            return list(region)

        yield self._attempt(self._may_lower, expand, always=True)
        yield self._attempt(self._may_simplify, tighten, always=False)
        if self._target.options & SIGNS:
            yield self._attempt(self._may_lower, Algebra.without_signs, always=True)
