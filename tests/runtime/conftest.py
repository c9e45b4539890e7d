import numpy as np
import pytest

from lanefold.runtime.jit import Compiler


@pytest.fixture
def image():
    """Makes arrays of random integers, over the dtype's whole range."""
    rng = np.random.default_rng(0)

    def make(*shape, dtype=np.uint8):
        info = np.iinfo(dtype)
        return rng.integers(info.min, info.max, shape, dtype, endpoint=True)

    return make


@pytest.fixture
def slow_calls(monkeypatch):
    """Grows with each call that no generated entry accepted."""
    calls, call = [], Compiler.call

    def counted(self, /, *args, **kwargs):
        calls.append(self.function)
        return call(self, *args, **kwargs)

    monkeypatch.setattr(Compiler, "call", counted)
    return calls


@pytest.fixture
def same():
    def check(actual, expected):
        assert type(actual) is type(expected)
        if isinstance(expected, tuple):
            for pair in zip(actual, expected, strict=True):
                check(*pair)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)

    return check


@pytest.fixture
def agrees(slow_calls, same):
    """Checks a call twice: once by whatever way, and once through a generated entry."""

    def check(fast, /, *args, **kwargs):
        expected = fast.__wrapped__(*args, **kwargs)
        same(fast(*args, **kwargs), expected)
        slow_calls.clear()
        same(fast(*args, **kwargs), expected)
        assert not slow_calls

    return check
