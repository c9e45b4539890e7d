"""A `libcuda.so.1` for the real cuda-bindings and cuda-core, whose kernels our interpreter runs.

It is as lazy as a GPU may be: a stream's work is done only when something waits for that stream.
"""

import atexit
import collections
import ctypes
import functools
import subprocess
import tempfile
import threading
import traceback

import numpy as np

from tests.gpu.launching import CC
from tests.nvidia.ptx import Module

CAPABILITIES = (9, 0), (8, 6), (12, 0), (7, 0)  # Of its GPUs.
LEGACY, PER_THREAD = 1, 2
_INVALID_VALUE, _NOT_INITIALIZED, _INVALID_CONTEXT, _NOT_FOUND, _UNKNOWN = 1, 3, 201, 500, 999
_CONTEXTS = 0x100  # That of GPU 0; the others follow.

# Every function hands its words to Python, until that ends.
_SOURCE = """
#include <stdint.h>
#include <string.h>
typedef uint64_t word;
int (*handler)(const char *, word *);
#define FUNCTION(name) static int name(word a, word b, word c, word d, word e, word f) \\
    { return handler ? handler(#name, (word[]){a, b, c, d, e, f}) : 0; }
#define CHOICE(name) if (!strcmp(symbol, #name)) *found = name;
FUNCTION(unknown) EACH(FUNCTION)
int cuGetProcAddress_v2(const char *symbol, void **found, int version, word flags, int *status)
{
    *found = unknown;
    EACH(CHOICE)
    if (status) *status = 0;
    return 0;
}
"""


class _RefusedError(Exception):
    """Its argument is the driver's status."""


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("shared", ctypes.c_uint32),
        ("stream", ctypes.c_uint64),
    )


def _word(address):
    return ctypes.c_uint64.from_address(address).value


