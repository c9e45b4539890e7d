"""What the attributes of a function and of its parameters promise about a whole run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from lanefold.checker import attributes, memory
from lanefold.checker.execution import WHOLE_POINTER, Execution
from lanefold.checker.flow import Edge
from lanefold.checker.formulas import APPLY, BOOLEAN, Unknown
from lanefold.checker.memory import Scalar
from lanefold.checker.operations import has_inexact_mode
from lanefold.checker.state import UNMODELLED, Access, State
from lanefold.checker.values import VIA, Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.llvm.syntax import Function

# Without loops and calls nothing can break these, or they say nothing of what is computed.
_HARMLESS = frozenset(
    [
        "alwaysinline",
        "cold",
        "convergent",
        "hot",
        "inlinehint",
        "minsize",
        "mustprogress",
        "nobuiltin",
        "nocallback",
        "nocf_check",
        "noduplicate",
        "nofree",
        "noimplicitfloat",
        "noinline",
        "nomerge",
        "nonlazybind",
        "noprofile",
        "norecurse",
        "noredzone",
        "nosync",
        "nounwind",
        "optdebug",
        "optforfuzzing",
        "optnone",
        "optsize",
        "ssp",
        "sspreq",
        "sspstrong",
        "uwtable",
        "vscale_range",
        "alignstack",
        "private",
        "internal",
        "external",
        "linkonce",
        "linkonce_odr",
        "weak",
        "weak_odr",
        "available_externally",
        "dso_local",
        "hidden",
        "protected",
        "dllexport",
    ]
)
_OF_FUNCTIONS = frozenset(["memory", "noreturn", "willreturn", "null_pointer_is_valid"])
_OF_POINTERS = frozenset(
    ["readonly", "writeonly", "readnone", "noalias", "captures", "returned", "nofree"]
)
_OF_ALIASING = frozenset(["tbaa", "alias.scope", "noalias"])
# These are between a function and its callers, so the two sides must agree on them.
_CONVENTIONS = frozenset(["zeroext", "signext", "inreg", "noext", "sret", "cc"])
_READ_TOO_EARLY = Unknown("read before it is written")


def _conventions(function: Function) -> Iterator[object]:
    signature = function.signature
    for words in (signature.words, *(each.attributes for each in signature.parameters)):
        named = attributes.others(attributes.named(words))
        known = _HARMLESS if words is signature.words else _OF_POINTERS
        calling = {n for n in named if n in _CONVENTIONS or n.endswith(("cc", "_kernel"))}
        if unknown := named.keys() - known - calling:
            raise UnsupportedError(f"the attribute `{min(unknown)}` is not modelled")
        yield {name: named[name] for name in calling}


def require_known(source: Function, target: Function) -> None:
    """Raises `UnsupportedError` for an attribute that could change the answer."""
    if list(_conventions(source)) != list(_conventions(target)):
        raise UnsupportedError("they are called in different ways")
    for function in (source, target):
        quoted = {name for name in function.attributes if not re.fullmatch(r"\w+", name)}
        if unknown := function.attributes.keys() - quoted - _HARMLESS - _OF_FUNCTIONS:
            raise UnsupportedError(f"the attribute `{min(unknown)}` is not modelled")
        if {"prefix", "prologue"} & set(function.signature.after.split()):
            raise UnsupportedError("prefix and prologue data are not modelled")
    modes = [
        {k: v for k, v in each.attributes.items() if "fp-math" in k} for each in (source, target)
    ]
    if modes[0] != modes[1] and (has_inexact_mode(source) or has_inexact_mode(target)):
        raise UnsupportedError("they have different floating-point modes")


def enter(execution: Execution, arguments: Sequence[Value]) -> None:
    f, state = execution.f, execution.state
    parameters = state.function.signature.parameters
    for number, ((type, name, words), value) in enumerate(zip(parameters, arguments, strict=True)):
        is_aggregate = state.layout.resolve(type).kind in ("struct", "array")
        limits = state.function.attributes.get("memory", "")
        if is_aggregate and "argmem" in limits and any(s.via for s in value):
            raise UnsupportedError("`argmem` is not modelled for pointers in an aggregate")
        value = [s._replace(via=f.const(VIA, number + 1)) if s.via else s for s in value]
        state.begin(f"the parameter {name}")
        execution.named[name] = attributes.constrain(state, type, value, attributes.named(words))


def leave(execution: Execution, exit: Edge, traps: Node) -> Value:
    """Forbids whatever in the run broke a promise, and gives the value that callers get."""
    f, state = execution.f, execution.state
    signature, own = state.function.signature, state.function.attributes
    promises = [attributes.named(each.attributes) for each in signature.parameters]
    state.begin("the function")
    state.path = f.true
    if "willreturn" in own:
        state.forbid(traps, "a trap despite `willreturn`")
    for access in state.accesses:
        _limit_access(state, access, promises)
    for number, promised in enumerate(promises):
        if "noalias" in promised:
            _forbid_aliasing(state, number)
    _note_escapes(execution, exit.value, promises)

    state.begin("the return")
    state.path = exit.path
    if "noreturn" in own:
        state.forbid(f.true, "a return despite `noreturn`")
    for parameter, promised in zip(signature.parameters, promises, strict=True):
        if "returned" in promised:
            pairs = zip(exit.value, execution.named[parameter.text], strict=True)
            if any(a != b for a, b in pairs):
                raise UnsupportedError("`returned` is modelled for equal values only")
    return attributes.constrain(
        state, signature.returns, exit.value, attributes.named(signature.words)
    )


def _is_via(state: State, pointer: Scalar, number: int) -> Node:
    assert pointer.via
    return state.f.apply(ops.EQ, pointer.via, number + 1)


def _limit_access(state: State, access: Access, promises: Sequence[Mapping[str, str]]) -> None:
    f, (path, pointer, _, writes, _) = state.f, access
    assert pointer.object
    place = pointer.object, pointer.bits
    kind, barred = ("write", "readonly") if writes else ("read", "writeonly")

    def forbid(conditions: Sequence[Node], promise: str, *, may_write: bool) -> None:
        """What may be written may then be read back, so such a read is not sure to be wrong."""
        why = f"a {kind} despite `{promise}`"
        if may_write:
            conditions = [*conditions, f.make(APPLY, BOOLEAN, place, _READ_TOO_EARLY)]
        state.forbid(f.all([path, *conditions]), f"{UNMODELLED}, {why}," if may_write else why)

    for number, promised in enumerate(promises):
        for word in promised.keys() & {barred, "readnone"}:
            forbid([_is_via(state, pointer, number)], word, may_write=word == "writeonly")
    if effects := state.function.attributes.get("memory"):
        allowed = {
            where: how for where, _, how in (e.rpartition(": ") for e in effects.split(", "))
        }
        elsewhere = allowed.get("", "none")
        if kind in allowed.get("errnomem", "") and kind not in elsewhere:
            raise UnsupportedError("the place of errno is not modelled")
        is_argument = f.negate(_is_via(state, pointer, -1))
        is_own = memory.is_private(f, pointer.object)
        is_constant = f.negate(memory.is_writable(f, pointer.object))
        for how, applies in (
            (allowed.get("argmem", elsewhere), is_argument),
            (elsewhere, f.negate(is_argument)),
        ):
            if kind not in how:
                broken = applies, f.negate(f.any([is_own, is_constant]))
                forbid(broken, f"memory({effects})", may_write="write" in how)


def _forbid_aliasing(state: State, number: int) -> None:
    f = state.f
    for a, b in combinations(state.accesses, 2):
        differs = f.apply(ops.NE, *(_is_via(state, each.pointer, number) for each in (a, b)))
        if (a.writes or b.writes) and differs is not f.false:
            overlap = memory.overlap(f, a.pointer, a.size, b.pointer, b.size)
            state.forbid(f.all([a.path, b.path, differs, overlap]), "aliasing despite `noalias`")


def avoid_unmodelled_aliasing(state: State) -> None:
    """Metadata such as `!tbaa` may rule out a counterexample in which accesses overlap."""
    f = state.f
    for a, b in combinations(state.accesses if any(e.promises for e in state.accesses) else (), 2):
        kinds = {name for name, _ in a.promises | b.promises}
        is_one_sided = not (a.promises and b.promises) and kinds <= _OF_ALIASING
        is_one_type = a.promises == b.promises and kinds == {"tbaa"}
        if (a.writes or b.writes) and not is_one_sided and not is_one_type:
            overlap = f.holds(memory.overlap(f, a.pointer, a.size, b.pointer, b.size))
            state.context.typical[f.negate(overlap)] = "it depends on metadata that is not modelled"


def _capturable(captures: str, *, by_return: bool) -> set[str]:
    """What the argument of `captures` lets escape."""
    elsewhere, _, returned = captures.partition("ret: ")
    parts = set((returned if by_return and returned else elsewhere).split(", "))
    return parts | {"address_is_null"} if "address" in parts else parts


def _note_escapes(
    execution: Execution, result: Value, promises: Sequence[Mapping[str, str]]
) -> None:
    f, state = execution.f, execution.state
    effects = state.function.attributes.get("memory", "")
    escapes = [(pointer, WHOLE_POINTER, False) for pointer in execution.stored]
    escapes += [(pointer, parts, False) for pointer, parts in execution.examined]
    escapes += [(pointer, WHOLE_POINTER, True) for pointer in result]
    if not all(execution.objects.has_own_address(pointer) for pointer, _ in execution.examined):
        raise UnsupportedError("an object may be at null, or at the address of another")
    for pointer, parts, by_return in escapes:
        if not pointer.object:
            continue
        if memory.is_private(f, pointer.object) is not f.false:
            state.doubt("it may depend on where an alloca happens to be")
        if pointer.object in execution.objects.mergeable:
            raise UnsupportedError("the address of an `unnamed_addr` constant is not modelled")
        for number, promised in enumerate(promises):
            if _is_via(state, pointer, number) is f.false:
                continue
            captures = promised.get("captures")
            if captures and not parts <= _capturable(captures, by_return=by_return):
                raise UnsupportedError("a pointer may be captured despite `captures`")
            is_limited = "argmem" in effects or promised.keys() & _OF_POINTERS - {"nofree"}
            if is_limited and pointer in execution.stored:
                raise UnsupportedError("a parameter's promises are not followed through memory")
