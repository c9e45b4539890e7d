"""What `Kernel.explain` returns."""

from __future__ import annotations

import functools
import html
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self


class Explanation(str):
    """A line for each loop nest, and then any findings. A notebook shows it as a page."""

    _page: Callable[[], str]

    def __new__(cls, text: str, page: Callable[[], str]) -> Self:
        self = super().__new__(cls, text)
        self._page = page
        return self

    @functools.cached_property
    def html(self) -> str:
        """The whole page, which needs no other file."""
        return self._page()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # Without `allow-same-origin`, neither the page nor the notebook can reach the other.
        return (
            '<iframe sandbox="allow-scripts" title="lanefold explain" '
            'style="width: 100%; height: 44rem; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy is plain text: the page needs the compiler's graphs."""
        return str, (str(self),)
