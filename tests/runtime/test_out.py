import numpy as np
import pytest

import lanefold


def smooth(x, shift=1):
    return (x[:-1] >> shift) + (x[1:] >> shift)


def both(x):
    return x + 1, x ^ 85


def test_out_in_any_position_takes_the_fast_path(slow_calls, image, same):
    fast, x = lanefold.jit(smooth), image(301)
    fast(x, shift=2)
    slow_calls.clear()
    outs = np.zeros(300, np.uint8), np.zeros(600, np.uint8)[::-2]
    assert fast(x, shift=2, out=outs[0]) is outs[0]
    assert fast(x, out=outs[1], shift=2) is outs[1]
    for result in (*outs, fast(x, out=None, shift=2)):
        same(result, smooth(x, 2))
    assert not slow_calls


def test_out_on_the_first_call_and_as_a_tuple_of_one(image, same):
    x, out = image(301), np.zeros(300, np.uint8)
    assert lanefold.jit(smooth)(x, out=(out,)) is out
    same(out, smooth(x))


@pytest.mark.parametrize(
    "where",
    [np.s_[300:600], np.s_[301:601], np.s_[600:900], np.s_[1:301], np.s_[899:599:-1], np.s_[::3]],
    ids=str,
)
def test_out_may_overlap_an_input(image, same, where):
    fast, memory = lanefold.jit(smooth), image(900)
    expected = memory.copy()
    expected[where] = fast(memory[300:601])
    fast(memory[300:601], out=memory[where])
    same(memory, expected)


def test_out_may_overlap_a_captured_array(image, same):
    table = image(5000)
    fast, x = lanefold.jit(lambda x: x + table[::-1]), image(5000)
    expected = fast(x)
    same(fast(x, out=table), expected)


def test_tuples(slow_calls, image, same):
    fast, x = lanefold.jit(both), image(300)
    expected, outs = fast(x), (np.empty_like(x), np.empty_like(x))
    returned = fast(x, out=outs)
    assert [*map(id, returned)] == [*map(id, outs)]
    assert len(slow_calls) == 1
    same(outs, expected)
    fast(x, out=(outs[0], outs[0]))
    same(outs[0], expected[1])
    with pytest.raises(lanefold.Error, match="returns 2 arrays"):
        fast(x, out=outs[0])


def test_a_scalar_result_into_a_0d_array(image):
    fast, x, out = lanefold.jit(lambda x: x.max()), image(300), np.zeros((), np.uint8)
    for _ in range(2):
        out[...] = 0
        assert fast(x, out=out) is out
        assert out == x.max()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(299, np.uint8), r"shape \(299,\)"),
        (np.zeros((1, 300), np.uint8), r"shape \(1, 300\)"),
        (np.zeros(300, np.int8), "dtype int8"),
        (np.frombuffer(bytes(300), np.uint8), "read-only"),
        (np.ma.zeros(300, np.uint8), "MaskedArray"),
        ([0] * 300, "list"),
    ],
)
def test_an_out_that_does_not_fit(image, out, message):
    fast, x = lanefold.jit(smooth), image(301)
    fast(x)
    with pytest.raises(lanefold.Error, match=message):
        fast(x, out=out)
    assert not np.any(out)


def test_a_parameter_named_out_is_the_functions_own(agrees, image):
    agrees(lanefold.jit(lambda x, out: x - out), image(100), out=image(200)[::2])
