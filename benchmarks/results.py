"""What each contender cost or why it failed, and how such results are compared and printed."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

PEERS = ("clang", "halide")


@dataclass
class Result:
    """One kernel's results. Contenders are named by column, or "halide/SCHEDULE"."""

    name: str
    costs: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def fastest(self, column: str) -> str | None:
        columns = PEERS if column == "best" else (column,)
        names = [name for name in self.costs if name.partition("/")[0] in columns]
        return min(names, key=self.costs.__getitem__, default=None)

    @property
    def schedule(self) -> str:
        return (self.fastest("halide") or "/-").partition("/")[2]

    def cost(self, column: str) -> float | None:
        name = self.fastest(column)
        return self.costs[name] if name else None

    def speedup(self, column: str, over: str) -> float | None:
        ours, theirs = self.cost(column), self.cost(over)
        return theirs / ours if ours and theirs else None

    def failed(self, column: str) -> bool:
        return self.cost(column) is None and any(name.startswith(column) for name in self.errors)

    def fail(self, name: str, reason: str) -> None:
        self.errors[name] = reason
        self.costs.pop(name, None)

    @contextmanager
    def attempt(self, *names: str) -> Iterator[None]:
        """Records an exception as the failure of these contenders."""
        try:
            yield
        except Exception as error:
            for name in names:
                self.fail(name, describe(error))


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def require_same_bits(actual: np.ndarray, expected: np.ndarray) -> None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise ValueError(
            f"gives {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        )
    if actual.tobytes() != expected.tobytes():
        raise ValueError(f"bits differ from NumPy ({np.sum(actual != expected)} unequal elements)")


def geomean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def cell(value: float | None, suffix: str = "") -> str:
    return "-" if value is None else f"{value:.{1 if value >= 100 else 2}f}{suffix}"


def lanefold_speedups(results: Sequence[Result]) -> dict[str, float | None]:
    """The geomeans ``over_clang``, ``over_halide`` and ``over_best``."""
    return {
        f"over_{peer}": geomean([result.speedup("lanefold", peer) for result in results])
        for peer in (*PEERS, "best")
    }


def one_line(message: str) -> str:
    return " ".join(message.split())[:300]


def print_table(table: Sequence[Sequence[str]]) -> None:
    """Each row is a name, some numbers and a remark."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *numbers, remark in table:
        print(name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), remark, sep="  ")
