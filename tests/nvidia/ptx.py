"""Runs PTX text on this process's memory, and raises `Fault` where a GPU could go wrong.

All threads run at once as NumPy arrays, each at its own place in the code. What nothing has written
is followed twice, with opposite bits, and both must lead to the same stores, addresses and jumps.
"""

import dataclasses
import functools
import math

import numpy as np

from tests.nvidia.ptx_arithmetic import DTYPES, Fault, anything, is_inexact, meaning
from tests.nvidia.ptx_memory import Memory, refuse
from tests.nvidia.ptx_syntax import PRIVATE, Program, Register

WARP, SECTOR = 32, 32
_AT_ONCE = 1 << 13  # Threads.
_QUALIFIERS = {"global", "const", "local", "param", "nc", "volatile", "v2", "v4", "ca", "cg", "cs"}
_MOST_GROUPS, _MOST_THREADS = ((1 << 31) - 1, 65535, 65535), (1024, 1024, 64)


@dataclasses.dataclass
class Counts:
    """Each warp counts an instruction once, and each sector that its threads ask for in it."""

    warps: int = 0
    instructions: int = 0
    loaded_sectors: int = 0
    stored_sectors: int = 0


class Module:
    def __init__(self, text):
        self.program = Program(text)

    def launch(self, name, grid, block, arguments, regions, inexact=False):
        """Returns its `Counts`. `regions` are the (start, stop, is_writable) of all it may touch.

        `inexact` allows float instructions that may be fused, flushed or approximate.
        """
        kernel = self.program.function(name, "entry")
        grid, block = ((*map(int, sizes), 1, 1)[:3] for sizes in (grid, block))
        size, limits = (
            math.prod(block),
            zip(grid + block, _MOST_GROUPS + _MOST_THREADS, strict=True),
        )
        if (
            not all(0 < n <= most for n, most in limits)
            or size > min(1024, math.prod(kernel.limits.get("maxntid", block)))
            or (*kernel.limits.get("reqntid", block), 1, 1)[:3] != block
        ):
            raise Fault(f"{name} cannot be launched as {grid} blocks of {block} threads")
        if len(arguments) != len(kernel.parameters):
            raise Fault(f"{name} takes {len(kernel.parameters)} arguments, not {len(arguments)}")
        own = [(x.ctypes.data, x.ctypes.data + x.nbytes, False) for x in self.program.constants]
        memory, counts = Memory([*regions, *own]), Counts()
        total, step = math.prod(grid) * size, _AT_ONCE // size * size
        for first in range(0, total, step):
            numbers = np.arange(first, min(first + step, total))
            threads = _Threads(self.program, memory, counts, inexact, numbers, grid, block)
            for place, value in zip(kernel.parameters, arguments, strict=True):
                data = [*(int(value) % (1 << 64)).to_bytes(8, "little")]
                threads.private[:, :, place] = data[: place.stop - place.start]
            try:
                with np.errstate(all="ignore"):
                    _Frame(threads, kernel, np.arange(len(numbers))).run()
            except Fault as fault:
                raise Fault(f"{name}: {fault}") from None
        memory.write_back()
        return counts


class _Threads:
    """Some whole blocks of a launch."""

    def __init__(self, program, memory, counts, inexact, numbers, grid, block):
        self.program, self.memory, self.counts, self.inexact = program, memory, counts, inexact
        group, item = np.divmod(numbers, math.prod(block))
        self.numbers, self.lanes = numbers, item % WARP
        self.warps = np.cumsum(self.lanes == 0) - 1
        counts.warps += int(self.warps[-1]) + 1
        self.special = {"%laneid": self.lanes}
        for name, flat, sizes in [("tid", item, block), ("ctaid", group, grid)]:
            for axis, size in zip("xyz", sizes, strict=True):
                flat, self.special[f"%{name}.{axis}"] = np.divmod(flat, size)
                self.special[f"%n{name}.{axis}"] = np.full_like(flat, size)
        self.private = np.empty((2, len(numbers), program.private_size), np.uint8)
        self.private[...] = anything(np.dtype("u1"))[:, None]


def _merged(value):
    return value[:1] if len(value) == 2 and (value[0] == value[1]).all() else value


def _certain(value, use):
    if len(_merged(value)) == 2:
        raise Fault(f"an undefined value reaches {use}")
    return value[0]


