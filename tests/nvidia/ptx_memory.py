"""The global memory of one launch, which knows who may touch each byte and who has."""

import ctypes

import numpy as np

from tests.nvidia.ptx_arithmetic import Fault

_NOBODY, _SEVERAL = -1, -2


def refuse(is_wrong, addresses, cause):
    """`is_wrong` has a row for each of `addresses`."""
    if is_wrong.any():
        raise Fault(f"{cause}, at {addresses[np.nonzero(is_wrong)[0][0]]:#x}")


class Memory:
    """Works on a copy of `regions`, until `write_back`."""

    def __init__(self, regions):
        regions, spans = sorted(each for each in regions if each[0] < each[1]), [[0, 0]]
        for start, stop, _ in regions:
            if start <= spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], stop)
            else:
                spans.append([start, stop])
        self._starts, self._stops = np.array(spans, np.int64).T
        self._places = np.cumsum([0, *(self._stops - self._starts)])
        contents = (ctypes.string_at(start, stop - start) for start, stop in spans[1:])
        self._bytes = np.frombuffer(bytearray().join(contents), np.uint8)
        self._is_cached, self._is_writable = np.zeros((2, len(self._bytes)), bool)
        self._writers = np.full(len(self._bytes), _NOBODY, np.int32)
        self._outputs = [
            (start, self._find(np.array([start]), 1).item(), stop - start)
            for start, stop, is_writable in regions
            if is_writable
        ]
        for _, place, size in self._outputs:
            self._is_writable[place : place + size] = True

    def _find(self, addresses, size):
        span = np.searchsorted(self._starts, addresses, "right") - 1
        is_outside = (span < 1) | (addresses > self._stops[span] - size)
        refuse(is_outside, addresses, f"an access of {size} bytes outside the arrays")
        return (addresses - self._starts[span] + self._places[span])[:, None] + np.arange(size)

    def load(self, threads, addresses, size, is_cached):
        places = self._find(addresses, size)
        writers = self._writers[places]
        if (is_stored := writers != _NOBODY).any():
            refuse(is_stored & is_cached, addresses, "ld.global.nc of what this launch stores")
            is_foreign = is_stored & (writers != threads[:, None])
            refuse(is_foreign, addresses, "a load of what another thread stores")
        if is_cached:
            self._is_cached[places] = True
        return self._bytes[places]

    def store(self, threads, addresses, values):
        places, threads = self._find(addresses, values.shape[1]), threads[:, None]
        refuse(~self._is_writable[places], addresses, "a store to a read-only array")
        refuse(self._is_cached[places], addresses, "a store to what ld.global.nc reads")
        writers, before = self._writers[places], self._bytes[places]
        self._bytes[places], self._writers[places] = values, threads
        is_shared = (writers != _NOBODY) & (writers != threads)
        clashes = is_shared & (before != values) | (self._bytes[places] != values)
        if clashes.any():
            i = clashes.any(axis=1).argmax()
            other = (before if is_shared[i].any() else self._bytes[places])[i]
            both = " and ".join(each.tobytes().hex() for each in (values[i], other))
            refuse(clashes, addresses, f"two threads store different values, {both}")
        self._writers[places[is_shared | (self._writers[places] != threads)]] = _SEVERAL

    def write_back(self):
        for start, place, size in self._outputs:
            ctypes.memmove(start, self._bytes.ctypes.data + place, size)
