"""The kinds of case. Each check returns a word for what happened, and raises on a fault."""

import functools
import random
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

from tests.soak import functions, kernels, reader, rule_data
from tests.soak.fixed_point import fixed_point_calls
from tests.test_random_kernels import random_calls


class Seeded(NamedTuple):
    """A case is a target and a seed."""

    check: Callable[[random.Random, str], str]
    targets: Sequence[str] = kernels.TARGETS

    def run(self, target, seed):
        return self.check(random.Random(seed), target)


# A module here is a kind whose cases are bytes, which atheris varies to reach new code in MODULES.
KINDS: dict[str, Seeded | ModuleType] = {
    "kernels": Seeded(functools.partial(kernels.check_kernel, random_calls)),
    "fixed-point": Seeded(functools.partial(kernels.check_kernel, fixed_point_calls)),
    "random-ir": Seeded(functions.check_random),
    "mutated-ir": Seeded(functions.check_mutated),
    "reader": reader,
    "rules": rule_data,
}
