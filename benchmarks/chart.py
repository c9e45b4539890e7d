"""Draws lanefold's speed-up over each peer, from the file that `run.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from results import Result

# A column's label, colour and marker.
PEERS = {
    "clang": ("clang", "#0072b2", "o"),
    "halide": ("Halide", "#d55e00", "s"),
    "narrowed": ("Halide, narrowed", "#e69f00", "D"),
    "numba": ("Numba", "#009e73", "^"),
    "by-hand": ("intrinsics by hand", "#000000", "x"),
}


def chart(results: list[Result], title: str) -> Figure:
    results = sorted(results, key=lambda each: each.speedup("lanefold", "best") or 0)
    figure = Figure(figsize=(8, 1.4 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    for column, (label, colour, marker) in PEERS.items():
        gains = [each.speedup("lanefold", column) for each in results]
        axes.plot(gains, [each.name for each in results], marker, color=colour, label=label, ms=5)
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(color="#e4e4e4")
    axes.set(
        title=title, xlabel="The peer's time over lanefold's. Left of the line, the peer wins."
    )
    axes.legend(loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    record = json.loads(options.results.read_text())
    results = [Result(name, each["us"]) for name, each in record["kernels"].items()]
    matplotlib.rcParams["svg.fonttype"] = "none"
    chart(results, f"{record['size']}, one core of {record['cpu']}").savefig(options.picture)


if __name__ == "__main__":
    main()
