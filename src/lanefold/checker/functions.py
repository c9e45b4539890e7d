"""Pairs the functions of two modules, or of one, and checks each pair."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanefold.checker import attributes, contracts, memory
from lanefold.checker.decide import TIME_LIMIT, Comparison
from lanefold.checker.execution import Execution
from lanefold.checker.flow import Flow
from lanefold.checker.objects import Objects, globals_in, read_global
from lanefold.checker.result import Result
from lanefold.checker.sameness import is_same, require_same_context
from lanefold.checker.state import Context, State
from lanefold.errors import Error, UnsupportedError
from lanefold.llvm import source as reader
from lanefold.llvm.layout import Layout
from lanefold.llvm.syntax import Function, Module
from lanefold.llvm.tokens import Cursor, Operand
from lanefold.proof.refinement import Verdict

_PAIRED = re.compile(r'(@"?)(src|tgt)(.*)')
_BOOLEAN = Cursor("i1").type()


def check(
    source_ir: str | bytes, target_ir: str | bytes | None = None, *, time_limit: float = TIME_LIMIT
) -> list[Result]:
    """Whether each function of `target_ir` can stand for the one of that name in `source_ir`.

    Both are LLVM IR, as text or bitcode. Given only one, it checks @tgt against @src, and any
    @tgtN against @srcN. `time_limit` is in seconds for each function.
    """
    source = reader.read(source_ir, "<source>")
    target = None if target_ir is None else reader.read(target_ir, "<target>")
    return list(check_modules(source, target, "<source>", time_limit))


def check_modules(
    source: Module, target: Module | None, name: str, time_limit: float = TIME_LIMIT
) -> Iterator[Result]:
    """`name` is the source's, for errors."""
    sides: dict[str, list[Function | None]] = {}
    for side, module in enumerate([source, target] if target else [source]):
        for function in (each for each in module.functions if each.blocks):
            if target:
                sides.setdefault(function.name, [None, None])[side] = function
            elif found := _PAIRED.fullmatch(function.name):
                pair = sides.setdefault(f"{found[1]}src{found[3]}", [None, None])
                pair[found[2] == "tgt"] = function
    if not any(old and new for old, new in sides.values()):
        wanted = (
            "a function that both modules define" if target else "@src and @tgt, or a second module"
        )
        raise Error(f"{name}: there is nothing to check; it takes {wanted}")
    for key, (old, new) in sides.items():
        if old and new:
            yield check_function(old, new, time_limit)
        else:
            reason = f"it has no {'target' if old else 'source'} to be compared with"
            yield Result(new.name if new else key, Verdict.UNSUPPORTED, reason)


def check_function(source: Function, target: Function, time_limit: float = TIME_LIMIT) -> Result:
    try:
        require_same_context(source, target)
        if is_same(source, target):
            return Result(source.name, Verdict.PROVED)
        contracts.require_known(source, target)
        return _compare(source, target).decide(source.name, time_limit)
    except UnsupportedError as error:
        return Result(source.name, Verdict.UNSUPPORTED, str(error))


def _start(context: Context, function: Function, other: Module) -> Execution:
    module, state = function.module, State(context, function, Layout(function.module))
    found = {
        name: read_global(module, name)
        for name in globals_in(module, str(function))
        if name[0] == "@"
    }
    constants = {name: each for name, each in found.items() if each and each.is_constant}
    private = [name for name in constants if name not in other.definitions]
    return Execution(state, Objects(state, private, in_region=False))


def _compare(source: Function, target: Function) -> Comparison:
    context = Context()
    sides = _start(context, source, target.module), _start(context, target, source.module)
    f, comparison = context.f, Comparison(sides[0].state, sides[1].state)
    for type, name, words in source.signature.parameters:
        is_defined = attributes.is_noundef(attributes.named(words))
        comparison.inputs[name] = type, sides[0].values.unknown(type, name, is_defined=is_defined)
    _fill_constants(*sides)

    exits, traps = [], []
    for side in sides:
        contracts.enter(side, [value for _, value in comparison.inputs.values()])
        flow = Flow(side)
        exit = flow.run()
        exits.append(exit._replace(value=contracts.leave(side, exit, flow.traps)))
        traps.append([memory.Scalar(flow.traps)])
    writes = any(access.writes for side in sides for access in side.state.accesses)
    if writes and len(sides[0].objects.address_spaces | sides[1].objects.address_spaces) > 1:
        raise UnsupportedError("how address spaces overlap is not modelled")

    kinds = [side.kinds_read.items() for side in sides]
    if any((place, not is_pointer) in kinds[0] for place, is_pointer in kinds[1]):
        raise UnsupportedError(
            "reading the same bytes as a pointer and as a number is not modelled"
        )
    if sides[1].odd_reads - sides[0].odd_reads:
        raise UnsupportedError("a new load of part of a byte may not match what stored it")
    contracts.avoid_unmodelled_aliasing(sides[0].state)

    returns = f.negate(traps[0][0].bits)
    comparison.values("whether it traps", _BOOLEAN, traps[0], traps[1], f.true)
    comparison.values(
        "the result", source.signature.returns, exits[0].value, exits[1].value, returns
    )
    comparison.memories("at the end", exits[0].memory, exits[1].memory, returns)
    return comparison


def _fill_constants(source: Execution, target: Execution) -> None:
    """Both start from one memory, which has the contents of the constants that either can reach."""
    filled = set()
    for side in (source, target):
        state, module = side.state, side.state.function.module
        state.memory = source.state.memory
        for name in globals_in(module, str(state.function)):
            found = read_global(module, name) if name[0] == "@" else None
            if found and found.is_constant and found.initializer and name not in filled:
                filled.add(name)
                ((address, object, _),) = side.value(Operand(found.pointer_type, name))
                assert object
                side.write(object, address, found.type, side.value(found.initializer))
    source.state.memory = target.state.memory
