import enum
import gc
import inspect
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.runtime import jit as jit_module


def add(a, b):
    """Adds."""
    return a + b


def scale(x, gain=3, *, bias=1):
    return x * gain + bias


def compilations(fast):
    return len(fast.compiler.entries)


def test_one_compilation_serves_all_sizes_and_strides(agrees, image):
    fast = lanefold.jit(add)
    agrees(fast, image(40, 100), image(40, 100))
    agrees(fast, image(33, 257), image(33, 257))
    agrees(fast, image(70, 50).T, image(50, 140)[::-1, ::2])
    assert compilations(fast) == 1


def test_other_dtypes_and_ranks_compile_again(agrees, image):
    fast = lanefold.jit(add)
    for _ in range(2):
        agrees(fast, image(100), image(100))
        agrees(fast, image(100, dtype=np.int8), image(100))
        agrees(fast, image(30, 100), image(100))
    assert compilations(fast) == 3


def test_equal_dtypes_share_an_entry(slow_calls, image, same):
    fast, x = lanefold.jit(add), image(100, dtype=np.int64)
    fast(x, x)
    same(fast(x.astype(np.longlong), x.astype(np.dtype("i8", metadata={"a": 1}))), x + x)
    assert len(slow_calls) == 1


def test_every_way_of_writing_a_call_shares_the_kernel(agrees, image):
    fast, x = lanefold.jit(scale), image(100, dtype=np.int32)
    agrees(fast, x)
    agrees(fast, x, 5)
    agrees(fast, x, bias=7)
    agrees(fast, x, gain=7)
    agrees(fast, bias=9, gain=2, x=x)
    agrees(fast, gain=9, bias=2, x=x)
    assert compilations(fast) == 1


def test_keywords_that_are_not_interned(image, same):
    fast, x = lanefold.jit(scale), image(100, dtype=np.int32)
    for _ in range(2):
        out = np.empty_like(x)
        assert fast(x, **{"".join("gain"): 2, "".join("out"): out}) is out
        same(out, scale(x, 2))


def test_variadic_functions(agrees, image):
    fast = lanefold.jit(lambda *planes, **more: sum(planes) - more["minus"])
    agrees(fast, image(99), image(99), minus=image(99))
    agrees(fast, image(99), image(99), image(99), minus=image(99))


def test_a_wrong_call_is_a_type_error(image):
    with pytest.raises(TypeError, match=r"add\(\).*'b'"):
        lanefold.jit(add)(image(3))


