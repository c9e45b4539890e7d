"""`lanefold bench`: checks a function's bits, and times it beside NumPy."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import typer

import lanefold
from lanefold.cli import options
from lanefold.cli.exits import REFUTED, reporting_errors

if TYPE_CHECKING:
    from lanefold.cli.example import Fill

_BATCH_SECONDS = 2e-3
_TOTAL_SECONDS = 0.5
_LEAST_ROUNDS = 3
_ADVICE = "Arrays are filled with random values; --arg FILE.npy gives your own."


@reporting_errors()
def bench(
    function: options.Function,
    arguments: options.Arguments = None,
    target: options.Target = None,
    fastmath: options.Fastmath = False,
    overrides: options.Options = None,
) -> None:
    """Check a function's compiled bits, and time it beside NumPy."""
    import numpy as np

    from lanefold import targets
    from lanefold.cli.example import load
    from lanefold.runtime.compare import difference

    example = load(function, arguments or [], _random_fill(), target, fastmath, overrides)
    plain, args, kwargs = example.function, example.args, example.kwargs
    expected = example.in_numpy(_ADVICE)

    target, fastmath, _ = example.settings
    fast = lanefold.jit(plain, **example.keywords)
    with np.errstate(all="ignore"):
        first_call = _seconds(lambda: fast(*args, **kwargs), 1)
        fault = difference(fast(*args, **kwargs), expected, fastmath=fastmath)
        typer.echo(f"{function} on {targets.cpu(target).name}")
        if fault:
            typer.echo(f"  DIFFERS: {fault}")
            raise typer.Exit(REFUTED)
        theirs, ours = _least_times([lambda: plain(*args, **kwargs), lambda: fast(*args, **kwargs)])
    rows = {
        "result": "close to NumPy's (fastmath)" if fastmath else "exact: NumPy's bits",
        "first call": _duration(first_call),
        "NumPy": _duration(theirs),
        "lanefold": _duration(ours),
        "speed-up": f"{theirs / ours:.1f}x",
    }
    for label, value in rows.items():
        typer.echo(f"  {label:12}{value}")


def _random_fill() -> "Fill":
    """Integers take their whole range, and floats lie in [0, 1]."""
    import numpy as np

    generator = np.random.default_rng(0)

    def fill(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        if dtype.kind == "f":
            return generator.random(shape).astype(dtype)
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return generator.integers(low, high, shape, dtype, endpoint=True)

    return fill


def _seconds(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def _least_times(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that noise hits all alike."""
    least = [_seconds(call, 1) for call in calls]
    rounds, deadline = 0, time.perf_counter() + _TOTAL_SECONDS
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        least = [
            min(best, _seconds(call, math.ceil(_BATCH_SECONDS / best)))
            for call, best in zip(calls, least, strict=True)
        ]
        rounds += 1
    return least


def _duration(seconds: float) -> str:
    units = ("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)
    unit, size = next(((unit, size) for unit, size in units if seconds >= size), units[-1])
    return f"{seconds / size:.4g} {unit}"
