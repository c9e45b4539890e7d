"""Whether two functions have the same surroundings, and whether they are the same but for names."""

from __future__ import annotations

import re
from functools import lru_cache

from lanefold.checker.execution import is_debug
from lanefold.checker.objects import globals_in, read_global, spelled_out
from lanefold.errors import UnsupportedError
from lanefold.llvm.layout import Layout
from lanefold.llvm.syntax import Function, Module
from lanefold.llvm.tokens import NAME

_DEBUG = re.compile(r",? !(?:dbg|DIAssignID) !\d+")
_RENAMED = re.compile(rf'[%@]{NAME}|"[^"]*"|( #\d+)|({_DEBUG.pattern})')
# These choose the instructions, and not what they compute.
_MACHINE = (
    "target-cpu",
    "target-features",
    "tune-cpu",
    "min-legal-vector-width",
    "prefer-vector-width",
)


def require_same_context(source: Function, target: Function) -> None:
    """Raises `UnsupportedError` if the two cannot be compared."""
    old, new = source.module, target.module
    types = [
        [each.signature.returns.text, *(p.type.text for p in each.signature.parameters)]
        for each in (source, target)
    ]
    if types[0] != types[1] or ("...)" in source.heading) != ("...)" in target.heading):
        raise UnsupportedError("their types differ")
    if old is new:
        return
    if old.datalayout != new.datalayout:
        raise UnsupportedError("the modules have different data layouts")
    for name in globals_in(old, str(source)) + globals_in(new, str(target)):
        is_in_both = name in old.definitions and name in new.definitions
        if is_in_both and _essence(old, name) != _essence(new, name):
            raise UnsupportedError(f"the modules define {name} differently")
        if is_in_both and name[0] == "@" and (found := read_global(new, name)):
            gain = _alignment(new, name) - _alignment(old, name)
            if gain < 0:
                raise UnsupportedError(f"{name} is less aligned in the target")
            if gain and not found.initializer:
                raise UnsupportedError(f"the target assumes more alignment of {name}")


def _alignment(module: Module, name: str) -> int:
    found = read_global(module, name)
    return (found and (found.alignment or Layout(module).alignment(found.type))) or 1


def _essence(module: Module, name: str) -> object:
    found = read_global(module, name) if name[0] == "@" else None
    if found is None:
        return module.definitions[name]
    return found.is_constant, found.type, found.initializer, "thread_local" in found.words


@lru_cache(maxsize=2)
def _names_blocks(module: Module) -> bool:
    """Whether a label can have a meaning outside its function."""
    return "blockaddress(" in str(module)


def _text(function: Function) -> str:
    """With local names numbered, attribute groups and metadata spelled out, and no debug info."""
    module, own = function.module, function.name
    numbers: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        name, group, debug = found[0], found[1], found[2]
        if group:
            said = sorted(a for a in module.attributes(group).items() if a[0] not in _MACHINE)
            return f" {said}" if said else ""
        if name[0] == "%" and name not in module.definitions and not _names_blocks(module):
            return numbers.setdefault(name, f"%<{len(numbers)}>")  # A type may be named `%0`.
        return "" if debug else name

    lines = [function.heading.replace(f"{own}(", "(", 1)]
    for block in function.blocks:
        lines += [f"{block.label}:", *(i.text for i in block.instructions if not is_debug(i))]
    return spelled_out(module, _RENAMED.sub(renamed, "\n".join(lines)))


def is_same(source: Function, target: Function) -> bool:
    """Functions that they call count by their declarations, since each is checked by itself."""
    if _text(source) != _text(target):
        return False
    old, new = source.module, target.module
    if old is new:
        return True
    functions = [{each.name: each for each in module.functions} for module in (old, new)]
    for name in globals_in(old, str(source)):
        if name != source.name and _declared(old, functions[0], name) != _declared(
            new, functions[1], name
        ):
            return False
    return True


def _declared(module: Module, functions: dict[str, Function], name: str) -> str | None:
    if name in functions:
        return _text(Function(module, functions[name].heading))
    return spelled_out(module, _DEBUG.sub("", module.definitions.get(name, "")))
