"""What can be counted of a kernel for an NVIDIA GPU without one, by the tests' PTX interpreter."""

import re
import sys
from collections.abc import Sequence

import numpy as np

import lanefold
from cache import HERE
from command import Case
from results import Result, cell, geomean, print_table, require_same_bits

sys.path.append(str(HERE.parent))
from tests.nvidia.assembling import assemble
from tests.nvidia.ptx import SECTOR, WARP
from tests.nvidia.running import Interpreted, placed

COLUMNS = ("PTX", "loaded", "in all", "registers", "spilled")
LEGEND = """\
PTX: instructions of all warps, times 32, for each element of the result (if summed, of the input)
loaded, in all: sectors that warps request, of a cache or of memory, over those that the arrays fill
registers, spilled (bytes): by ptxas, the most of any kernel that is launched"""


def measure(case: Case, target: str) -> dict[str, float]:
    args = [placed(each, 0) if isinstance(each, np.ndarray) else each for each in case.args]
    kernel = lanefold.compile(case.function, *args, target=target)
    interpreted, expected = Interpreted(kernel), np.asarray(case.function(*args))
    require_same_bits(interpreted(*args, out=placed(np.zeros_like(expected), 0)), expected)
    counts, report = interpreted.counts, assemble(kernel.asm, target)
    pattern = r"(?s)entry function '{}'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    used = [re.search(pattern.format(name), report) for name in interpreted.launches]
    elements = expected.size if expected.ndim > 1 else max(map(np.size, args))
    read = sum(each.nbytes for each in interpreted.inputs)
    loaded = SECTOR * sum(each.loaded_sectors for each in counts)
    stored = SECTOR * sum(each.stored_sectors for each in counts)
    return {
        "PTX": WARP * sum(each.instructions for each in counts) / elements,
        "loaded": loaded / read,
        "in all": (loaded + stored) / (read + expected.nbytes),
        "registers": max(int(each[2]) for each in used),
        "spilled": max(int(each[1]) for each in used),
    }


def count(cases: Sequence[Case], target: str) -> list[Result]:
    results, table = [Result(case.name) for case in cases], [["kernel", *COLUMNS, ""]]
    for case, result in zip(cases, results, strict=True):
        with result.attempt("lanefold"):
            result.costs = measure(case, target)
            *ratios, registers, spilled = result.costs.values()
            table.append([case.name, *map(cell, ratios), str(registers), str(spilled), ""])
    means = (cell(geomean([each.cost(column) for each in results])) for column in COLUMNS[:3])
    print_table([*table, ["geomean", *means, "", "", ""]])
    print(LEGEND)
    return results
