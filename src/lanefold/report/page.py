"""A report as one HTML page, which needs nothing else and is of bounded size."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Generic, NamedTuple, TypeVar

import jinja2

from lanefold.analysis.facts import Facts
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.printer import format_heading, format_leaf
from lanefold.report import drawings
from lanefold.report.lineage import is_literal
from lanefold.report.model import MOST_UNITS, Code, Place, Report, Stage, Unit
from lanefold.rewrite.driver import Firing
from lanefold.rewrite.rule import BaseRule

T = TypeVar("T")

_MOST_VALUES, _MOST_IN_A_COLUMN = 6000, 400
_MOST_SOURCE, _MOST_OUTPUT, _MOST_ITEMS, _MOST_DRAWINGS = 400, 3000, 60, 5
_LONGEST_LINE, _LONGEST_OPERAND = 300, 32
_PLUMBING = (ops.BITCAST, ops.ROW, ops.FREEZE)


class Some(NamedTuple, Generic[T]):
    """The first of some items, and how many `more` there are."""

    shown: list[T]
    more: int


def some(items: Iterable[T], most: int = _MOST_ITEMS) -> Some[T]:
    listed = list(items)
    return Some(listed[:most], max(len(listed) - most, 0))


def _shortened(text: object, most: int = _LONGEST_LINE) -> str:
    whole = str(text)
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"


class Value(NamedTuple):
    """A row of a column. `id`, `operands` and `origins` are identifiers in the page."""

    id: str
    name: str
    type: str
    heading: str
    arguments: str
    range: str
    operands: list[str]
    origins: list[str]
    place: Place | None
    is_plumbing: bool
    is_new: bool
    is_root: bool


class Column(NamedTuple):
    name: str
    cost: float | None
    values: Some[Value]


class Fired(NamedTuple):
    stage: str
    identity: str
    home: str
    times: int
    example: str | None


class _Section:
    """A unit, in at most so many rows."""

    def __init__(self, number: int, unit: Unit, rows: int) -> None:
        self.id, self.unit, self._facts = f"u{number}", unit, Facts()
        stages = [*unit.stages, *filter(None, [unit.registers])]
        most = min(_MOST_IN_A_COLUMN, rows // len(stages))
        self._numbers: dict[Node, int] = {}  # A value keeps its name from column to column.
        self.ids: dict[Node, str] = {}  # Where each value is last shown.
        self.columns: list[Column] = []
        self.rules: list[Fired] = []
        before: dict[Node, str] = {}
        for stage in stages:
            shown = list(islice(stage.nodes, most))
            own = {n: f"{self.id}-{len(self.columns)}-{row}" for row, n in enumerate(shown)}
            values = [self._value(node, stage, own, before) for node in shown]
            cost = None if stage is unit.registers else sum(map(unit.cost, stage.nodes))
            self.columns.append(Column(stage.name, cost, Some(values, len(stage.nodes) - len(own))))
            self.rules += _fired(stage.name, stage.firings, before, own)
            self.ids |= own
            before = own
        self.costs = [column.cost for column in self.columns if column.cost is not None]
        self.source = _excerpt(unit.source, unit.stages[0].places.values())
        codes, more = some(unit.assembly, 2 * most)
        self.assembly = Some([_instruction(code, unit.last, before) for code in codes], more)
        layouts = drawings.layouts(unit.chosen) if unit.chosen else ()
        self.layouts = list(islice(layouts, _MOST_DRAWINGS))
        moving = {"Shuffles as read": stages[0]} if len(stages) > 1 and not unit.registers else {}
        self.shuffles = {
            title: list(islice(drawings.shuffles(stage.roots), _MOST_DRAWINGS))
            for title, stage in (moving | {"Shuffles": stages[-1]}).items()
        }

    def _name(self, node: Node) -> str:
        if is_literal(node):
            return _shortened(format_leaf(node), _LONGEST_OPERAND)
        return f"v{self._numbers.setdefault(node, len(self._numbers))}"

    def _range(self, node: Node) -> str:
        if node.type.is_float or node.type.bits == 1:
            return ""
        low, high, bits = self._facts.range(node)
        return "" if high - low == 2**bits - 1 else f"{low:,} … {high:,}"

    def _value(
        self, node: Node, stage: Stage, own: Mapping[Node, str], before: Mapping[Node, str]
    ) -> Value:
        is_leaf = node.op in ops.INPUTS
        arguments = [format_leaf(node)] * is_leaf + [*map(self._name, node.args)]
        return Value(
            own[node],
            self._name(node),
            str(node.type),
            _shortened(node.op.name if is_leaf else format_heading(node), _LONGEST_OPERAND),
            ", ".join(arguments),
            "" if stage is self.unit.registers else self._range(node),
            [own[arg] for arg in node.args if arg in own],
            [before[old] for old in stage.nodes[node] if old in before],
            stage.places.get(node),
            node.op in _PLUMBING,
            bool(before) and node not in before,
            node in stage.roots,
        )


def _instruction(
    code: Code, last: Stage, ids: Mapping[Node, str]
) -> tuple[str, list[str], Place | None]:
    """Its text, the values that it computes, and their place."""
    place = next((last.places[node] for node in code.nodes if node in last.places), None)
    return code.text.replace("\t", "  "), [ids[n] for n in code.nodes if n in ids], place


def _fired(
    stage: str, firings: Sequence[Firing], before: Mapping[Node, str], after: Mapping[Node, str]
) -> Iterable[Fired]:
    examples: dict[object, str | None] = defaultdict(lambda: None)
    for rule, old, new in firings:
        examples[rule] = examples[rule] or after.get(new) or before.get(old)
    for rule, times in Counter(each.rule for each in firings).items():
        home = ""
        if isinstance(rule, BaseRule):
            home = f"{'/'.join(PurePath(rule.file).parts[-2:])}:{rule.line}"
        yield Fired(stage, str(rule).replace(" -> ", " → "), home, times, examples[rule])


def _excerpt(lines: Mapping[Place, str], places: Iterable[Place]) -> Some[tuple[Place, str]]:
    """All lines, or else those from just before the first that is used."""
    used, listed = {place.whole_line for place in places}, list(lines.items())
    first = next((number for number, (place, _) in enumerate(listed) if place in used), 0)
    shown = listed[max(min(first - 3, len(listed) - _MOST_SOURCE), 0) :][:_MOST_SOURCE]
    return Some(shown, len(listed) - len(shown))


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lanefold.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Lists of identifiers must stay whole, so the templates escape those themselves.
        finalize=lambda value: _shortened(value) if type(value) is str else value,
    )
    environment.filters["some"] = some
    return environment.get_template("page.html")


def page(report: Report) -> str:
    units, more = some(report.units, MOST_UNITS)
    outputs = {title: text.expandtabs().splitlines() for title, text in report.outputs.items()}
    sections, rows = [], _MOST_VALUES
    for number, unit in enumerate(units):
        share = rows // min(len(units) - number, 3)
        sections.append(_Section(number, unit, share))
        rows -= sum(len(column.values.shown) for column in sections[-1].columns)
    numbers: dict[Place, int] = {}
    text = _template().render(
        report=report,
        sections=Some(sections, more),
        outputs={title: some(lines, _MOST_OUTPUT) for title, lines in outputs.items()},
        line_key=lambda place: numbers.setdefault(place.whole_line, len(numbers)),
    )
    return text.encode(errors="backslashreplace").decode()  # A file's name need not be UTF-8.
