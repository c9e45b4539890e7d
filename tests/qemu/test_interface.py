"""The C interface with words of 32 and 64 bits, and the harness that the other tests trust."""

import numpy as np
import pytest

import lanefold
from lanefold import targets
from lanefold.llvm import codegen
from tests.qemu import guest
from tests.qemu.calling import Caller, Layout

pytestmark = [guest.needs_tools, pytest.mark.parametrize("target", ["hexagon-v66", "cortex-a53"])]


def image(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def outcomes(target, function, *calls):
    """Compiles for the first of these (arguments, results), and makes each call."""
    caller = Caller(lanefold.compile(function, *calls[0][0], target=target))
    for args, results in calls:
        caller.add(args, results, Layout())
    return caller.run()


@pytest.mark.parametrize("offset", [guest.PAGE, 2 * guest.PAGE - 1])
def test_reading_a_guard_page_fails(target, offset):
    cpu = targets.cpu(target)
    function = codegen.new_module(cpu).function("peek", "void", ["ptr"], exported=True)
    function.emit(f"load volatile i8, ptr {function.offset(function.parameters[0], offset)}")
    function.do("ret void")
    code, memory = codegen.object_code(function.module, cpu), bytes(3 * guest.PAGE)
    assert guest.run(target, code, "peek", memory) == memory
    with pytest.raises(guest.GuestError, match="Segmentation"):
        guest.run(target, code, "peek", memory, guards=[guest.PAGE])


def test_numbers_of_every_size_are_passed_by_value(target):
    def mix(x, whole, small, real, single, half):
        return x.astype(np.int64) * whole + small, x * real + single, x * half

    args = image(300), -(2**40) - 3, np.int8(-5), 0.1, np.float32(2.5), np.float16(0.3)
    ((status, results),) = outcomes(target, mix, (args, mix(*args)))
    assert status == 0
    for found, expected in zip(results, mix(*args), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_statuses(target):
    def look_up(table, x, y):
        return table[x] + y

    table, x = image(100), image(50, 200)
    found = outcomes(
        target,
        look_up,
        ([table, x % 100, x], [x]),
        ([table, x % 100, x[1:]], [x]),
        ([table, x % 100, x], [x[:, 1:]]),
        ([table, x, x], [x]),
    )
    assert [status for status, _ in found] == [0, 1, 1, 2]
    np.testing.assert_array_equal(found[0][1][0], look_up(table, x % 100, x))


def test_temporaries_on_the_stack_and_on_the_heap(target):
    def center(x):
        return x - x.min(axis=1)[:, None]

    inputs = image(50, 300), image(17000, 40)
    found = outcomes(target, center, *(([x], [x]) for x in inputs))
    for x, (status, [result]) in zip(inputs, found, strict=True):
        assert status == 0
        np.testing.assert_array_equal(result, center(x))


def test_a_query_writes_one_word_for_each_extent(target):
    def shrink(x):
        return x[2:, 1:]

    kernel, cpu = lanefold.compile(shrink, image(50, 300), target=target), targets.cpu(target)
    function = codegen.new_module(cpu).function("query", "void", ["ptr"], exported=True)
    word, start = cpu.convention.word // 8, function.parameters[0]
    given, answer, x, out = (function.offset(start, word * at) for at in (0, 2, 5, 8))
    for value, descriptor, field in ((given, x, word), (given, x, 2 * word), (answer, out, word)):
        function.do(f"store ptr {value}, ptr {function.offset(descriptor, field)}")
    function.external("shrink", "i32", [("ptr", x), ("ptr", out)])
    function.do("ret void")
    memory = np.array([70, 900, -1, -1, -1, *[0] * 6], f"i{word}").tobytes()
    code = codegen.object_code(function.module, cpu)
    after = guest.run(target, code, "query", memory, libraries=[kernel.object])
    assert np.frombuffer(after, f"i{word}", 5).tolist() == [70, 900, 68, 899, -1]
