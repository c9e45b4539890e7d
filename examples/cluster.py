"""Sharpens a large image in tiles, on a dask cluster. It needs dask[array,distributed].

The function is pickled as Python, and each worker compiles it once, for its own CPU.
"""

import dask.array as da
import numpy as np
from distributed import Client

import lanefold


@lanefold.jit
def sharpen(image):
    x = np.pad(image, 1, mode="edge").astype(np.int32)
    around = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    return lanefold.saturate(5 * x[1:-1, 1:-1] - around, np.uint8)


if __name__ == "__main__":
    image = np.random.default_rng(0).integers(0, 256, (2000, 3000), np.uint8)
    tiles = da.from_array(image, chunks=(500, 1000))
    # For a real cluster, give Client its scheduler's address. The workers need lanefold too.
    local = {"host": "127.0.0.1", "dashboard_address": None}
    any_port = {"dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, scheduler_kwargs=any_port, **local):
        result = tiles.map_overlap(sharpen, depth=1, boundary="none").compute()
    np.testing.assert_array_equal(result, sharpen.__wrapped__(image))
    print(f"{tiles.npartitions} tiles on 2 workers give NumPy's bits")
