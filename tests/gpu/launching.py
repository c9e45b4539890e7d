"""Calls a GPU kernel through its own header, and runs the same loops on this machine's CPU."""

import ctypes
import dataclasses
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lanefold.llvm import codegen, spelling
from lanefold.llvm.cpu import host
from lanefold.loops.device import Device
from lanefold.runtime.call import Call
from lanefold.runtime.header import Interface
from lanefold.runtime.launcher import device_code, launch_header
from lanefold.runtime.specialization import _to_c
from tests.test_random_kernels import fenced

CC = next(filter(None, map(shutil.which, ["clang-22", "clang", "cc"])), None)
needs_cc = pytest.mark.skipif(not CC and not os.environ.get("CI"), reason="there is no C compiler")

_MOST_ARGUMENTS = 120
_IDS = [f"load i32, ptr getelementptr (i32, ptr @ids, i64 {i})" for i in range(6)]
# Its waves are short and its grid is small, so that small arrays reach every edge.
ON_THE_CPU = Device(
    definition="",
    attributes="",
    declarations=["@ids = external global [6 x i32]"],
    space=0,
    item=_IDS[:3],
    group=_IDS[3:],
    shared="freeze ptr {pointer}",
    wave=16,
    most_groups=(5, 4, 6),
    remedies={},
)

# Groups run backwards, since no work-item may count on another.
_DISPATCHER = f"""
#include <string.h>
uint32_t ids[6];
typedef void entry({", ".join(["uint64_t"] * _MOST_ARGUMENTS)});
#define EACH(id, count) for (uint32_t i = count; ids[id] = --i, i != UINT32_MAX;)
void dispatch(const lanefold_launch *launch, entry *kernel)
{{
    uint64_t a[{_MOST_ARGUMENTS}] = {{0}};
    memcpy(a, launch->arguments, 8 * launch->count);
    EACH(5, launch->grid[2]) EACH(4, launch->grid[1]) EACH(3, launch->grid[0])
    EACH(2, launch->block[2]) EACH(1, launch->block[1]) EACH(0, launch->block[0])
        kernel({", ".join(f"a[{i}]" for i in range(_MOST_ARGUMENTS))});
}}
"""


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("arguments", ctypes.POINTER(ctypes.c_uint64)),
        ("count", ctypes.c_size_t),
    )


_LAUNCHER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Launch), ctypes.c_void_p)


class StatusError(Exception):
    """Its argument is the header's code, or 2 if a check of the values failed."""


def _succeed(status):
    if status:
        raise StatusError(status)


class Launched:
    """Calls a kernel's `header`, which hands its launches to `queue`. `launches` names them.

    During a call, `inputs` are the arrays that it may read, and `outputs` those that it may write.
    """

    def __init__(self, kernel, header, queue, objects=()):
        self.kernel, self.queue, self.launches = kernel, queue, []
        self.inputs = self.outputs = ()
        with tempfile.TemporaryDirectory() as folder:
            inputs = {"host.c": (header + _DISPATCHER).encode()}
            inputs |= {f"{number}.o": each for number, each in enumerate(objects)}
            for name, contents in inputs.items():
                (Path(folder) / name).write_bytes(contents)
            options = "-std=c99 -Wall -Wextra -Werror -Dstatic= -Dinline= -shared -fPIC -o host.so"
            subprocess.run([CC, *options.split(), *inputs, "-lm"], cwd=folder, check=True)
            self.library = ctypes.CDLL(f"{folder}/host.so")

    def __call__(self, *args, out=None):
        code, name = self.kernel._code, self.kernel.name
        values = code.values(Call(self.kernel._function, args, {}).arguments)
        given = [_to_c(each, values[each]) for each in Interface(name, code).arguments]
        buffers = code.program.results
        shapes = [(ctypes.c_ssize_t * len(each.shape))() for each in buffers]
        _succeed(self.library[f"{name}_shapes"](*given, *shapes))
        results = out or [
            fenced(int(np.prod(shape)), each.dtype, True).reshape(shape)
            for each, shape in zip(buffers, shapes, strict=True)
        ]
        given += [_to_c(each, array) for each, array in zip(buffers, results, strict=True)]
        size = ctypes.c_size_t()
        _succeed(self.library[f"{name}_workspace"](*given, ctypes.byref(size)))
        workspace = fenced(size.value, np.dtype("u1"), True)
        workspace[:] = 0xA5
        self.inputs = [each for each in values.values() if isinstance(each, np.ndarray)]
        self.outputs = [*results, workspace]

        @_LAUNCHER
        def launcher(launch, _):
            self.launches.append(launch.contents.kernel.decode())
            return self.queue(launch.contents)

        self.launches = []
        _succeed(self.library[name](*given, ctypes.c_void_p(workspace.ctypes.data), launcher, None))
        if f"{name}_checks_values = 1" in self.kernel.header and workspace[0]:
            raise StatusError(2)
        pairs = zip(results, code.trace.scalar_results, strict=True)
        returned = [result[()] if is_scalar else result for result, is_scalar in pairs]
        return tuple(returned) if code.trace.returns_tuple else returned[0]


def on_the_cpu(kernel, device=ON_THE_CPU):
    """The steps that were selected for the GPU, each instruction written as its definition."""
    code = kernel._code
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spelling, "Instruction", type("Nothing", (), {}))
        for schedule in code.plan.schedules:
            patch.setattr(schedule, "target", dataclasses.replace(schedule.target, pin=None))
        launches = device_code(kernel.name, code.plan, host(), device, code.fixed)
        patch.setattr(code, "launches", launches)
        header = launch_header(kernel.name, code)

    def queue(launch):
        limits = zip(launch.grid, device.most_groups, strict=True)
        if launch.count > _MOST_ARGUMENTS or not all(0 < n <= most for n, most in limits):
            return -1
        library = launched.library
        library.dispatch(ctypes.byref(launch), library[launch.kernel.decode()])
        return 0

    launched = Launched(kernel, header, queue, [codegen.standalone(launches.module, host())])
    return launched
