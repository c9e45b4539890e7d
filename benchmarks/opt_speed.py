"""Times `lanefold opt`, as a whole process, on a compiler's IR and on modules that grow."""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

import c_peer
import kernels
import more_kernels
import untidy_kernels
from cache import CLANG
from program import Unsupported
from results import print_table
from tracer import trace

TARGET = "x86-64-v3"
SIZES = 28_000, 280_000
BYTES, WORDS = "<16 x i8>", "<16 x i32>"


def compiled() -> str:
    """What clang makes of every kernel that has a C peer. Most of it is vector arithmetic."""
    sources = []
    for cases in (kernels.CASES, more_kernels.CASES, untidy_kernels.CASES):
        for function, make_inputs in cases.values():
            with suppress(Unsupported):
                program = trace(function, make_inputs(np.random.default_rng(1), 128, 1280))
                names, own = r"\b(Matrix|loops|run)\b", rf"\1_{len(sources)}"
                sources.append(re.sub(names, own, c_peer.source(program)))
    command = [CLANG, *c_peer.FLAGS, *f"-march={TARGET} -w -S -emit-llvm -xc -o- -".split()]
    return subprocess.check_output(command, input="".join(sources), text=True)


def statement(number: int) -> Iterator[str]:
    """A weighted sum of bytes, widened too far, with its addresses. Its shape is random."""
    choose, total = random.Random(number), f"splat (i32 {number % 128})"
    for tap in range(choose.randint(1, 4)):
        n = f"{number}.{tap}"
        yield f"%i{n} = add nsw i64 %x, {choose.randrange(4096)}"
        yield f"%p{n} = getelementptr i8, ptr %in, i64 %i{n}"
        yield f"%a{n} = load {BYTES}, ptr %p{n}"
        yield f"%w{n} = zext {BYTES} %a{n} to {WORDS}"
        yield f"%m{n} = mul {WORDS} %w{n}, splat (i32 {choose.randint(2, 60)})"
        yield f"%s{n} = add {WORDS} %m{n}, {total}"
        total = f"%s{n}"
    yield f"%h{number} = lshr {WORDS} {total}, splat (i32 {choose.randint(4, 8)})"
    yield f"%t{number} = trunc {WORDS} %h{number} to {BYTES}"
    yield f"%q{number} = getelementptr {BYTES}, ptr %out, i64 {number}"
    yield f"store {BYTES} %t{number}, ptr %q{number}"


def improvable(size: int, *, in_one_block: bool) -> str:
    """About `size` instructions. Every statement can be improved, and hardly two are alike."""
    bodies: list[list[str]] = []
    while size > 0:
        bodies.append([f"  {line}\n" for line in statement(len(bodies))])
        size -= len(bodies[-1])
    if in_one_block:
        bodies = [[line for body in bodies for line in body]]
    return "".join(
        f"define void @f{number}(ptr %in, ptr %out, i64 %x) {{\n{''.join(body)}  ret void\n}}\n"
        for number, body in enumerate(bodies)
    )


def measured(name: str, text: str) -> list[str]:
    count = len(re.findall(r"(?m)^  [%a-z]", text))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "in.ll")).write_text(text)
        options = ["opt", str(path), "--target", TARGET, "-o", str(path.with_stem("out"))]
        start = time.perf_counter()
        child = os.posix_spawn(
            sys.executable, [sys.executable, "-m", "lanefold", *options], os.environ
        )
        _, status, usage = os.wait4(child, 0)
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    assert status == 0
    rates = (f"{count / seconds:,.0f}" for seconds in (wall, cpu))
    return [name, f"{count:,}", f"{wall:.1f}", *rates, str(usage.ru_maxrss >> 10), ""]


def opt() -> None:
    table = [["module", "instructions", "s", "a second", "a CPU second", "peak MiB", ""]]
    table.append(measured("clang's kernels", compiled()))
    for name, in_one_block in (("many functions", False), ("one block", True)):
        table += [measured(name, improvable(size, in_one_block=in_one_block)) for size in SIZES]
    print_table(table)
