"""How the tables of opcodes are written."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from lanefold.errors import UnsupportedError
from lanefold.ir.terms import Term
from lanefold.nir.opcode import Opcode

Meaning: TypeAlias = Callable[..., Term]
# A key lists the names that an opcode has had, in one version of Mesa or another.
Meanings: TypeAlias = Mapping[str, Meaning]


def table(signature: str, meanings: Meanings, *, commutative: bool = False) -> list[Opcode]:
    return [
        Opcode(name, signature, meaning, commutative=commutative)
        for names, meaning in meanings.items()
        for name in names.split()
    ]


def commutative(signature: str, meanings: Meanings) -> list[Opcode]:
    """A table of opcodes whose first two operands may change places."""
    return table(signature, meanings, commutative=True)


def opaque(names: str) -> Meanings:
    """Opcodes that can be matched, but of which nothing can be proved."""

    def unknown(name: str) -> Meaning:
        def meaning(*operands: Term) -> Term:
            raise UnsupportedError(f"the meaning of the opcode `{name}` is up to the hardware")

        return meaning

    return {name: unknown(name) for name in names.split()}


def unchanged(x: Term) -> Term:
    return x
