"""The opcodes of NIR, by topic."""

from lanefold.nir.opcode import Opcode

OPCODES: dict[str, Opcode] = {}
