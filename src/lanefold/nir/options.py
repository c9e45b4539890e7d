"""Reads the C condition of a rule as a formula over options.

`options->lower_fdiv` is the option `lower_fdiv`, and a flag in a mask is one of its own name. Any
other test, such as a call, is an option whose name is its text.
"""

from __future__ import annotations

import ast
import functools
import re
from itertools import product

from lanefold.rewrite.rule import Needs

_AS_PYTHON = {"->": ".", "&&": " and ", "||": " or ", "!=": "!=", "!": "~"}
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_MOST_ALTERNATIVES = 1024


@functools.cache
def alternatives(condition: str) -> tuple[Needs, ...]:
    """The condition holds if one of these is met."""
    text = " ".join(condition.split())
    python = re.sub(r"->|&&|\|\||!=?", lambda found: _AS_PYTHON[found[0]], text)
    try:
        return tuple(_formula(ast.parse(python.strip(), mode="eval").body, True))
    except (SyntaxError, ValueError, RecursionError):
        return (frozenset([f"({text})"]),)


def _option(name: str, truth: bool) -> list[Needs]:
    if name in _TRUTHS:
        return [frozenset()] * (_TRUTHS[name] == truth)
    return [frozenset([name if truth else f"!{name}"])]


def _combined(formulas: list[list[Needs]], *, all_hold: bool) -> list[Needs]:
    if not all_hold:
        return list(dict.fromkeys(each for formula in formulas for each in formula))
    found: list[Needs] = [frozenset()]
    for formula in formulas:
        joined = dict.fromkeys(left | right for left, right in product(found, formula))
        found = [each for each in joined if not any(f"!{need}" in each for need in each)]
        if len(found) > _MOST_ALTERNATIVES:
            raise ValueError
    return found


def _flags(node: ast.expr) -> list[str]:
    """The names in `A | B`, or none if it is something else."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.BinOp(left, ast.BitOr(), right) if (a := _flags(left)) and (b := _flags(right)):
            return a + b
    return []


def _formula(node: ast.expr, truth: bool) -> list[Needs]:
    """When the node has this truth."""
    match node:
        case ast.UnaryOp(ast.Invert(), operand) | ast.Compare(
            operand, [ast.Eq()], [ast.Constant(0)]
        ):
            return _formula(operand, not truth)
        case ast.Compare(left, [ast.NotEq()], right):
            return _formula(ast.Compare(left, [ast.Eq()], right), not truth)
        case ast.BoolOp(op, values):
            formulas = [_formula(each, truth) for each in values]
            return _combined(formulas, all_hold=isinstance(op, ast.And) == truth)
        case ast.BinOp(ast.UnaryOp(ast.Invert()) as a, ast.BitAnd(), ast.UnaryOp() as b):
            return _combined([_formula(a, truth), _formula(b, truth)], all_hold=truth)
        case ast.BinOp(ast.Attribute(), ast.BitAnd(), mask) if flags := _flags(mask):
            return _combined([_option(each, truth) for each in flags], all_hold=not truth)
        case ast.Compare(ast.BinOp(ast.Attribute(), ast.BitAnd(), mask), [ast.Eq()], [value]) if (
            wanted := _flags(value)
        ) and {*wanted} <= {*_flags(mask)}:
            formulas = [_option(each, truth == (each in wanted)) for each in _flags(mask)]
            return _combined(formulas, all_hold=truth)
        case ast.Attribute(ast.Name("options"), name):
            return _option(name, truth)
    return _option(re.sub(r"(?<=\w)\.(?=[A-Za-z_])", "->", ast.unparse(node)), truth)
