"""Puts a module's constructors and destructors where every ELF linker looks for them.

llvmlite cannot set `UseInitArray`, so LLVM would write `.ctors`, which lld and musl never run.
"""

import re

from lanefold.llvm.tokens import NAME

_LIST = re.compile(r"(?m)^@llvm\.global_([cd])tors = .*")
_ENTRY = re.compile(rf"\{{ i32 (\d+), ptr (@{NAME}),")
_SECTIONS = {"c": ".init_array", "d": ".fini_array"}
_LAST = 65535  # The priority of those that state none.


def in_arrays(text: str) -> str:
    """`text` is as LLVM prints it."""

    def pointers(found: re.Match[str]) -> str:
        lines = []
        for number, (priority, function) in enumerate(_ENTRY.findall(found[0])):
            section = _SECTIONS[found[1]] + (f".{priority}" if int(priority) != _LAST else "")
            # A linker that discards the function must discard the pointer too.
            own = rf"(?m)^define [^@]*{re.escape(function)}\(.*\).* comdat(?:\((\${NAME})\))? "
            group = re.search(own, text)
            comdat = f", comdat({group[1] or '$' + function[1:]})" if group else ""
            name = f"@lanefold.{found[1]}tor.{number}"
            lines.append(f'{name} = private global ptr {function}, section "{section}"{comdat}')
        return "\n".join(lines)

    return _LIST.sub(pointers, text)
