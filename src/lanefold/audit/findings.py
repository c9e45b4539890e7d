"""Everything that is reported of a rule, and the file in which a project accepts some of it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lanefold.audit.cycles import Cycles
from lanefold.audit.examples import index_of
from lanefold.audit.overlaps import overlap
from lanefold.errors import Error
from lanefold.proof import Result, Verdict
from lanefold.rewrite.rule import BaseRule

# Each kind of finding and its heading, in the order of a report.
KINDS = {
    "refuted": "Refuted",
    "undeclared": "Inexact, by freedoms that they do not declare",
    "tested": "Tested only",
    "unsupported": "Unsupported",
    "vacuous": "Never applied",
    "duplicate": "Duplicates",
    "shadowed": "Shadowed by earlier rules",
    "cycle": "Cycles",
}
_BASELINE_HEADER = "# Accepted findings of `lanefold prove`: a kind and a rule on each line.\n"


class Finding(NamedTuple):
    """`text` is what a report says. `others` are the rules that take part."""

    kind: str
    rule: BaseRule
    text: str
    others: Sequence[BaseRule] = ()

    @property
    def entry(self) -> str:
        """Its line in a baseline, which stays the same when the rule moves."""
        return " ".join(f"{self.kind}: {self.rule}".split())


def of_result(result: Result) -> Iterator[Finding]:
    if result.is_undeclared:
        yield Finding("undeclared", result.rule, str(result))
    elif result.verdict not in (Verdict.PROVED, Verdict.INEXACT):
        yield Finding(result.verdict.value, result.rule, str(result))
    elif result.vacuous:
        yield Finding("vacuous", result.rule, str(result))


def _among(kind: str, rule: BaseRule, relation: str, others: Sequence[BaseRule]) -> Finding:
    lines = [f"  {relation} line {other.line}: {other}" for other in others]
    text = "\n".join([f"{rule.file}:{rule.line}: {kind}: {rule}", *lines])
    return Finding(kind, rule, text, others)


def of_pass(rules: Sequence[BaseRule], chosen: Container[BaseRule]) -> Iterator[Finding]:
    """How the `chosen` rules of a pass get on with the rest of it."""
    index, order = index_of(rules), {rule: place for place, rule in enumerate(rules)}
    cycles, reported = Cycles(index), set[tuple[BaseRule, ...]]()
    for rule in (each for each in rules if each in chosen):
        if hidden := overlap(rule, index, order):
            kind, relation = ("duplicate", "of") if hidden.is_duplicate else ("shadowed", "by")
            yield _among(kind, rule, relation, hidden.earlier)
            continue
        for members, options in cycles.starting_at(rule):
            if members not in reported and (own := [each for each in members if each in chosen]):
                reported.add(members)
                finding = _among("cycle", own[0], "with", [m for m in members if m is not own[0]])
                under = f"\n  under {', '.join(sorted(options))}" if options else ""
                yield finding._replace(text=finding.text + under)


def read_baseline(path: Path) -> set[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise Error(f"{path}: {getattr(error, 'strerror', error)}") from None
    entries = set()
    for number, line in enumerate(lines, 1):
        if (entry := " ".join(line.split())) and not entry.startswith("#"):
            if entry.partition(": ")[0] not in KINDS:
                raise Error(f"{path}:{number}: a line starts with one of {', '.join(KINDS)}")
            entries.add(entry)
    return entries


def baseline_text(findings: Iterable[Finding]) -> str:
    return _BASELINE_HEADER + "".join(f"{entry}\n" for entry in sorted({f.entry for f in findings}))
