"""What a call asks of the driver, as the fake one records it."""

import gc
import subprocess
import sys

import numpy as np
import pytest

import lanefold
from lanefold.ir import ops
from lanefold.ir.graph import Graph
from lanefold.runtime import variables
from tests.nvidia.fake_driver import LEGACY, PER_THREAD
from tests.nvidia.test_calls import agrees, image, look_up, mirror, mix, same, total


@pytest.fixture
def cupy(open_library):
    return open_library("fake-cupy")


@pytest.mark.parametrize("name", ["fake-cupy", "fake-torch"])
@pytest.mark.parametrize("handle", [None, LEGACY, PER_THREAD])
def test_a_repeated_call_only_launches(driver, open_library, monkeypatch, name, handle):
    library = open_library(name)
    with library.stream(handle) as stream:
        a = library.put(image(90, 200))
        total(a)
        for record in (driver.launches, driver.copies, driver.waits):
            record.clear()
        monkeypatch.setattr(variables, "patterns_of", None)
        result = total(a)
        assert {launch.stream for launch in driver.launches} == {stream}
        assert not driver.copies + driver.waits
        same(library, result, image(90, 200).sum())


def test_the_default_stream_is_never_passed_as_zero(driver, cupy):
    agrees(cupy, mirror, image(50))
    assert {launch.stream for launch in driver.launches} == {LEGACY}


def test_compiling_reads_no_array(driver, cupy):
    huge = cupy.put(image(1)).viewed(lambda host: np.broadcast_to(host, (1 << 20, 1 << 20)))
    assert lanefold.compile(mix, huge, huge).target == "sm_90"
    assert not driver.copies


@pytest.mark.parametrize(("device", "target"), [(1, "sm_86"), (2, "sm_90")])
def test_code_is_for_the_arrays_device_and_the_context_is_restored(driver, cupy, device, target):
    driver.contexts.append(first := 0x100)
    same(cupy, mirror(cupy.put(image(50), device)), mirror(image(50)))
    assert {launch[1:3] for launch in driver.launches} == {(target, device)}
    with pytest.raises(ValueError, match="out has shape"):
        mirror(cupy.put(image(50), device), out=cupy.put(image(5), device))
    assert driver.contexts.pop() == first


def test_a_target_is_kept_to(driver, cupy):
    agrees(cupy, lanefold.jit(mirror, target="sm_80"), image(50))
    assert {launch.target for launch in driver.launches} == {"sm_80"}
    with pytest.raises(lanefold.Error, match=r"GPU 1 \(Fake\) cannot run code for sm_90"):
        lanefold.jit(mirror, target="sm_90")(cupy.put(image(50), 1))


def test_an_old_gpu_and_two_gpus_are_refused(cupy):
    with pytest.raises(lanefold.Error, match="cannot run code for sm_75\nIt is an sm_70"):
        mirror(cupy.put(image(50), 3))
    with pytest.raises(lanefold.Error, match="'b' is on GPU 1, but an earlier array is on GPU 0"):
        mix(cupy.put(image(50)), cupy.put(image(50), 1))


@pytest.mark.parametrize("other", ["fake-dlpack", "fake-interface"])
def test_another_librarys_array_is_awaited_and_then_free(driver, cupy, open_library, other):
    a, b = image(20, 50), image(20, 50, seed=1)
    agrees(cupy, mix, a, b)
    with cupy.stream() as stream:
        given = cupy.put(a), open_library(other).put(b)
        result = mix(*given)
        assert driver.launches[-1].stream == driver.waits[-1] == stream
        same(cupy, result, mix(a, b))


def test_a_result_for_an_unknown_library_has_dlpack(open_library):
    library = open_library("fake-interface")
    for shape in (20, 50), (0, 50):
        result = mirror(library.put(image(*shape)))
        assert result.__dlpack_device__() == (2, 0)
        same(library, mirror(result), mirror(mirror(image(*shape))))
    assert "dltensor" in repr(total(library.put(image(90, 200))).__dlpack__(stream=LEGACY))


