"""A jitted function may write into its arguments, as the plain one does."""

import numpy as np
import pytest

import lanefold

RNG = np.random.default_rng(0)
SHARED = np.zeros((4, 70), np.uint8)


def image():
    return RNG.integers(0, 256, (9, 70), np.uint8)


def added(a, b):
    a += b
    return a


def masked(a, b):
    a[a > b] = 255


def shifted(a, b):
    before = a.copy()
    a[:, 1:] = a[:, :-1] // 2
    return before, a, a + b


def both(a, /, *, b):
    view = a[1:]
    np.maximum(a, b, out=a)
    b[0] = 7
    return view.sum()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:-1, ::-2], np.transpose])
@pytest.mark.parametrize("function", [added, masked, shifted, both])
def test_arguments_and_results_are_numpys(function, view):
    jitted = lanefold.jit(function)
    for _ in range(2):
        theirs = [image(), image()]
        ours = [each.copy() for each in theirs]
        a, b = map(view, theirs)
        x, y = map(view, ours)
        wanted, found = function(a, b=b), jitted(x, b=y)
        np.testing.assert_equal(found, wanted)
        np.testing.assert_array_equal(ours, theirs)
        assert type(found) is type(wanted)
        assert (found is x) == (wanted is a)


def test_a_call_that_writes_nothing_takes_a_read_only_array():
    @lanefold.jit
    def maybe(a, clears):
        if clears:
            a[0] = 0
        return a + 1

    a = image()
    assert (maybe(a, True)[0] == 1).all()
    a.flags.writeable = False
    np.testing.assert_array_equal(maybe(a, False), a + 1)
    with pytest.raises(ValueError, match="read-only"):
        maybe(a, True)


def adds_shared(a):
    a += 1
    return a + SHARED


def flattened(a):
    a.ravel()[0] = 9


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (shifted, lambda a: (a, a)),
        (added, lambda a: (a[1:], a[:-1])),
        (adds_shared, lambda a: (a,)),
        (flattened, lambda a: (a[0, ::2],)),
        (flattened, lambda a: (a[:, ::2],)),
        (added, lambda a: (np.lib.stride_tricks.as_strided(a, (4, 9), (1, 1)), np.uint8(1))),
    ],
)
def test_what_a_copy_would_change_is_refused_and_left_alone(function, arguments):
    with pytest.raises(lanefold.UnsupportedError):
        lanefold.jit(function)(*arguments(SHARED))
    assert not SHARED.any()


def test_an_object_for_c_still_only_reads():
    with pytest.raises(lanefold.UnsupportedError, match="writing into the argument `a`"):
        lanefold.compile(added, image(), image())


def test_what_it_captures_does_not_go_stale():
    gain, table = 2, np.arange(256, dtype=np.uint8)

    @lanefold.jit
    def scale(a):
        a[...] = table[a] * gain

    a = np.ones((3, 70), np.uint8)
    scale(a)
    gain, table[2] = 3, 5
    scale(a)
    assert (a == 15).all()
