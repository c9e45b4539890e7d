"""Jitted functions under dask, and on a cluster of local processes."""

import os
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
from dask.tokenize import tokenize
from distributed import Client

import lanefold

IMAGE = np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8)
NOTEBOOK = """
import numpy as np
import lanefold

WEIGHT = 2

@lanefold.jit
def across(x):
    return x[:, :-2] + WEIGHT * x[:, 1:-1] + x[:, 2:]

@lanefold.jit
def blur(image):
    return across(across(np.pad(image, 1, mode="edge").astype(np.uint16)).T).T

def watch():
    from lanefold.runtime import jit

    make, jit.made = jit.Specialization, []
    jit.Specialization = lambda *a, **k: jit.made.append(k["most_threads"]) or make(*a, **k)

def threads_of_each_compilation():
    from lanefold.runtime import jit

    return jit.made
"""


def notebook():
    exec(NOTEBOOK, cells := {"__name__": "__main__"})
    return cells


def tiled(function):
    return da.from_array(IMAGE, chunks=(50, 100)).map_overlap(function, depth=1, boundary="none")


def test_map_overlap_compiles_once_in_each_worker_and_leaves_the_cores_to_dask(tmp_path):
    cells = notebook()
    settings = {"temporary-directory": str(tmp_path), "distributed.worker.profile.enabled": False}
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # It serves HTTP regardless.
    with dask.config.set(settings), Client(n_workers=2, processes=True, **local) as client:
        client.run(cells["watch"])
        for rounds, cells["WEIGHT"] in enumerate([2, 5], 1):
            expected = cells["blur"].__wrapped__(IMAGE)
            np.testing.assert_equal(tiled(cells["blur"]).compute(), expected)
            made = client.run(cells["threads_of_each_compilation"]).values()
            assert 1 <= max(map(len, made)) <= rounds
        threads = int(os.environ.get("LANEFOLD_THREADS") or os.environ.get("OMP_NUM_THREADS") or 1)
        assert max(max(each, default=1) for each in made) <= threads


@pytest.mark.parametrize("name", ["blur", "across"])
def test_dask_infers_the_dtype_from_empty_arrays_as_for_the_plain_function(name):
    fast = notebook()[name]
    with warnings.catch_warnings(action="error"):
        ours, plain = tiled(fast), tiled(fast.__wrapped__)
    assert (ours.dtype, ours._meta.shape) == (plain.dtype, plain._meta.shape)


def test_a_task_is_named_by_the_function_and_by_all_that_decides_its_result():
    first, second = notebook(), notebook()
    blur, name = first["blur"], tiled(first["blur"]).name
    blur(IMAGE)
    assert name == tiled(blur).name == tiled(second["blur"]).name
    assert da.from_array(IMAGE).map_blocks(blur).name.startswith("blur-")
    second["WEIGHT"] = 3
    functions = blur, second["blur"], first["across"], lanefold.jit(blur, fastmath=True)
    assert len({tokenize(each, ensure_deterministic=True) for each in functions}) == 4
