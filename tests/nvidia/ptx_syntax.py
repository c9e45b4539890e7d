"""Reads PTX text into functions of basic blocks."""

import re
from typing import NamedTuple

import numpy as np

from tests.nvidia.ptx_arithmetic import DTYPES, Fault

PRIVATE = 1 << 60  # Where each thread finds its own parameters and local memory.
_VARIABLE = (
    r"\.(?:param|local|global|const)\s[^;,=]*?\.([bsuf]\d+)\s[^;,=]*?([\w$%]+)(?:\[(\d+)\])?"
)
_FUNCTION = r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{"
_OPERAND = r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*"


class Register(NamedTuple):
    name: str
    dtype: np.dtype  # Unsigned, or bool.


class Address(NamedTuple):
    base: Register | int
    offset: int


class Statement(NamedTuple):
    """Operands are registers, addresses, integers, the names of other things, or lists of them."""

    opcode: str
    operands: list
    text: str


class Block:
    """Threads leave for `target` if `guard` is None or equals `sense`, else for the next block."""

    def __init__(self):
        self.statements, self.guard, self.sense, self.target = [], None, True, None
        self.size = 0  # In instructions.


def _registers(operand):
    if isinstance(operand, Register):
        return [operand]
    is_nested = isinstance(operand, list | Address)
    return [each for part in operand for each in _registers(part)] if is_nested else []


class Function:
    """`lasting` has the registers whose values pass from one block to another."""

    def __init__(self, program, results, parameters, directives, body):
        self._program, self._names, self._dtypes = program, dict(program.addresses), {}
        self.results, self.parameters = (
            [self._allocate(each) for each in (listed or "").split(",") if each.strip()]
            for listed in (results, parameters)
        )
        self.limits = {
            name: [*map(int, sizes.split(","))]
            for name, sizes in re.findall(r"\.(maxntid|reqntid)\s+(\d+(?:,\s*\d+)*)", directives)
        }
        self.blocks, self.labels = [Block()], {}
        for label, text in re.findall(r"[\s{}]*(?:([\w$]+):(?!:)|([^;]+);)", body):
            if label:
                self.labels[label] = self._start_block()
            else:
                self._read(" ".join(text.split()))
        self.lasting = set()
        for block in self.blocks:
            written = set()
            for opcode, operands, _ in block.statements:
                results = 0 if opcode.startswith("st.") else 1
                self.lasting |= set(_registers(operands[results:])) - written
                written.update(_registers(operands[:results]))
            self.lasting |= set(_registers(block.guard)) - written

    def _start_block(self):
        self.blocks.append(Block())
        return len(self.blocks) - 1

    def _allocate(self, declaration):
        type, name, count = re.fullmatch(_VARIABLE, declaration.strip()).groups()
        start, size = self._program.private_size, DTYPES[type].itemsize * int(count or 1)
        self._program.private_size += -(-size // 32) * 32
        self._names[name] = PRIVATE + start
        return slice(start, start + size)

    def _read(self, text):
        if match := re.fullmatch(r"\.reg ?\.(\w+) (.*)", text):
            size = 4 if match[1] == "f16x2" else DTYPES[match[1]].itemsize
            dtype = np.dtype(bool if match[1] == "pred" else f"u{size}")
            self._dtypes |= dict.fromkeys(re.findall(r"([%\w$]+)(?:<\d+>)?", match[2]), dtype)
        elif text.startswith((".param", ".local")):
            self._allocate(text)
        elif not text.startswith(".pragma"):
            self._instruction(text)

    def _instruction(self, text):
        negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+) )?([\w.:]+)(.*)", text).groups()
        operands = [*map(self._operand, re.findall(_OPERAND, rest))]
        name, block = opcode.split(".")[0], self.blocks[-1]
        block.size += name != "shfl" or bool(guard)
        block.guard = guard and self._operand(guard)
        if name in ("bra", "ret"):
            block.sense, block.target = not negated, operands[0] if operands else "ret"
            self._start_block()
            return
        if guard or name == "shfl":  # Threads wait for each other at the start of a block.
            self._start_block()
            self.blocks[-1].size = int(not guard)
        self.blocks[-1].statements.append(Statement(opcode, operands, text))
        if guard:
            block.sense, block.target = bool(negated), f"after {len(self.blocks)}"
            self.labels[block.target] = self._start_block()

    def _operand(self, text):
        text = text.strip()
        if text[0] in "{(" or "|" in text:
            return [*map(self._operand, re.findall(r"[^\s,|{}()]+", text))]
        if text[0] == "[":
            base, _, offset = text[1:-1].partition("+")
            return Address(self._operand(base), int(offset or "0", 0))
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", text):
            return int(text[2:], 16)
        if re.fullmatch(r"-?\d\w*", text):
            return int(text.removesuffix("U"), 0)
        dtype = self._dtypes.get(text, self._dtypes.get(text.rstrip("0123456789")))
        return self._names.get(text, text) if dtype is None else Register(text, dtype)


class Program:
    """`constants` are the module's own arrays, at `addresses`. Functions are read when needed."""

    def __init__(self, text):
        text = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", text)
        self.constants, self.addresses, self.private_size = [], {}, 0
        pattern = rf"(?m)^(?:\.\w+ )*?(?=\.global|\.const){_VARIABLE}\s*(?:=([^;]*))?;"
        for match in re.finditer(pattern, text):
            type, name, count, values = match.groups()
            # It is no better aligned than it asks to be.
            alignment = int(re.search(r"\.align (\d+)", match[0])[1])
            dtype, numbers = np.dtype(f"u{DTYPES[type].itemsize}"), re.findall(r"\w+", values or "")
            size = int(count or 1) * dtype.itemsize
            room = np.zeros(size + 2 * alignment, np.uint8)
            array = room[(alignment - room.ctypes.data) % (2 * alignment) :][:size].view(dtype)
            array[: len(numbers)] = [int(re.sub("^0[fd]", "0x", each), 0) for each in numbers]
            self.constants.append(array)
            self.addresses[name] = array.ctypes.data
        self._text, self._read = text, {}
        self._heads = {match[3]: match for match in re.finditer(_FUNCTION, text)}

    def function(self, name, kind):
        head = self._heads.get(name)
        if not head or head[1] != kind:
            raise Fault(f"there is no .{kind} {name}")
        if name not in self._read:
            depth = 1
            for brace in re.compile("[{}]").finditer(self._text, head.end()):
                depth += 1 if brace[0] == "{" else -1
                if not depth:
                    break
            body = self._text[head.end() : brace.start()]
            self._read[name] = function = Function(self, head[2], head[4], head[5], body)
            for statement in (each for block in function.blocks for each in block.statements):
                if statement.opcode.startswith("call"):
                    self.function(next(x for x in statement.operands if isinstance(x, str)), "func")
        return self._read[name]
