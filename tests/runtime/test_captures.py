"""Whatever a function reads besides its arguments never goes stale."""

import sys
import types

import numpy as np
import pytest

import lanefold

GAIN = 3


def test_a_global(monkeypatch, agrees, image):
    fast, x = lanefold.jit(lambda x: x * GAIN), image(100)
    agrees(fast, x)
    monkeypatch.setitem(globals(), "GAIN", 5)
    agrees(fast, x)
    monkeypatch.delitem(globals(), "GAIN")
    with pytest.raises(NameError):
        fast(x)


def test_a_closure(agrees, image):
    gain = 3
    fast = lanefold.jit(lambda x: x * gain)
    agrees(fast, image(100))
    gain = 5
    agrees(fast, image(100))


def test_an_attribute(agrees, image):
    settings = types.SimpleNamespace(gain=3)
    fast = lanefold.jit(lambda x: x * settings.gain)
    agrees(fast, image(100))
    settings.gain = 5
    agrees(fast, image(100))
    del settings.gain
    with pytest.raises(AttributeError):
        fast(image(100))


def test_a_name_that_was_undefined(monkeypatch, agrees, image):
    settings = types.SimpleNamespace()
    fast = lanefold.jit(lambda x: abs(x) + getattr(settings, "bias", 0))
    agrees(fast, image(100))
    settings.bias = 5
    agrees(fast, image(100))
    monkeypatch.setitem(globals(), "abs", np.invert)
    agrees(fast, image(100))


def test_a_method_that_is_overridden(agrees, image):
    class Base:
        def apply(self, x):
            return x + 1

    class Derived(Base):
        pass

    instance = Derived()
    fast = lanefold.jit(lambda x: instance.apply(x))
    agrees(fast, image(100))
    Derived.apply = lambda self, x: x + 2
    agrees(fast, image(100))
    instance.apply = lambda x: x + 3
    agrees(fast, image(100))


@pytest.mark.parametrize("is_helper", [False, True])
def test_a_function_that_is_reloaded_in_place(agrees, image, is_helper):
    def scale(x, shift=1, *, bias=0):
        return (x >> shift) + bias

    fast = lanefold.jit((lambda x: scale(x)) if is_helper else scale)
    agrees(fast, image(100))
    scale.__defaults__ = (2,)
    agrees(fast, image(100))
    scale.__kwdefaults__ = {"bias": 4}
    agrees(fast, image(100))
    scale.__code__ = (lambda x, shift, *, bias: (x << shift) - bias).__code__
    agrees(fast, image(100))


def test_an_array_that_is_reshaped_in_place(agrees, image):
    bias = image(4)
    fast = lanefold.jit(lambda x: x + bias)
    agrees(fast, image(4, 4))
    bias.resize((4, 1), refcheck=False)
    agrees(fast, image(4, 4))


def test_a_buffer_that_cannot_be_watched_is_refused(image):
    table = bytearray(range(256))
    with pytest.raises(lanefold.UnsupportedError, match="captured bytearray"):
        lanefold.jit(lambda x: np.frombuffer(table, np.uint8)[x])(image(100))


def test_containers(agrees, image):
    taps, options = [1, 2], {"bias": 3}
    fast = lanefold.jit(lambda x: sum(t * x for t in taps) + options["bias"])
    agrees(fast, image(100))
    taps[1] = 7
    agrees(fast, image(100))
    taps.append(4)
    agrees(fast, image(100))
    options["bias"] = 9
    agrees(fast, image(100))


@pytest.mark.parametrize(("length", "step"), [(256, 1), (256, 2), (70000, 1)])
def test_an_array_that_is_changed_in_place(agrees, image, length, step):
    table = image(length * step)[::step]
    fast, x = lanefold.jit(lambda x: table[x]), np.arange(256, dtype=np.uint8)
    agrees(fast, x)
    table[255] += 1
    agrees(fast, x)


def test_a_default_array_that_is_changed_in_place(agrees, image):
    weights = image(3)
    fast = lanefold.jit(lambda x, weights=weights: x * weights[1])
    agrees(fast, image(100))
    weights[1] += 1
    agrees(fast, image(100))


def test_a_memory_map(tmp_path, image, slow_calls, same):
    table = np.memmap(tmp_path / "table", np.uint8, "w+", shape=65536)
    fast, x = lanefold.jit(lambda x: table[x]), image(100, dtype=np.uint16)
    for _ in range(2):
        table[...] = image(65536)
        same(fast(x), table[x])
    assert len(slow_calls) == 1


SCRIPT = """
class Settings:
    offset = 1

def scaled(x):
    return x * GAIN + Settings.offset

def looked_up(x):
    return TABLE[x]
"""


@pytest.mark.parametrize("is_named", [False, True], ids=["no module", "a library's name"])
def test_code_is_the_users_whatever_its_module_is_called(is_named, monkeypatch, tmp_path):
    x, module = np.arange(100, dtype=np.uint8), types.ModuleType("wave")
    module.__file__ = str(tmp_path / "wave.py")
    monkeypatch.setitem(sys.modules, "wave", module)
    scope = vars(module) if is_named else {}
    exec(SCRIPT, scope)
    scaled = lanefold.jit(scope["scaled"])
    for gain, offset in ((2, 1), (3, 1), (3, 5)):
        scope["GAIN"], scope["Settings"].offset = gain, offset
        np.testing.assert_array_equal(scaled(x), x * gain + offset)
    scope["TABLE"] = x[::-1].copy()
    np.testing.assert_array_equal(lanefold.jit(scope["looked_up"])(x), x[::-1])
