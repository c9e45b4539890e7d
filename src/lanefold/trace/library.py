"""NumPy's functions that are written in Python, on top of those that we implement.

NumPy's own code is traced, so their options, dtypes and errors need no second definition.
"""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np

from lanefold.trace.arrays import implements
from lanefold.trace.operands import as_array
from lanefold.trace.rebind import Binder

_NAMES = """
    average diff dsplit gradient hsplit hstack isclose isneginf isposinf rot90
    tril triu unstack vsplit vstack
"""


def _traced(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What NumPy's code captures does not change, so the binder's record of it is dropped."""
    binder = Binder(lambda array, _: as_array(array))
    return binder.function(inspect.unwrap(function))(*args, **kwargs)


for _name in _NAMES.split():
    implements(_name)(partial(_traced, getattr(np, _name)))
