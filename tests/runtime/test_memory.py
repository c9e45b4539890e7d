"""A kernel that is dropped leaves nothing behind but entries in caches of a fixed size."""

import gc
import types
from collections import Counter

import numpy as np
import pytest
from llvmlite.binding.ffi import ObjectRef

import lanefold
from lanefold.ir.graph import Graph, Node

IMAGE = np.ones((8, 200), np.uint8)
KEPT_BY_A_LEAK = Node, Graph, ObjectRef, types.FunctionType, types.ModuleType


def kernel(weight):
    scope = {"np": np, "__name__": __name__, "TABLE": np.arange(256, dtype=np.uint8) ^ weight}
    exec(f"f = lambda a: TABLE[(a[1:].astype(np.int32) * {weight} + a[:-1]) >> 8]", scope)
    return scope["f"]


def alive():
    gc.collect()
    gc.collect()  # Finalizers that the first ran may have let go of more.
    return Counter(
        type(each) for each in gc.get_objects() if issubclass(type(each), KEPT_BY_A_LEAK)
    )


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda f: lanefold.jit(f)(IMAGE), id="jit"),
        pytest.param(lambda f: lanefold.compile(f, IMAGE).run(IMAGE), id="compile"),
        pytest.param(lambda f: lanefold.compile(f, IMAGE, target="neoverse-n1").object, id="cross"),
    ],
)
def test_live_objects_do_not_grow_with_the_number_of_kernels(use):
    for weight in (35, 37):  # Rules and tables load on first use.
        use(kernel(weight))
    before = alive()
    for weight in (39, 41, 43):
        use(kernel(weight))
    assert not alive() - before