def _distinct(ascending):
    return 1 + int(np.count_nonzero(ascending[1:] != ascending[:-1]))


@functools.cache
def _constant(value, dtype):
    if dtype.kind == "b":
        return np.array([[value != 0]])
    return np.array([[value % (1 << 8 * dtype.itemsize)]], f"u{dtype.itemsize}").view(dtype)


class _Frame:
    """One call of a function by the threads `callers`. Those in `active` run the current block."""

    def __init__(self, threads, function, callers):
        self.threads, self.function, self.active = threads, function, callers
        self.saved, self.current = {}, {}  # Registers of all threads, and of the active ones.

    def run(self):
        blocks, threads = self.function.blocks, self.threads
        places = np.full(len(threads.numbers), len(blocks))
        places[self.active] = 0
        # The earliest block runs first, but a shuffle waits for all that can still arrive.
        waits = [any(s.opcode.startswith("shfl") for s in b.statements[:1]) for b in blocks]
        ranks = np.array([i + len(blocks) * w for i, w in enumerate([*waits, 2])])
        while (place := places[ranks[places].argmin()]) < len(blocks):
            block, self.active, self.current = blocks[place], np.flatnonzero(places == place), {}
            threads.counts.instructions += block.size * _distinct(threads.warps[self.active])
            for opcode, operands, text in block.statements:
                try:
                    self._execute(opcode, operands)
                except Fault as fault:
                    raise Fault(f"{fault}\n    {text}") from None
            target = self.function.labels.get(block.target, len(blocks))
            jumps = block.target is not None
            if block.guard:
                jumps = _certain(self.read(block.guard, "pred"), "a jump") == block.sense
            places[self.active] = np.where(jumps, target, place + 1)
            for register in self.current.keys() & self.function.lasting:
                self._saved(register)[:, self.active] = self.current[register]

    def _saved(self, register):
        if register not in self.saved:
            self.saved[register] = anything(register.dtype).repeat(len(self.threads.numbers), 1)
        return self.saved[register]

    def read(self, operand, type):
        dtype = DTYPES[type]
        if isinstance(operand, Register):
            if operand not in self.current:
                self.current[operand] = _merged(self._saved(operand).take(self.active, 1))
            value = self.current[operand]
            if value.itemsize < dtype.itemsize:
                raise Fault(f"{operand.name} is too narrow")
            return value.astype(f"u{dtype.itemsize}", copy=False).view(dtype)
        if isinstance(operand, int):
            return _constant(operand, dtype)
        if isinstance(operand, list):
            bits = 8 * dtype.itemsize // len(operand)
            parts = [self.read(each, f"b{bits}").astype(dtype) for each in operand]
            return sum(part << bits * i for i, part in enumerate(parts))
        if operand not in self.threads.special:
            raise Fault(f"an unknown operand {operand}")
        return self.threads.special[operand][None, self.active].astype(dtype)

    def _each(self, value):
        return np.broadcast_to(value, (len(value), len(self.active)))

    def write(self, operand, type, value):
        """A wider register takes the value extended as its type says."""
        value = value.astype(DTYPES[type], copy=False)
        if value.dtype.kind == "f":
            value = value.view(f"u{value.itemsize}")
        if isinstance(operand, list):
            bits = 8 * value.itemsize // len(operand)
            for i, each in enumerate(operand):
                self.write(each, f"b{bits}", value >> bits * i)
        elif isinstance(operand, Register):
            self.current[operand] = _merged(value.astype(operand.dtype, copy=False))
        elif operand != "_":
            raise Fault(f"an unknown register {operand}")

    def _execute(self, opcode, operands):
        name, *suffixes = opcode.split(".")
        if name in ("mov", "cvta"):
            self.write(operands[0], suffixes[-1], self.read(operands[1], suffixes[-1]))
        elif name in ("ld", "st"):
            self._access(name, suffixes, *operands)
        elif opcode.startswith("shfl.sync."):
            self._shuffle(suffixes[1], *operands)
        elif name == "call":
            self._call(*([] if isinstance(operands[0], list) else [[]]), *operands)
        elif name == "setp" and suffixes[-1] == "f16x2":
            compare = meaning(opcode.removesuffix("x2"))[2]
            words = [self.read(each, "b32") for each in operands[1:]]
            for result, shift in zip(operands[0], (0, 16), strict=True):
                halves = [(word >> shift).astype("u2").view("f2") for word in words]
                self.write(result, "pred", compare(*halves))
        else:
            result, types, compute = meaning(opcode)
            if is_inexact(opcode) and not self.threads.inexact:
                raise Fault("an inexact float instruction")
            values = [self.read(*each) for each in zip(operands[1:], types, strict=True)]
            self.write(operands[0], result, compute(*values))

    def _access(self, name, suffixes, *operands):
        *qualifiers, type = suffixes
        if unknown := set(qualifiers) - _QUALIFIERS:
            raise Fault(f"an unknown instruction, for its .{unknown.pop()}")
        data, address = operands if name == "ld" else operands[::-1]
        data, threads = data if isinstance(data, list) else [data], self.threads
        unsigned = np.dtype(f"u{DTYPES[type].itemsize}")
        size = len(data) * unsigned.itemsize
        addresses = _certain(self._each(self.read(address.base, "s64")), "an address")
        addresses = addresses + address.offset
        refuse(addresses % size != 0, addresses, f"a misaligned access of {size} bytes")
        if name == "st":
            parts = [self._each(self.read(each, f"b{type[1:]}")) for each in data]
            contents = np.ascontiguousarray(np.stack(np.broadcast_arrays(*parts), -1)).view("u1")

        is_generic = not {"global", "const"} & {*qualifiers}
        if {"param", "local"} & {*qualifiers} or (is_generic and addresses[0] >= PRIVATE):
            offsets = addresses - PRIVATE
            is_outside = (offsets < 0) | (offsets > threads.private.shape[2] - size)
            refuse(is_outside, addresses, "an access outside the thread's own memory")
            places = (slice(None), self.active[:, None], offsets[:, None] + np.arange(size))
            if name == "st":
                threads.private[places] = contents
            else:
                contents = np.ascontiguousarray(threads.private[places])
        else:
            numbers = threads.numbers[self.active]
            sectors = _distinct(np.sort(threads.warps[self.active] << 48 | addresses // SECTOR))
            if name == "st":
                threads.memory.store(numbers, addresses, _certain(contents, "a store"))
                threads.counts.stored_sectors += sectors
            else:
                contents = threads.memory.load(numbers, addresses, size, "nc" in qualifiers)[None]
                threads.counts.loaded_sectors += sectors
        if name == "ld":
            for i, each in enumerate(data):
                self.write(each, type, contents.view(DTYPES[type])[:, :, i])

    def _shuffle(self, mode, results, value, distance, bounds, members):
        lanes, warps = self.threads.lanes[self.active], self.threads.warps[self.active]
        distance, bounds, members = (
            _certain(self._each(self.read(each, "b32")), "a shuffle's control").astype("i8")
            for each in (distance, bounds, members)
        )
        present = np.bincount(warps, 1 << lanes).astype("i8")[warps]
        if (members & ~present).any():
            raise Fault("a shuffle names a lane that is not there with it")
        if not (members >> lanes & 1).all():
            raise Fault("a shuffle leaves out a lane that runs it")
        distance, segment = distance & 31, bounds >> 8 & 31
        first = lanes & segment
        limit = first | bounds & 31 & ~segment
        source = {
            "up": lanes - distance,
            "down": lanes + distance,
            "bfly": lanes ^ distance,
            "idx": first | distance & ~segment,
        }[mode]
        is_inside = source >= limit if mode == "up" else source <= limit
        source = np.where(is_inside, source, lanes)
        found = np.searchsorted(self.active, self.active + source - lanes)
        taken = self._each(self.read(value, "b32")).take(found, 1, mode="clip")
        result, *flags = results if isinstance(results, list) else [results]
        self.write(result, "b32", np.where(members >> source & 1, taken, anything(taken.dtype)))
        for flag in flags:
            self.write(flag, "pred", is_inside[None])

    def _call(self, results, name, arguments=()):
        callee, private = self.threads.program.function(name, "func"), self.threads.private

        def ours(address, theirs):
            return slice(address - PRIVATE, address - PRIVATE + theirs.stop - theirs.start)

        for address, place in zip(arguments, callee.parameters, strict=True):
            private[:, self.active, place] = private[:, self.active, ours(address, place)]
        _Frame(self.threads, callee, self.active).run()
        for address, place in zip(results, callee.results, strict=True):
            private[:, self.active, ours(address, place)] = private[:, self.active, place]
