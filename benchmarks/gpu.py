"""Times NumPy kernels on an NVIDIA GPU, beside jax.jit, CuPy and a copy of as many bytes.

Each runs at the given size, and again one column narrower, where few rows are aligned. With --model
it needs no GPU, and counts what the PTX does. The exit status is 1 if lanefold ever failed.
"""

import dataclasses
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import command
import lanefold
from command import Case
from lanefold import targets
from results import Result, cell, geomean, one_line, print_table, require_same_bits

SIZE, MODEL_SIZE = (8192, 16384), (64, 16384)
CALLS, ROUNDS = 20, 15
COLUMNS = ("copy", "lanefold", "jax", "cupy")


def microseconds(call: Callable[[], Any], wait: Callable[[Any], Any]) -> float:
    """Calls are queued back to back, so the host's share counts only where the GPU waits for it."""
    times = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for _ in range(CALLS - 1):
            call()
        wait(call())
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times[1:])


def measure(case: Case) -> Result:
    """Each contender allocates its result, as its users would have it do."""
    import cupy

    import jax_peer

    def timed(call: Callable[[], Any]) -> float:
        return microseconds(call, lambda _: cupy.cuda.runtime.deviceSynchronize())

    result, expected = Result(case.name), np.asarray(case.function(*case.args))
    args = [cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in case.args]
    functions = {
        "lanefold": lanefold.jit(case.function),
        "cupy": command.with_numpy_as(cupy, case.function),
    }
    for name, function in functions.items():
        with result.attempt(name):
            require_same_bits(function(*args).get(), expected)
            result.costs[name] = timed(partial(function, *args))
    # A copy of half the kernel's bytes reads and writes as many as the kernel does in all.
    half = sum(np.asarray(each).nbytes for each in (*case.args, expected)) // 2
    source, target = cupy.ones(half, np.uint8), cupy.empty(half, np.uint8)
    result.costs["copy"] = timed(partial(target.data.copy_from_device_async, source.data, half))
    cupy.get_default_memory_pool().free_all_blocks()
    with result.attempt("jax"):
        call = jax_peer.queued(case.function, case.args, "cuda")
        require_same_bits(np.asarray(call()), expected)
        result.costs["jax"] = microseconds(call, lambda last: last.block_until_ready())
    return result


def is_stencil(case: Case, size: Sequence[int]) -> bool:
    """Whether its first argument has a few more rows and columns than the result."""
    return all(0 < a - b < 16 for a, b in zip([*np.shape(case.args[0]), 0], size, strict=False))


def compare(cases: Sequence[Case], size: Sequence[int]) -> list[Result]:
    results = [measure(case) for case in cases]
    table = [["kernel", *(f"{each} us" for each in COLUMNS), "over copy", "vs jax", ""]]
    for each in results:
        ratios = each.speedup("copy", "lanefold"), each.speedup("lanefold", "jax")
        numbers = [*map(cell, map(each.cost, COLUMNS)), *(cell(ratio, "x") for ratio in ratios)]
        table.append([each.name, *numbers, "FAILED" * each.failed("lanefold")])
    print_table(table)
    for column in COLUMNS[1:]:
        summarize(f"{column}, time over the copy's", [r.speedup("copy", column) for r in results])
    stencils = [r for r, case in zip(results, cases, strict=True) if is_stencil(case, size)]
    summarize("lanefold vs jax, stencils", [r.speedup("lanefold", "jax") for r in stencils])
    return results


def summarize(title: str, ratios: Sequence[float | None]) -> None:
    print(f"{title}: geomean {cell(geomean(ratios), 'x')} on {sum(map(bool, ratios))} kernels")


def main() -> int:
    parser = command.parser(__doc__, size=None, least_height=16)
    gpus = [*targets.FAMILIES["nvptx64"].features]
    parser.add_argument("--model", nargs="?", const="sm_90", choices=gpus, metavar="GPU")
    options = parser.parse_args()
    height, width = options.size or (MODEL_SIZE if options.model else SIZE)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Else JAX takes most memory.
    if options.model:
        import gpu_model

        machine = f"{options.model}, counts and not times"
    else:
        import cupy

        machine = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()

    sizes: dict[str, list[Result]] = {}
    for options.size in (height, width), (height, width - 1):
        cases = command.chosen_cases(parser, options, needs_clang=False)
        size = "x".join(map(str, options.size))
        print(f"\n{size} on {machine}", flush=True)
        sizes[size] = (
            gpu_model.count(cases, options.model) if options.model else compare(cases, options.size)
        )
        for result in sizes[size]:
            for name, reason in result.errors.items():
                print(f"left out: {result.name}, {name}: {one_line(reason)}")
    if options.json:
        record = {"machine": machine, "sizes": sizes}
        options.json.write_text(json.dumps(record, indent=1, default=dataclasses.asdict) + "\n")
    return int(any(result.failed("lanefold") for each in sizes.values() for result in each))


if __name__ == "__main__":
    sys.exit(main())
