"""Runs a rule file of Mesa's, with stand-ins for what it imports, and finds its passes."""

from __future__ import annotations

import argparse
import ast
import builtins
import enum
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from lanefold.errors import Error, UnsupportedError
from lanefold.nir.rules import Transform
from lanefold.nir.sizes import Dialect
from lanefold.nir.syntax import Expression, Literal, Name, Tree, parse, parts

_PRINT_STATEMENT = re.compile(r"(?m)^([ \t]*print)[ \t]+(?=[^\s(=,])")
_NOTE = "__lanefold_note__"
_TYPE_SIZES = {"bool": [1, 8, 16, 32], "float": [16, 32, 64]}

TestStatus = enum.Enum("TestStatus", "PASS XFAIL UNSUPPORTED")


class _OnValues(NamedTuple):
    condition: str


class _Parser(argparse.ArgumentParser):
    """A file's command line says where to write and where Mesa is. Both are nowhere."""

    def parse_known_args(self, *_: Any, **__: Any) -> Any:
        given = {a.dest: os.devnull if a.default is None else a.default for a in self._actions}
        return argparse.Namespace(**given), []


def _type_sizes(type: str) -> list[int]:
    if bits := re.search(r"\d+", type):
        return [int(bits[0])]
    return list(_TYPE_SIZES.get(type, [1, 8, 16, 32, 64]))


class _Notes(ast.NodeTransformer):
    """Passes what may be a rule, or a list of them, through a function that notes its line."""

    def _noted(self, node: ast.expr, is_written: bool) -> ast.expr:
        details = [ast.Constant(node.lineno), ast.Constant(is_written)]
        call = ast.Call(ast.Name(_NOTE, ast.Load()), [node, *details], [])
        return ast.copy_location(call, node)

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        self.generic_visit(node)
        return self._noted(node, True) if isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return self._noted(node, False)


class MesaProgram:
    """Execute `code` in `names`, and then ask for the `passes`."""

    def __init__(self, text: str, file: str) -> None:
        self._file, self._is_python_2 = file, False
        try:
            tree = ast.parse(text, file)
        except SyntaxError:
            # `print x` becomes the tuple `print, x`, which evaluates x all the same.
            tree, self._is_python_2 = ast.parse(_PRINT_STATEMENT.sub(r"\1, ", text), file), True
        tree = ast.fix_missing_locations(_Notes().visit(tree))
        self.code = compile(tree, file, "exec", dont_inherit=True)
        self._lines: dict[int, tuple[object, int, bool]] = {}  # It keeps each object alive.
        self._passes: dict[str, list[object]] = {}
        self._modules = {
            "argparse": SimpleNamespace(**{**vars(argparse), "ArgumentParser": _Parser}),
            "nir_opcodes": SimpleNamespace(type_sizes=_type_sizes),
            "nir_algebraic": SimpleNamespace(
                AlgebraicPass=self._algebraic_pass,
                TestStatus=TestStatus,
                TransformCondExpr=_OnValues,
                ignore_exact=lambda *expression: expression,
            ),
        }
        own = {"__import__": self._import, "print": lambda *_, **__: None, _NOTE: self._note}
        if self._is_python_2:
            own["zip"] = lambda *columns: list(zip(*columns, strict=False))
        self.names: dict[str, object] = {
            "__name__": "__main__",
            "__file__": file,
            "__builtins__": {**vars(builtins), **own},
        }

    def _import(self, name: str, *args: Any, **kwargs: Any) -> object:
        return self._modules.get(name) or builtins.__import__(name, *args, **kwargs)

    def _note(self, value: object, line: int, is_written: bool) -> object:
        """A rule is where it is written, or else at the outermost call that makes it."""
        for each in value if type(value) is list else [value]:
            if type(each) is tuple and not self._lines.get(id(each), (None, 0, False))[2]:
                self._lines[id(each)] = each, line, is_written
        return value

    def _algebraic_pass(
        self, pass_name: str, transforms: Iterable[object], *_: Any, **__: Any
    ) -> SimpleNamespace:
        rules = list(transforms)
        if self._passes.setdefault(pass_name, rules) != rules:
            raise Error(f"another pass is already named {pass_name}")
        return SimpleNamespace(render=lambda *_, **__: "", render_tests=lambda *_, **__: "")

    def passes(self) -> dict[str, list[Transform]]:
        """Those that the file made, or else each list of rules that it left."""
        lists = self._passes or {
            name: value
            for name, value in self.names.items()
            if isinstance(value, list) and any(map(_looks_like_a_rule, value))
        }
        fields = {name: [self._fields(each) for each in rules] for name, rules in lists.items()}
        dialect = self._dialect([each["search"] for own in fields.values() for each in own])
        found = {
            name: [Transform(**each, dialect=dialect) for each in own]
            for name, own in fields.items()
        }
        for rule in (rule for own in found.values() for rule in own):
            try:
                with suppress(UnsupportedError):
                    _ = rule.sized  # Sizing it now finds what is malformed.
            except Error as error:
                raise Error(f"{rule.file}:{rule.line}: {error}") from None
        return found

    def _fields(self, rule: object) -> dict[str, Any]:
        _, line, _ = self._lines.get(id(rule), (None, 1, False))
        fields: dict[str, Any] = {"file": self._file, "line": line}
        try:
            if not isinstance(rule, tuple | list) or not _looks_like_a_rule(rule):
                raise Error(f"a rule is (search, replacement[, condition]), and not {rule!r:.60}")
            search, replace, *more = rule
            fields |= {"search": parse(search), "replace": parse(replace)}
            for extra in more:
                if isinstance(extra, TestStatus):
                    fields["status"] = extra.name
                elif isinstance(extra, _OnValues):
                    fields["on_values"] = " ".join(extra.condition.split())
                elif isinstance(extra, str) and "condition" not in fields:
                    fields["condition"] = " ".join(extra.split())
                else:
                    raise Error(f"{extra!r:.60} is neither a rule's one condition nor its status")
        except Error as error:
            raise Error(f"{self._file}:{line}: {error}") from None
        return fields

    def _dialect(self, searches: list[Tree]) -> Dialect:
        """Until late in 2018 a boolean had 32 bits, and at first so had all else."""
        every = [each for tree in searches for each in parts(tree)]
        if not (self._is_python_2 or any(map(_masks_a_float_by_a_boolean, every))):
            return Dialect()
        has_sizes = any(each.bits for each in every if not isinstance(each, Literal))
        return Dialect(32, frozenset([8, 16, 32, 64] if has_sizes else [32]))


def _masks_a_float_by_a_boolean(tree: Tree) -> bool:
    match tree:
        case Expression(opcode="iand", sources=(Name(bits=0) as mask, Literal(float()))):
            return "is_bool" in mask.helpers
    return False


def _looks_like_a_rule(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) >= 2 and isinstance(value[0], tuple)