@pytest.mark.parametrize(
    "values",
    [
        (3, -4),
        (0.5, -1e300),
        (np.bool_(True), np.bool_(False)),
        (np.uint8(200), np.uint8(1)),
        (np.int16(-300), np.int16(2)),
        (np.uint64(2**63 + 1), np.uint64(7)),
        (np.float16(1.5), np.float16(-3)),
        (np.float32(0.1), np.float32(7)),
        (np.float64(0.1), np.float64(7)),
        (np.array(3, np.int16), np.array(-9, np.int16)),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_numbers_are_run_time_values(agrees, image, values):
    fast = lanefold.jit(lambda x, k: x * k)
    for value in values:
        agrees(fast, image(100, dtype=np.int16), value)
    assert compilations(fast) == 1


def test_numbers_of_different_types_are_told_apart(agrees, image):
    fast = lanefold.jit(add)
    for value in (1, 1.0, True, False, np.int64(1), enum.IntEnum("Level", "LOW").LOW, 1):
        agrees(fast, image(100), value)


def test_an_integer_out_of_range_raises_as_in_numpy(image):
    fast, x = lanefold.jit(add), image(100)
    fast(x, 1)
    for value in (256, -1, 2**64 + 1):
        with pytest.raises(OverflowError):
            fast(x, value)


def test_other_arguments_are_compiled_in_and_compared(agrees, image):
    fast = lanefold.jit(lambda x, taps, dtype: sum(t * x.astype(dtype) for t in taps))
    x, taps = image(100), [1, 2]
    agrees(fast, x, (1, 2), np.int16)
    agrees(fast, x, tuple(taps), np.int16)
    assert compilations(fast) == 1
    agrees(fast, x, (1.0, 2), np.int16)
    agrees(fast, x, (1, 2), "int32")
    agrees(fast, x, taps, np.int16)
    taps[0] = 5
    agrees(fast, x, taps, np.int16)


def test_tuples_and_scalars_are_returned_as_numpy_does(agrees, image):
    agrees(lanefold.jit(lambda x: (x + 1, x.sum(), x[1:] > 9)), image(100))
    agrees(lanefold.jit(lambda x: (x + 1,)), image(100))
    agrees(lanefold.jit(lambda x: x.max()), image(100))


def test_shapes_that_numpy_rejects_raise_its_error(image):
    fast = lanefold.jit(add)
    fast(image(100), image(100))
    with pytest.raises(ValueError, match="broadcast"):
        fast(image(100), image(101))


def test_an_index_out_of_range_raises_and_leaves_out_alone(agrees, image):
    fast, table = lanefold.jit(lambda x, table: table[x]), image(200)
    x, out = image(500) % 200, np.zeros(500, np.uint8)
    agrees(fast, x, table)
    x[-1] = 200
    for keywords in ({}, {"out": out}):
        with pytest.raises(IndexError, match="200"):
            fast(x, table, **keywords)
    assert not out.any()


class Tagged(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (np.ma.masked_array, "masked array"),
        (lambda x: x.view(Tagged), "Tagged"),
        (lambda x: x.astype(x.dtype.newbyteorder()), "byte order"),
    ],
)
def test_arrays_that_mean_something_else_are_refused(image, convert, message):
    fast, x = lanefold.jit(add), image(100, dtype=np.int16)
    fast(x, x)
    with pytest.raises(lanefold.UnsupportedError, match=rf"test_jit.py:\d+: add: .*'b'.*{message}"):
        fast(x, convert(x))


def test_memory_maps(tmp_path, image, same):
    fast, x = lanefold.jit(add), image(100)
    mapped = np.memmap(tmp_path / "pixels", np.uint8, "w+", shape=100)
    assert fast(x, x, out=mapped) is mapped
    same(fast(mapped, x), x + x + x)


def test_metadata_and_decorator_forms(agrees, image):
    fast = lanefold.jit(threads=2, fastmath=False)(add)
    assert (fast.__name__, fast.__doc__, fast.__wrapped__) == ("add", "Adds.", add)
    assert inspect.signature(fast) == inspect.signature(add)
    assert lanefold.jit(fast).__wrapped__ is add
    agrees(fast, image(9), image(9))


def test_methods(image, same):
    class Filter:
        gain = 3

        @lanefold.jit
        def apply(self, x):
            return x * self.gain

    x, first = image(100), Filter()
    same(first.apply(x), x * 3)
    first.gain = 5
    same(first.apply(x), x * 5)
    same(Filter().apply(x), x * 3)


def test_a_jitted_helper_is_inlined(agrees, image):
    inner = lanefold.jit(add)
    outer = lanefold.jit(lambda x: inner(x, x) >> 1)
    outer(image(100))
    assert compilations(inner) == 0
    agrees(outer, image(100))


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_bad_thread_counts(threads):
    with pytest.raises(lanefold.Error, match="threads"):
        lanefold.jit(add, threads=threads)


def test_bad_functions_and_targets():
    with pytest.raises(lanefold.Error, match="expected a Python function"):
        lanefold.jit("x86-64")
    with pytest.raises(lanefold.Error, match=r"(?s)unknown target 'znverr4'.*znver4"):
        lanefold.jit(add, target="znverr4")


def test_a_target_that_this_machine_cannot_run():
    foreign = [name for name in targets.names() if not targets.hosted(targets.cpu(name)).runs_here]
    if not foreign:
        pytest.skip("this machine runs every target")
    with pytest.raises(lanefold.Error, match="cannot run"):
        lanefold.jit(add, target=foreign[0])


def test_old_specializations_are_freed(monkeypatch, agrees, image):
    monkeypatch.setattr(jit_module, "MOST_SPECIALIZATIONS", 2)
    fast, x = lanefold.jit(lambda x, taps: x * taps[0]), image(100)
    agrees(fast, x, (2,))
    first = weakref.ref(next(iter(fast.compiler.entries)).loaded)
    for tap in (3, 4, 2):
        agrees(fast, x, (tap,))
    gc.collect()
    assert compilations(fast) == 2
    assert first() is None


def test_code_is_freed_with_its_function(image):
    fast = lanefold.jit(add)
    fast(image(100), image(100))
    code = weakref.ref(next(iter(fast.compiler.entries)).loaded)
    del fast
    gc.collect()
    assert code() is None


def test_calls_leak_no_references(image):
    fast = lanefold.jit(lambda x, table: (table[x], x.sum()))
    x, table = image(100) % 200, image(200)
    outs = np.empty_like(x), np.empty((), np.uint64)
    fast(x, table)
    watched = x, table, *outs
    before = [*map(sys.getrefcount, watched)]
    for _ in range(20):
        fast(x, table, out=outs)
        with pytest.raises(lanefold.Error):
            fast(x, table, out=(outs[0], x))
    gc.collect()
    assert [*map(sys.getrefcount, watched)] == before
    result = weakref.ref(fast(x, table)[0])
    assert result() is None


def test_threads_compile_once(image, same):
    fast, x = lanefold.jit(add), image(1024, 1024)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(fast, [x] * 16, [x] * 16):
            same(result, x + x)
    assert compilations(fast) == 1


def test_large_calls_release_the_gil(image):
    fast, x = lanefold.jit(add), image(2048, 2048)
    fast(x, x)
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if we let it.
    try:
        other.start()
        gate.release()
        assert any(fast(x, x) is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