def _give(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


def _int(word):
    return ctypes.c_int(word).value


Launch = collections.namedtuple("Launch", "kernel target device stream")


class Driver:
    """`launches` and `copies` record calls, and `faults` what would go wrong on a GPU."""

    version, is_initialized, is_capturing = 13_000, True, False

    def __init__(self):
        self.launches, self.copies, self.faults, self.waits = [], [], [], []
        self.memory, self.handles, self.thread = {}, [None], threading.local()
        self.pending = collections.defaultdict(collections.deque)
        self.lock = threading.RLock()
        self.tamper = lambda text: text

    @property
    def contexts(self):
        return vars(self.thread).setdefault("contexts", [])

    @property
    def device(self):
        if not self.contexts:
            raise _RefusedError(_INVALID_CONTEXT)
        return self.contexts[-1] - _CONTEXTS

    def new_stream(self, device):
        return self._handle(device)

    def _handle(self, value):
        self.handles.append(value)
        return (len(self.handles) - 1) << 12

    def _key(self, stream, device):
        if stream > PER_THREAD:
            assert self.handles[stream >> 12] == device, "the stream is another device's"
        return device, stream or LEGACY, threading.get_ident() * (stream == PER_THREAD)

    def queue(self, stream, device, work):
        self.pending[self._key(stream, device)].append(work)

    def finish(self, stream, device):
        with self.lock:
            pending = self.pending[self._key(stream, device)]
            while pending:
                pending.popleft()()

    def allocate(self, size, device):
        """Bytes that are aligned as the driver's are, and hold rubbish."""
        block = np.full(size + 512, 0xA5, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        self.memory[block.ctypes.data] = block.ctypes.data + size, device, block
        return block

    def free(self, address, stream, device):
        self.queue(stream, device, lambda: self.memory.pop(address))

    def _regions(self, device):
        return [(a, b, True) for a, (b, owner, _) in [*self.memory.items()] if owner == device]

    def _move(self, device, target, source, size, *on_device):
        for start in on_device:
            regions = self._regions(device)
            assert any(a <= start and start + size <= b for a, b, _ in regions), "a wild copy"
        ctypes.memmove(target, source, size)

    def handle(self, name, words):
        method = getattr(self, name.decode(), None)
        try:
            if not (self.is_initialized or name.startswith((b"cuGetError", b"cuDriver"))):
                return _NOT_INITIALIZED
            method(*words[: method.__code__.co_argcount - 1])
        except _RefusedError as refusal:
            return refusal.args[0]
        except Exception:
            self.faults.append(f"{name}: {traceback.format_exc()}")
            return _UNKNOWN
        return 0

    def unknown(self):
        raise NotImplementedError

    def cuInit(self):
        pass

    cuDevicePrimaryCtxRelease = cuLibraryUnload = cuMemPoolSetAttribute = cuInit
    cuThreadExchangeStreamCaptureMode = cuInit

    def cuGetErrorName(self, status, text):
        _give(text, b"an error of the fake driver", ctypes.c_char_p)

    cuGetErrorString = cuGetErrorName

    def cuDriverGetVersion(self, version):
        _give(version, self.version, ctypes.c_int)

    def cuDeviceGetCount(self, count):
        _give(count, len(CAPABILITIES), ctypes.c_int)

    def cuDeviceGet(self, device, ordinal):
        _give(device, _int(ordinal), ctypes.c_int)

    def cuDeviceGetName(self, name):
        ctypes.memmove(name, b"Fake\0", 5)

    def cuDeviceGetAttribute(self, value, attribute, device):
        major, minor = CAPABILITIES[_int(device)]
        has_pools = 115
        _give(value, {75: major, 76: minor, has_pools: 1}[_int(attribute)], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, context, device):
        _give(context, _CONTEXTS + _int(device))

    def cuCtxGetCurrent(self, context):
        _give(context, self.contexts[-1] if self.contexts else 0)

    def cuCtxSetCurrent(self, context):
        self.contexts[-1:] = [context] * bool(context)

    def cuCtxGetDevice(self, device):
        _give(device, self.device, ctypes.c_int)

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, context):
        _give(context, self.contexts.pop())

    def cuStreamGetCtx(self, stream, context):
        device = self.handles[stream >> 12] if stream > PER_THREAD else self.device
        _give(context, _CONTEXTS + device)

    def cuStreamSynchronize(self, stream):
        self.waits.append(stream)
        self.finish(stream, self.device)

    def cuStreamIsCapturing(self, stream, status):
        _give(status, self.is_capturing, ctypes.c_int)

    def cuDeviceGetMemPool(self, pool, device):
        _give(pool, self._handle(_int(device)))

    def cuMemPoolGetAttribute(self, pool, attribute, value):
        _give(value, 0)

    def cuMemAllocFromPoolAsync(self, address, size, pool):
        _give(address, self.allocate(size, self.handles[pool >> 12]).ctypes.data)

    def cuMemFreeAsync(self, address, stream):
        self.free(address, stream, self.device)

    def cuPointerGetAttribute(self, value, attribute, address):
        owners = [device for a, (b, device, _) in self.memory.items() if a <= address < b]
        if not owners or _int(attribute) != 9:  # The device's ordinal.
            raise _RefusedError(_INVALID_VALUE)
        _give(value, owners[0], ctypes.c_int)

    def _copy(self, kind, stream, target, source, size, *on_device):
        self.copies.append((kind, size))
        move = functools.partial(self._move, self.device, target, source, size, *on_device)
        self.queue(stream, self.device, move)

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self._copy("up", stream, target, ctypes.string_at(source, size), size, target)

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._copy("down", stream, target, source, size, source)

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self._copy("across", stream, target, source, size, target, source)

    def cuLibraryLoadData(self, library, image):
        text = self.tamper(ctypes.string_at(image).decode())
        _give(library, self._handle((Module(text), text.split(".target ")[1].split()[0])))

    def cuLibraryGetKernel(self, kernel, library, name):
        _give(kernel, self._handle((*self.handles[library >> 12], ctypes.string_at(name).decode())))

    def cuLaunchKernelEx(self, config, kernel, parameters):
        config, device = _Config.from_address(config), self.device
        module, target, name = self.handles[kernel >> 12]
        assert divmod(int(target[3:]), 10) <= CAPABILITIES[device], "the PTX is too new"
        count = len(module.program.function(name, "entry").parameters)
        arguments = [_word(_word(parameters + 8 * i)) for i in range(count)]
        run = functools.partial(module.launch, name, config.grid[:], config.block[:], arguments)
        self.launches.append(Launch(name, target, device, config.stream))
        self.queue(config.stream, device, lambda: run(self._regions(device)))


@functools.cache
def installed():
    """The driver of this process, from now on."""
    driver = Driver()
    each = " ".join(f"X({name})" for name in dir(Driver) if name.startswith("cu"))
    with tempfile.TemporaryDirectory() as folder:
        options = f"-shared -fPIC -Wl,-soname,libcuda.so.1 -o {folder}/libcuda.so.1 -x c -"
        source = f"#define EACH(X) {each}{_SOURCE}"
        subprocess.run([CC, *options.split()], input=source, text=True, check=True)
        library = ctypes.CDLL(f"{folder}/libcuda.so.1")
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
        driver.callback = prototype(driver.handle)
        handler = ctypes.c_void_p.in_dll(library, "handler")
        handler.value = ctypes.cast(driver.callback, ctypes.c_void_p).value
        atexit.register(setattr, handler, "value", None)
    return driver
