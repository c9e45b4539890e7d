"""Lays recipes out as the tables that `c/tables.h` describes. Equal entries are stored once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import TypeVar

from lanefold.errors import Error
from lanefold.generate import text
from lanefold.generate.recipe import (
    CONST,
    EVALUATED,
    MOST,
    OPAQUE,
    Check,
    HostOp,
    Kind,
    Recipe,
    Step,
)
from lanefold.generate.tree import State
from lanefold.ir.ops import Flag
from lanefold.rewrite.rule import BaseRule

Key = TypeVar("Key", bound=Hashable)

_PRIMITIVES = {name: number for number, name in enumerate(EVALUATED)}


class _Numbering(dict[Key, int]):
    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]


def _hash(name: str) -> int:
    """As in `lf_opcode_of`."""
    value = 0
    for byte in name.encode(errors="backslashreplace"):
        value = (value * 33 + byte) % 2**32
    return value


def _row(fields: Iterable[object]) -> str:
    return "{" + ",".join(map(str, fields)) + "},"


def _array(declaration: str, lines: Iterable[str]) -> str:
    return f"static const {declaration}[] = {{\n" + "\n".join(lines) + "\n};\n"


def _packed(entries: Sequence[str], each: int) -> Iterator[str]:
    return ("".join(entries[i : i + each]) for i in range(0, len(entries), each))


def _strings(name: str, strings: Iterable[str]) -> str:
    return _array(f"char *const {name}", [*(f"{text.string(s)}," for s in strings), "NULL"])


class Tables:
    """Each is padded: C allows no empty array, and GCC warns of one too short for any use."""

    def __init__(self) -> None:
        self.opcodes: _Numbering[HostOp] = _Numbering({OPAQUE: 0, CONST: 1})
        self.options: _Numbering[str] = _Numbering()
        self.questions: _Numbering[str] = _Numbering()
        self._files: _Numbering[str] = _Numbering()
        self._parts: _Numbering[tuple[int, ...]] = _Numbering()
        self._checks: _Numbering[tuple[int | str, ...]] = _Numbering()
        self._steps: dict[tuple[Step, bool], int] = {}
        self._lists: list[int] = [0] * (MOST + 1)
        self._list_places: dict[tuple[int, ...], int] = {(): 0}
        self._constants: list[int] = [0, 0, 0]
        self._constant_places: dict[tuple[int, ...], int] = {}
        self._rules: list[str] = []
        self._rule_count = 0
        self._states = [(0, 0, 0)]
        self._most = Counter({"CANDIDATES": 2, "PARTS": 2, "STEPS": 2})

    def add_pass(self, rules: Iterable[tuple[BaseRule, Sequence[Recipe]]]) -> int:
        """Returns its first state."""
        root, by_root = State(), Counter[HostOp]()
        for rule, recipes in rules:
            self._rules.append(text.comment(f"{rule.line}: {rule}"))
            for recipe in recipes:
                root.add(recipe.pattern, self._rule_count)
                by_root[recipe.pattern[0].op] += 1
                self._add_rule(rule, recipe)
        self._allow("CANDIDATES", max(by_root.values(), default=0))
        return self._state(root)

    def _allow(self, what: str, count: int) -> None:
        self._most[what] = max(self._most[what], count)

    def _add_rule(self, rule: BaseRule, recipe: Recipe) -> None:
        self._allow("PARTS", len(recipe.pattern) + len(recipe.replacement))
        alternatives = [self._list(map(self._need, sorted(each))) for each in rule.alternatives]
        fields = (
            self._list(map(self._part, recipe.pattern)),
            self._list(map(self._check, recipe.checks)),
            self._list(map(self._part, recipe.replacement)),
            recipe.result,
            self._list(recipe.lenders),
            self._list(alternatives),
            self._files[rule.file],
            rule.line,
            int(rule.always),
        )
        self._rules.append(_row(fields))
        self._rule_count += 1

    def _need(self, need: str) -> int:
        return 2 * self.options[need.removeprefix("!")] + need.startswith("!")

    def _list(self, elements: Iterable[int]) -> int:
        key = tuple(elements)
        if key not in self._list_places:
            self._list_places[key] = len(self._lists)
            self._lists += len(key), *key
        return self._list_places[key]

    def _constant(self, patterns: tuple[int, ...]) -> int:
        if patterns not in self._constant_places:
            self._constant_places[patterns] = len(self._constants)
            self._constants += patterns
        return self._constant_places[patterns]

    def _part(self, step: Step, *, in_test: bool = False) -> int:
        if (known := self._steps.get((step, in_test))) is not None:
            return known
        kind, (bits, choices, like, lanes, typing), op, sources, values, flags = step
        is_primitive = in_test and kind is Kind.OPERATION
        if op == CONST:
            data = self._constant(values)
        else:
            data = values[0] if in_test and values else self._list(values)
        head = int(kind), int(typing), flags // Flag.nnan, choices, bits, like, lanes
        opcode = _PRIMITIVES[op.name] if is_primitive else self.opcodes[op]
        self._steps[step, in_test] = self._parts[*head, opcode, self._list(sources), data]
        return self._steps[step, in_test]

    def _check(self, check: Check) -> int:
        self._allow("STEPS", max(map(len, check.tests), default=0))
        tests = [self._list([self._part(s, in_test=True) for s in test]) for test in check.tests]
        question, subjects = self.questions[check.question], self._list(check.subjects)
        inputs = self._list(check.inputs)
        return self._checks[self._list(tests), inputs, question, subjects, f"'{check.kind}'"]

    def _state(self, state: State) -> int:
        after = {op: self._state(each) for op, each in state.edges.items()}
        edges = dict(sorted((self.opcodes[op], each) for op, each in after.items() if op))
        listed = self._list([*edges, *edges.values()])
        self._states.append((listed, after.get(None, 0), self._list(state.rules)))
        return len(self._states) - 1

    def _by_hash(self) -> list[int]:
        (name, count), *_ = Counter(op.name for op in self.opcodes).most_common()
        if count > 1:
            raise Error(f"the host would know {count} different operations as {name}: rename one")
        places = [0] * (4 << len(self.opcodes).bit_length())
        for op, number in list(self.opcodes.items())[1:]:
            place = _hash(op.name)
            while places[place % len(places)]:
                place += 1
            places[place % len(places)] = number
        return places

    def declarations(self) -> str:
        numbers = [len(self._lists), len(self._constants), len(self._states), *self._lists]
        largest = max([*numbers, *map(max, self._parts), self._most["PARTS"]])
        limits = ", ".join(f"LF_MOST_{what} = {count}" for what, count in self._most.items())
        primitives = _packed([f" LF_{name.upper()}," for name in _PRIMITIVES], 9)
        return (
            f"typedef uint{16 if largest < 2**16 else 32}_t lf_index;\nenum {{ {limits} }};\n"
            + "\n   ".join(["enum {", *primitives])
            + "\n};\n"
        )

    def definitions(self) -> str:
        def rows(entries: Iterable[Iterable[object]], fields: int, each: int) -> Iterator[str]:
            return _packed([*map(_row, entries), _row([0] * fields)], each)

        opcodes = [(text.string(o.name), o.source_count, int(o.commutative)) for o in self.opcodes]
        return "\n".join(
            [
                _array("lf_opcode lf_opcodes", rows(opcodes, 3, 4)),
                _array("lf_index lf_by_hash", _packed([f"{n}," for n in self._by_hash()], 32)),
                _strings("lf_options", self.options),
                _strings("lf_questions", self.questions),
                _strings("lf_files", (PurePath(file).name for file in self._files)),
                _array("uint64_t lf_constants", _packed([f"{n:#x}u," for n in self._constants], 5)),
                _array("lf_index lf_lists", _packed([f"{n}," for n in self._lists], 16)),
                _array("lf_part lf_parts", rows(self._parts, 10, 3)),
                _array("lf_check lf_checks", rows(self._checks, 5, 4)),
                _array("lf_rule lf_rules", [*self._rules, _row([0] * 9)]),
                _array("lf_state lf_states", rows(self._states, 3, 5)),
            ]
        )
