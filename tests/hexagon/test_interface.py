"""The C interface where words have 32 bits, and the harness that the other tests trust."""

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout

TARGET = "hexagon-v66"


def image(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def outcomes(function, *calls):
    """Compiles for the first of these (arguments, results), and makes each call."""
    caller = Caller(lanefold.compile(function, *calls[0][0], target=TARGET))
    for args, results in calls:
        caller.add(args, results, Layout())
    return caller.run()


def test_jit_refuses_it():
    with pytest.raises(lanefold.Error, match=r"cannot run code for hexagon-v66: it is \w+\n"):
        lanefold.jit(np.negative, target=TARGET)


def test_loops_are_hardware_loops():
    kernel = lanefold.compile(lambda a, b: a ^ b, image(40, 300), image(40, 300), target=TARGET)
    assert "endloop0" in kernel.asm
    assert not kernel.native


@guest.needs_tools
@pytest.mark.parametrize("offset", [guest.PAGE, 2 * guest.PAGE - 1])
def test_reading_a_guard_page_fails(offset):
    cpu = targets.cpu(TARGET)
    function = codegen.new_module(cpu).function("peek", "void", ["ptr"], exported=True)
    function.emit(f"load volatile i8, ptr {function.offset(function.parameters[0], offset)}")
    function.do("ret void")
    code, memory = codegen.object_code(function.module, cpu), bytes(3 * guest.PAGE)
    assert guest.run(TARGET, code, "peek", memory) == memory
    with pytest.raises(guest.GuestError, match="Segmentation"):
        guest.run(TARGET, code, "peek", memory, guards=[guest.PAGE])


@guest.needs_tools
def test_numbers_of_every_size_are_passed_by_value():
    def mix(x, whole, small, real, single, half):
        return x.astype(np.int64) * whole + small, x * real + single, x * half

    args = image(300), -(2**40) - 3, np.int8(-5), 0.1, np.float32(2.5), np.float16(0.3)
    ((status, results),) = outcomes(mix, (args, mix(*args)))
    assert status == 0
    for found, expected in zip(results, mix(*args), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@guest.needs_tools
def test_statuses():
    def look_up(table, x, y):
        return table[x] + y

    table, x = image(100), image(50, 200)
    found = outcomes(
        look_up,
        ([table, x % 100, x], [x]),
        ([table, x % 100, x[1:]], [x]),
        ([table, x % 100, x], [x[:, 1:]]),
        ([table, x, x], [x]),
    )
    assert [status for status, _ in found] == [0, 1, 1, 2]
    np.testing.assert_array_equal(found[0][1][0], look_up(table, x % 100, x))


@guest.needs_tools
def test_temporaries_on_the_stack_and_on_the_heap():
    def center(x):
        return x - x.min(axis=1)[:, None]

    inputs = image(50, 300), image(17000, 40)
    found = outcomes(center, *(([x], [x]) for x in inputs))
    for x, (status, [result]) in zip(inputs, found, strict=True):
        assert status == 0
        np.testing.assert_array_equal(result, center(x))


@guest.needs_tools
def test_a_query_writes_one_word_for_each_extent():
    def shrink(x):
        return x[2:, 1:]

    kernel, cpu = lanefold.compile(shrink, image(50, 300), target=TARGET), targets.cpu(TARGET)
    function = codegen.new_module(cpu).function("query", "void", ["ptr"], exported=True)
    given, answer, x, out = (function.offset(function.parameters[0], at) for at in (0, 8, 20, 32))
    for value, descriptor, field in ((given, x, 4), (given, x, 8), (answer, out, 4)):
        function.do(f"store ptr {value}, ptr {function.offset(descriptor, field)}")
    function.external("shrink", "i32", [("ptr", x), ("ptr", out)])
    function.do("ret void")
    memory = np.array([70, 900, -1, -1, -1, *[0] * 6], np.int32).tobytes()
    code = codegen.object_code(function.module, cpu)
    after = guest.run(TARGET, code, "query", memory, libraries=[kernel.object])
    assert np.frombuffer(after, np.int32, 5).tolist() == [70, 900, 68, 899, -1]
