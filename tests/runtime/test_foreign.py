"""Other libraries' arrays. PyTorch is tested where it is installed, and a stand-in everywhere."""

import array
import ctypes
import mmap
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import lanefold

invert = lanefold.jit(lambda x: ~x)
with_total = lanefold.jit(lambda x, y: (x + y, y.sum()))


class Producer:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


class Tensor(Producer):
    requires_grad, _version = False, 0

    def numpy(self):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return self.values

    def increment_version(self):
        self._version += 1


@pytest.fixture(params=["real", "stand-in"])
def torch(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("torch")
    module = SimpleNamespace(
        Tensor=Tensor, from_numpy=Tensor, autograd=SimpleNamespace(graph=Tensor)
    )
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def test_tensors_give_tensors(torch, image, same):
    x, y = image(9, 40), image(40, 9).T
    for run in (with_total, lanefold.compile(with_total, torch.from_numpy(x), y).run):
        added, total = run(torch.from_numpy(x), y=y)
        same((added.numpy(), total.numpy()), (x + y, np.array(y.sum())))
        same(run(x, torch.from_numpy(y)), (x + y, y.sum()))


def test_a_tensor_is_written_in_place(torch, image, same):
    x = image(9, 40)
    tensor, wanted = torch.from_numpy(x), ~x
    assert invert(tensor, out=tensor) is tensor
    same(x, wanted)
    assert tensor._version == 1


def test_a_gradient_is_not_dropped(torch):
    tensor = torch.from_numpy(np.ones(9, np.float32))
    tensor.requires_grad = True
    double = lanefold.jit(lambda x: x * 2)
    with pytest.raises(lanefold.UnsupportedError, match=r"(?s)'x' is a Tensor.*requires grad"):
        double(tensor)
    with pytest.raises(lanefold.Error, match="requires grad"):
        double(np.ones(9, np.float32), out=tensor)


@pytest.mark.parametrize("mode", ["L", "RGB", "1", "I;16"])
def test_pillow_images(mode, image, same):
    picture = Image.fromarray(image(20, 30)).convert(mode)
    same(invert(picture), ~np.asarray(picture))
    with pytest.raises(lanefold.Error, match="read-only"):
        invert(picture, out=picture)


def test_palette_images_are_refused():
    with pytest.raises(lanefold.UnsupportedError, match="palette"):
        invert(Image.new("P", (8, 8)))


def mapped(data):
    memory = mmap.mmap(-1, len(data))
    memory[:] = data
    return memory


@pytest.mark.parametrize(
    "make",
    [
        bytearray,
        mapped,
        lambda data: array.array("B", data),
        lambda data: memoryview(bytearray(data))[::-1],
        lambda data: (ctypes.c_uint8 * len(data))(*data),
        lambda data: Producer(np.frombuffer(bytearray(data), np.uint8)),
    ],
)
def test_buffers_are_used_in_place(make, slow_calls, same):
    flip = lanefold.jit(lambda x: ~x)
    source, target = make(bytes([3] * 50)), make(bytes(50))
    same(flip(source), np.full(50, 252, np.uint8))
    slow_calls.clear()
    assert flip(source, out=target) is target
    assert len(slow_calls) == 1  # A temporary would take a second.
    same(flip(target), np.full(50, 3, np.uint8))


def test_a_default_must_be_an_ndarray():
    table = bytearray(256)
    with pytest.raises(lanefold.UnsupportedError, match="default of 'table' is a bytearray"):
        lanefold.jit(lambda x, table=table: table[x])(np.zeros(9, np.uint8))


def test_a_struct_is_no_array(same):
    class Settings(ctypes.Structure):
        _fields_ = (("gain", ctypes.c_int),)

    x = np.arange(9)
    same(lanefold.jit(lambda x, settings: x * settings.gain)(x, Settings(3)), x * 3)
