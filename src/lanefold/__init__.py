"""A peephole optimizer and instruction selector whose rewrite rules are proved."""

import importlib
from typing import TYPE_CHECKING

from lanefold.errors import Error, UnsupportedError
from lanefold.garbage import collected_seldom

__version__ = "0.1.0"
__all__ = [
    "Error",
    "Kernel",
    "UnsupportedError",
    "absolute_difference",
    "check",
    "compile",
    "jit",
    "optimize",
    "prove",
    "rounding_mean",
    "rounding_shift",
    "saturate",
    "saturating_add",
    "saturating_mul",
    "saturating_sub",
]

# These load on first use, so that importing the package loads no NumPy, LLVM or solver.
_HOMES = {
    "Kernel": "lanefold.runtime.kernel",
    "check": "lanefold.checker",
    "compile": "lanefold.runtime.kernel",
    "jit": "lanefold.runtime.jit",
    "optimize": "lanefold.opt.api",
    "prove": "lanefold.audit.order",
    "absolute_difference": "lanefold.saturating",
    "rounding_mean": "lanefold.saturating",
    "rounding_shift": "lanefold.saturating",
    "saturate": "lanefold.saturating",
    "saturating_add": "lanefold.saturating",
    "saturating_mul": "lanefold.saturating",
    "saturating_sub": "lanefold.saturating",
}

if TYPE_CHECKING:
    from lanefold.audit.order import prove
    from lanefold.checker import check
    from lanefold.opt.api import optimize
    from lanefold.runtime.jit import jit
    from lanefold.runtime.kernel import Kernel, compile
    from lanefold.saturating import (
        absolute_difference,
        rounding_mean,
        rounding_shift,
        saturate,
        saturating_add,
        saturating_mul,
        saturating_sub,
    )
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with collected_seldom():
            value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
