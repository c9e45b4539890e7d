"""What attributes and metadata say about a value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

from lanefold.checker.floats import is_class
from lanefold.checker.formulas import Body
from lanefold.checker.memory import Scalar
from lanefold.checker.state import State
from lanefold.checker.values import Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.llvm.tokens import Ty

_CLASSES = {
    name: 1 << place
    for place, name in enumerate(
        ["snan", "qnan", "ninf", "nnorm", "nsub", "nzero", "pzero", "psub", "pnorm", "pinf"]
    )
}
_CLASSES |= {
    name: _CLASSES[f"n{name}"] | _CLASSES[f"p{name}"] for name in ("inf", "norm", "sub", "zero")
}
_CLASSES |= {"nan": 3, "all": 1023}
# Each is an attribute and a kind of metadata too.
_OF_VALUES = frozenset(
    [
        "noundef",
        "nonnull",
        "align",
        "range",
        "nofpclass",
        "dereferenceable",
        "dereferenceable_or_null",
    ]
)
_IMPLY_NOUNDEF = ("noundef", "dereferenceable", "dereferenceable_or_null")
# Metadata that cannot make anything poison or undefined.
_HINTS = frozenset(
    [
        "dbg",
        "prof",
        "nontemporal",
        "unpredictable",
        "annotation",
        "llvm.loop",
        "DIAssignID",
        "srcloc",
        "nosanitize",
        "make.implicit",
        "pcsections",
        "heapallocsite",
        "callsite",
        "memprof",
    ]
)


def named(words: Iterable[str]) -> dict[str, str]:
    """`align 4` and `range(i8 0, 9)` as names and arguments."""
    found = (re.fullmatch(r"([^ (]*)[ (]?(.*?)\)?", word, re.DOTALL) for word in words)
    return {each[1]: each[2] for each in found if each}


def of_values(attributes: Mapping[str, str]) -> dict[str, str]:
    return {name: argument for name, argument in attributes.items() if name in _OF_VALUES}


def others(attributes: Mapping[str, str]) -> dict[str, str]:
    return {name: argument for name, argument in attributes.items() if name not in _OF_VALUES}


def is_noundef(attributes: Mapping[str, str]) -> bool:
    return any(name in attributes for name in _IMPLY_NOUNDEF)


def from_metadata(attachments: str, definitions: Mapping[str, str]) -> dict[str, str]:
    """As attributes, without mere hints. What is no attribute keeps the number of its node."""
    return {
        name: re.sub(r"^!\{|\}$", "", definitions[node]) if name in _OF_VALUES else node
        for name, node in re.findall(r", !(\S+) (!\d+)", attachments)
        if name not in _HINTS
    }


def _numbers(argument: str) -> list[int]:
    words = re.findall(r"(?<![\w-])(?:-?\d+|true|false)", argument)
    return [int(word == "true") if word.isalpha() else int(word) for word in words]


def _in_ranges(state: State, bits: Node, bounds: Sequence[int]) -> Node:
    f, pairs = state.f, zip(bounds[::2], bounds[1::2], strict=True)
    parameter = f.parameter(bits.type, 0)
    inside = (f.apply(ops.ULT, f.apply(ops.SUB, parameter, low), high - low) for low, high in pairs)
    return f.call(Body(f.any(inside), (parameter,)), [bits])


def _allows(state: State, name: str, argument: str, bits: Node) -> Node:
    f = state.f
    if name == "nonnull":
        return f.apply(ops.NE, bits, 0)
    if name == "align":
        return state.is_aligned(bits, _numbers(argument)[0])
    if name == "range":
        return _in_ranges(state, bits, _numbers(argument))
    if name != "nofpclass":
        return f.true
    if not bits.type.is_float:
        raise UnsupportedError("nofpclass is modelled for half, float and double only")
    classes = _numbers(argument) or [_CLASSES[each] for each in argument.split()]
    parameter = f.parameter(bits.type, 0)
    return f.call(Body(is_class(f, parameter, ~reduce(or_, classes)), (parameter,)), [bits])


def constrain(state: State, type: Ty, value: Value, attributes: Mapping[str, str]) -> Value:
    """The value, or poison where it breaks a promise; some promises forbid that too."""
    f, attributes, result = state.f, of_values(attributes), []
    if not attributes:
        return value
    for bits, object, via in value:
        for name, argument in attributes.items():
            bits = f.guard(_allows(state, name, argument, state.unguarded(bits)[0]), bits)
        bits = state.defined(bits) if is_noundef(attributes) else bits
        for name in _IMPLY_NOUNDEF[1:]:
            if name in attributes and object:
                inside = state.is_inside(bits, object, _numbers(attributes[name])[0], type.size)
                may_be_null = f.apply(ops.EQ, bits, 0) if name.endswith("null") else f.false
                state.forbid(f.negate(f.any([may_be_null, inside])), "too few bytes to dereference")
        result.append(Scalar(bits, object, via))
    return result
