"""Random kernels under QEMU. `LANEFOLD_EXAMPLES=2000` tries more of them."""

import random

import numpy as np
import pytest

import lanefold
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout
from tests.test_random_kernels import DTYPES, EXAMPLES, random_array, random_kernel
from tests.trace.interpreter import assert_same

TARGETS = {"hexagon": [f"hexagon-v{n}" for n in (60, 62, 65, 66)], "aarch64": guest.ARM_TARGETS}
WIDTHS = {"hexagon": [33, 128, 256, 259, 300, 640], "aarch64": [5, 15, 17, 33, 64, 70, 131]}
LAYOUTS = [Layout(pad=True), Layout(at_end=True), Layout(pad=True, skew=1), Layout(step=-2)]


def check_call(function, args, target, more=()):
    """In each layout, and likewise with those of `more` arguments that the same kernel takes."""
    kernel, wanted = lanefold.compile(function, *args, target=target), []
    caller = Caller(kernel)
    fitting = [a for a in more if kernel._code.allocate(dict(zip("xyn", a, strict=True)))]
    for each in [args, *fitting]:
        expected = function(*each)
        expected = [*map(np.asarray, expected if isinstance(expected, tuple) else [expected])]
        for layout in LAYOUTS:
            caller.add(each, expected, layout)
            wanted.append(tuple(expected))
    for (status, results), expected in zip(caller.run(), wanted, strict=True):
        assert status == 0
        assert_same(tuple(results), expected)


@guest.needs_tools
@pytest.mark.parametrize("seed", range(EXAMPLES // 2))
@pytest.mark.parametrize("architecture", TARGETS)
@np.errstate(all="ignore")
def test_machine_code_gives_numpys_bits(architecture, seed):
    rng = random.Random(seed)
    dtypes, target = rng.choices(DTYPES, k=2), rng.choice(TARGETS[architecture])
    function, source = random_kernel(rng, dtypes)
    shape = rng.randrange(9, 22), rng.choice(WIDTHS[architecture])
    print(source, dtypes, shape, target)
    args = [*(random_array(rng, shape, dtype).copy() for dtype in dtypes), rng.randrange(128)]
    check_call(function, args, target)
