"""Random kernels against NumPy, by whatever runs each target's code here."""

import numpy as np

from lanefold import targets
from tests import test_random_kernels as native
from tests.gpu import test_loops as amd
from tests.nvidia import comparing as nvidia
from tests.nvidia.running import interpreted
from tests.qemu import test_random as emulated

_X86 = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]
NATIVE = ["native", *(each for each in _X86 if targets.cpu(each).runs_here)]
EMULATED = [each for family in emulated.TARGETS.values() for each in family]
GPUS = [*amd.TARGETS, "sm_75", "sm_90"]
TARGETS = [*NATIVE, *EMULATED, *GPUS]


@np.errstate(all="ignore")
def check_kernel(make_calls, rng, target):
    calls = make_calls(rng)
    if target in NATIVE:
        rng.choice([native.check_calls, native.check_calls_as_large])(calls, rng, target)
    elif target in EMULATED:
        # The others may share the kernel of the largest, which has the fewest extents compiled in.
        *smaller, (function, args) = sorted(calls, key=lambda call: min(call[1][0].shape[:2]))
        emulated.check_call(function, _dense(args), target, [_dense(a) for _, a in smaller])
    elif target in amd.TARGETS:
        amd.check_calls(calls, rng, target)
    else:
        nvidia.check_calls(calls, rng, interpreted(target))
    return "passed"


def _dense(args):
    return nvidia.each_array(np.ndarray.copy, args)
