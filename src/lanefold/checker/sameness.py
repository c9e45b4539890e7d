"""Whether two functions have the same surroundings, and whether they are the same but for names."""

from __future__ import annotations

import re

from lanefold.checker.objects import globals_in, read_global, spelled_out
from lanefold.errors import UnsupportedError
from lanefold.llvm.layout import Layout
from lanefold.llvm.syntax import Function, Module
from lanefold.llvm.tokens import NAME

_DEBUG = re.compile(r",? !(?:dbg|DIAssignID) !\d+")
_RENAMED = re.compile(rf'[%@]{NAME}|"[^"]*"|#\d+')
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
        if is_in_both and name[0] == "@" and _alignment(new, name) < _alignment(old, name):
            raise UnsupportedError(f"{name} is less aligned in the target")


def _alignment(module: Module, name: str) -> int:
    found = read_global(module, name)
    return (found and (found.alignment or Layout(module).alignment(found.type))) or 1


def _essence(module: Module, name: str) -> object:
    found = read_global(module, name) if name[0] == "@" else None
    if found is None:
        return module.definitions[name]
    return found.is_constant, found.type, found.initializer, "thread_local" in found.words


def _text(function: Function) -> str:
    """With local names numbered, attribute groups and metadata spelled out, and no debug info."""
    module, own = function.module, function.name
    numbers: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        name = found[0]
        if name[0] == "#":
            return repr(
                sorted(a for a in module.attributes(name).items() if a[0] not in _MACHINE) or ""
            )
        if name[0] == "%" and name not in module.definitions:
            return numbers.setdefault(name, f"%{len(numbers)}")
        return name

    lines = [function.heading.replace(f"{own}(", "(", 1)]
    for block in function.blocks:
        lines += [f"{block.label}:", *(i.text for i in block.instructions if i.opcode[0] != "#")]
    text = _RENAMED.sub(renamed, _DEBUG.sub("", "\n".join(lines))).replace(" ''", "")
    return spelled_out(module, text)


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