def test_read_only_and_broadcast_outs_are_refused(cupy, open_library):
    a = cupy.put(image(50))
    for library in cupy, open_library("fake-dlpack"), open_library("fake-interface"):
        for count in (1,) if library is cupy else (1, 50):
            out = library.put(image(count)).viewed(lambda host: np.broadcast_to(host, 50))
            with pytest.raises(ValueError, match="out is read-only"):
                mirror(a, out=out)


@pytest.mark.parametrize("kind", ["fast", "any"])
def test_the_self_check_finds_a_wrong_kernel(driver, cupy, monkeypatch, kind):
    def tamper(text):
        head, *entries = text.split(".entry ")
        wrong = [
            each.replace("xor.b", "or.b")
            if ("_any" in each.split("(")[0]) == (kind == "any")
            else each
            for each in entries
        ]
        assert wrong != entries
        return ".entry ".join([head, *wrong])

    monkeypatch.setattr(driver, "tamper", tamper)
    with pytest.raises(lanefold.Error, match="code for sm_90 failed its self-check"):
        lanefold.jit(lambda a, b: a ^ b)(cupy.put(image(2, 64)), cupy.put(image(2, 64)))


def test_a_graph_cannot_capture_the_upload_of_a_table(driver, cupy, monkeypatch):
    agrees(cupy, look_up, image(300, dtype=np.int16))
    monkeypatch.setattr(driver, "is_capturing", True)
    with pytest.raises(lanefold.Error, match="CUDA graph cannot capture"):
        look_up(cupy.put(image(300, dtype=np.int16)))


def test_a_forked_child_is_told_to_spawn(driver, cupy, monkeypatch):
    agrees(cupy, mirror, image(50))
    monkeypatch.setattr(driver, "is_initialized", False)  # As the driver answers there.
    with pytest.raises(lanefold.Error, match="forked child"):
        mirror(cupy.put(image(50)))


CALL = """
import lanefold
class Array:
    __cuda_array_interface__ = {"version": 3, "shape": (0,), "typestr": "|u1", "data": (0, False)}
lanefold.jit(lambda a: a + 1)(Array())
"""


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("import sys; sys.modules['cuda'] = None", "pip install 'lanefold[cuda]'"),
        ("", "lanefold.errors.Error: NVIDIA's driver cannot be loaded"),
        ("import tests.nvidia.fake_driver as f; f.installed().version = 11080", "is for CUDA 11"),
    ],
    ids=["extra", "driver", "version"],
)
def test_what_is_missing_is_named(driver, pytestconfig, setup, message):
    if not setup and "libcuda.so" in subprocess.getoutput("/sbin/ldconfig -p"):
        pytest.skip("this machine has a driver")
    command = [sys.executable, "-c", setup + CALL]
    assert (
        message
        in subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath).stderr
    )


@pytest.mark.parametrize("name", ["fake-cupy", "fake-interface"])
def test_all_memory_is_given_back(driver, open_library, name):
    library = open_library(name)

    def live():
        gc.collect()
        driver.finish(LEGACY, 1)
        return {address for address, (_, device, _) in driver.memory.items() if device == 1}

    before = live()
    result = total(library.put(image(90, 200), 1))
    assert len(live() - before) == 1
    del result
    assert live() == before


@pytest.mark.parametrize(("a", "b"), [(7, 2), (-7, 2), (5, 0), (-(2**63), -1)])
def test_formulas_never_trap(driver, a, b):
    from lanefold.runtime.cuda.formulas import Formulas

    graph = Graph()
    x, y = (graph.variable(variables.INDEX, name) for name in "xy")
    signed, unsigned = graph.apply(ops.SDIV, x, y), graph.apply(ops.UREM, x, y)
    values = Formulas([signed, unsigned])({x: a % 2**64, y: b % 2**64})
    assert values[signed] == (int(a / 2) if b == 2 else a)
    assert values[unsigned] % 2**64 == (a % 2**64 % (b % 2**64) if b else 0)
