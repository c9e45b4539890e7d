"""The opcodes of NIR, by topic."""

from lanefold.nir.opcode import Opcode
from lanefold.nir.opcodes import (
    bits,
    comparisons,
    conversions,
    floats,
    hardware,
    integers,
    packing,
    vectors,
)

TOPICS = (bits, comparisons, conversions, floats, hardware, integers, packing, vectors)
OPCODES: dict[str, Opcode] = {each.name: each for topic in TOPICS for each in topic.OPCODES}
