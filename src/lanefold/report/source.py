"""The user's Python: where each traced value was made, and the lines to show."""

from __future__ import annotations

import functools
import linecache

from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import Journal, Site
from lanefold.report.model import Place
from lanefold.trace.fields import Field

_LONGEST_EXPRESSION = 60


class Source:
    """A function that has no file has line numbers, but no text."""

    def __init__(self, journal: Journal) -> None:
        sites = dict.fromkeys(filter(None, journal.sites.values()))
        codes = sorted(
            {site.code for site in sites}, key=lambda c: (c.co_filename, c.co_firstlineno)
        )
        for file in {code.co_filename for code in codes}:
            linecache.checkcache(file)
        self._positions = functools.cache(lambda code: list(code.co_positions()))
        places = {site: self._place(site) for site in sites}
        self.fields: dict[Field, Place] = {
            field: places[site] for field, site in journal.sites.items() if site
        }

        self.lines: dict[Place, str] = {}
        for code in codes:
            last = max(end or 0 for _, end, _, _ in self._positions(code))
            for line in range(code.co_firstlineno, last + 1):
                text = linecache.getline(code.co_filename, line)
                self.lines[Place(code.co_filename, line)] = text.rstrip()

        self.nodes: dict[Node, Place] = {}
        for piece in journal.pieces:
            for element in piece:
                if place := self.fields.get(element.field):
                    self.nodes |= dict.fromkeys(walk([element.node], self.nodes), place)

    def _place(self, site: Site) -> Place:
        code = site.code
        line, last, start, stop = self._positions(code)[site.offset // 2]
        line = line or code.co_firstlineno
        text = linecache.getline(code.co_filename, line).encode()  # Columns count bytes.
        expression = text[start:stop].decode(errors="replace") if line == last else ""
        is_short = len(expression) <= _LONGEST_EXPRESSION and "`" not in expression
        return Place(code.co_filename, line, expression.strip() if is_short else "")
