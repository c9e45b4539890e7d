"""A peephole optimizer and instruction selector whose rewrite rules are proved."""

import importlib
from typing import TYPE_CHECKING

from lanefold.errors import Error, UnsupportedError
from lanefold.garbage import collected_seldom

__version__ = "0.1.0"
__all__ = ["Error", "Kernel", "UnsupportedError", "check", "compile", "jit", "optimize", "prove"]

# These load on first use, so that importing the package loads neither LLVM nor a solver.
_HOMES = {
    "Kernel": "lanefold.runtime.kernel",
    "check": "lanefold.checker",
    "compile": "lanefold.runtime.kernel",
    "jit": "lanefold.runtime.jit",
    "optimize": "lanefold.opt.api",
    "prove": "lanefold.audit.order",
}

if TYPE_CHECKING:
    from lanefold.audit.order import prove
    from lanefold.checker import check
    from lanefold.opt.api import optimize
    from lanefold.runtime.jit import jit
    from lanefold.runtime.kernel import Kernel, compile
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with collected_seldom():
            value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
