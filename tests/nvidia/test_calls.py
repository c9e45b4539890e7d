"""Calls with device arrays, in each library: the real ones on a GPU, and stand-ins without."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanefold

MUTABLE = "cupy", "torch", "dlpack", "interface"
ALL = *MUTABLE, "jax"
TABLE = np.arange(5000, dtype=np.int16)  # Too large to be compiled in.
GAINS = np.array([1, 2], np.uint8)


def on(*names):
    real = [pytest.param(name, marks=pytest.mark.gpu) for name in names]
    return pytest.mark.parametrize("library", [*(f"fake-{n}" for n in names), *real], indirect=True)


def image(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def same(library, result, expected):
    np.testing.assert_array_equal(library.get(result), np.asarray(expected), strict=True)


def agrees(library, fast, /, *args, **kwargs):
    given = [library.put(each) if isinstance(each, np.ndarray) else each for each in args]
    results, expected = fast(*given, **kwargs), fast.__wrapped__(*args, **kwargs)
    if not isinstance(expected, tuple):
        results, expected = (results,), (expected,)
    assert type(results) is tuple
    for result, right in zip(results, expected, strict=True):
        assert library.kind in (None, type(result))
        same(library, result, right)


@lanefold.jit
def mix(a, b):
    return (a >> 1) + (b >> 2)


@lanefold.jit
def both(a, b):
    return mix(a, b), a > b


@lanefold.jit
def total(a):
    return a.sum()


@lanefold.jit
def scale(a, gain):
    return a * gain


@lanefold.jit
def look_up(a):
    return TABLE[a]


@on(*ALL)
def test_results_are_numpys_in_the_callers_kind_of_array(library):
    for shape in (37, 131), (64, 128), (0, 40), (37, 131):
        agrees(library, mix, image(*shape), image(*shape, seed=1))
    agrees(library, both, image(20, 50), image(20, 50, seed=1))


@on(*ALL)
def test_a_reduction_has_a_workspace_and_keeps_64_bits(library):
    agrees(library, total, image(90, 200))


@on(*ALL)
@pytest.mark.parametrize("dtype", [np.float16, np.bool])
def test_dtypes(library, dtype):
    agrees(library, scale, (image(70) % 3).astype(dtype), np.dtype(dtype).type(3))


@on("cupy")
def test_numbers_are_values_of_the_call(library):
    for gain in 0.5, 0.0, -0.0, 0.5, -3:
        result = library.get(scale(library.put(np.ones(9, np.float32)), gain=gain))
        assert result.tobytes() == np.full(9, gain, np.float32).tobytes()
    agrees(library, scale, np.array(5, np.int64), -(2**60))


@on("cupy", "dlpack", "interface")
@pytest.mark.parametrize("key", [np.s_[1:, 3:], np.s_[::-1, ::-2], np.s_[::3, 5:6]])
def test_any_strides(library, key):
    a, b = image(30, 90), image(30, 90, seed=1)
    same(library, mix(library.put(a)[key], library.put(b)[key]), mix(a[key], b[key]))


@on(*ALL)
def test_work_is_ordered_with_the_callers_stream(library):
    a, b = image(50, 160), image(50, 160, seed=1)
    with library.stream():
        result = mix(mix(library.put(a), library.put(b)), library.put(a))
        same(library, result, mix(mix(a, b), a))


@on(*MUTABLE)
def test_out(library):
    a, b = image(20, 50), image(20, 50, seed=1)
    frame, flags = np.zeros((22, 104), np.uint8), np.zeros((20, 50), bool)
    on_device, key = library.put(frame), np.s_[1:-1, 3:-1:2]
    outs = on_device[key], library.put(flags)
    returned = both(library.put(a), library.put(b), out=outs)
    assert [*map(id, returned)] == [*map(id, outs)]
    both(a, b, out=(frame[key], flags))
    same(library, on_device, frame)
    same(library, outs[1], flags)


@on("cupy", "torch")
@pytest.mark.parametrize(("source", "target"), [np.s_[:-1, 1:], np.s_[:600:2, 100::3], np.s_[:, :]])
def test_an_out_that_overlaps_an_input(library, source, target):
    a = image(1000)
    on_device = library.put(a)
    mirror(on_device[source], out=on_device[target])
    a[target] = a[source][::-1] + 1
    same(library, on_device, a)


@on("cupy", "dlpack", "interface")
def test_a_reversed_input_of_wide_elements_that_overlaps_out(library):
    a = image(1000, dtype=np.int32)
    on_device = library.put(a)
    mirror(on_device[:100:-1], out=on_device[:899])
    a[:899] = a[101:] + 1
    same(library, on_device, a)


@lanefold.jit
def mirror(a):
    return a[::-1] + 1


@on("torch")
def test_an_out_that_does_not_fit(library):
    a = library.put(image(20, 50))
    for out, message in [
        (library.put(image(20, 49)), r"out has shape \(20, 49\)"),
        (library.put(image(20, 50, dtype=np.int8)), "out has dtype int8"),
        (image(20, 50), "out is on the host"),
        ([], "out must be a device array, not a list"),
        ((), "returns 1 arrays; out has 0"),
        ((a, a), "returns 1 arrays; out has 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            mix(a, a, out=out)


@on("jax")
def test_jax_arrays_are_not_written_and_tracers_are_refused(library):
    a = library.put(image(20, 50))
    with pytest.raises(ValueError, match="out is read-only"):
        mix(a, a, out=library.put(image(20, 50)))
    with pytest.raises(lanefold.UnsupportedError, match="'a' is a JAX tracer"):
        library.jax.jit(mix)(a, a)
    with pytest.raises(lanefold.UnsupportedError, match="'a' has dtype bfloat16"):
        mix(a.astype("bfloat16"), a)
    same(library, library.jax.jit(lambda: mix(a, a))(), mix(image(20, 50), image(20, 50)))


@on("torch")
def test_autograd_is_not_misled(library):
    a, out = library.put(np.ones(9, np.float32)), library.put(np.ones(9, np.float32))
    before = out._version
    scale(a, 2.0, out=out)
    assert out._version > before
    a.requires_grad = True
    with pytest.raises(lanefold.UnsupportedError, match="'a' requires a gradient"):
        scale(a, 2.0)


@pytest.mark.gpu
def test_a_torch_tensor_that_is_lazily_negated(open_library):
    library = open_library("torch")
    values = np.arange(9, dtype=np.complex64) * 1j
    same(library, scale(library.put(values).conj().imag, 2.0), -2 * values.imag)


@on("cupy", "jax")
def test_an_index_out_of_range_raises_as_in_numpy(library):
    indices = image(300, dtype=np.int16) - 100
    agrees(library, look_up, indices)
    indices[123] = 5000
    with pytest.raises(IndexError, match="index 5000 is out of bounds"):
        look_up(library.put(indices))


@on("cupy")
def test_captures_and_defaults_never_go_stale(library):
    table, gains, default = TABLE.copy()[::-1], GAINS.copy(), np.arange(5000, dtype=np.int16)

    @lanefold.jit
    def function(a, default=default):
        return table[a] * gains[1] + default[a]

    for changed in table, default, gains, table:
        agrees(library, function, image(40))
        changed += 3
    table = table * 2
    agrees(library, function, image(40))


@on("cupy", "torch")
def test_arrays_in_the_wrong_place(library):
    a = library.put(image(20, 50))
    with pytest.raises(lanefold.Error, match="mix: argument 'b' is on the host"):
        mix(a, b=image(20, 50))
    with pytest.raises(lanefold.Error, match="mix: argument 'a' is on the host"):
        mix(image(20, 50), image(20, 50), out=a)
    with pytest.raises(lanefold.Error, match="the captured array `a` is on a GPU"):
        lanefold.jit(lambda b: b + a)(a)
    with pytest.raises(lanefold.Error, match="'b' has a device array as its default"):
        lanefold.jit(lambda c, b=a: b + c)(a)
    with pytest.raises(lanefold.Error, match="code for sm_75 needs arrays on a GPU"):
        lanefold.jit(mix, target="sm_75")(image(9), image(9))


@on("cupy")
def test_numpy_names_a_fault_in_the_shapes(library):
    with pytest.raises(ValueError, match="could not be broadcast"):
        mix(library.put(image(20, 50)), library.put(image(20, 49)))


@on("cupy")
def test_a_compiled_kernel_launches(library):
    table = TABLE.copy()
    kernel = lanefold.compile(lambda a: table[a], library.put(image(40)))
    assert f".target {kernel.target}" in kernel.asm
    table += 1  # It is compiled in.
    same(library, kernel.run(library.put(image(70))), TABLE[image(70)])
    with pytest.raises(lanefold.Error, match="do not fit the compiled kernel"):
        kernel.run(library.put(image(7, 70)))
    with pytest.raises(lanefold.Error, match="cannot run code for gfx906"):
        lanefold.compile(mirror, image(9), target="gfx906").run(library.put(image(9)))


@on("torch")
def test_threads_and_pickles(library):
    fast = pickle.loads(pickle.dumps(mix))

    def work(seed):
        with library.stream():
            agrees(library, fast, image(20, 50 + seed, seed=seed), image(20, 50 + seed))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


class Interface:
    """Some elements in the bytes of a device array."""

    def __init__(self, owner, like, offset):
        fields = owner.__cuda_array_interface__
        self.owner = owner
        self.__cuda_array_interface__ = fields | {
            "data": (fields["data"][0] + offset, False),
            "typestr": like.dtype.str,
            "shape": like.shape,
            "strides": like.strides,
        }


@on("cupy")
@pytest.mark.parametrize(("offset", "stride"), [(1, 4), (0, 5), (2, 6)])
def test_misaligned_elements(library, offset, stride):
    source, target = image(400), np.zeros(400, np.uint8)
    hosts = [np.ndarray(60, np.int32, each, offset, [stride]) for each in (source, target)]
    owners = library.put(source), library.put(target)
    given, out = (Interface(*pair, offset) for pair in zip(owners, hosts, strict=True))
    mirror(given, out=out)
    mirror(hosts[0], out=hosts[1])
    same(library, owners[1], target)
