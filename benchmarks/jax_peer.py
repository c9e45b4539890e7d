"""Runs a kernel's own source under ``jax.jit``, with ``jax.numpy`` for NumPy."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def call(function: FunctionType, args: Sequence[Any]) -> Callable[[], Any]:
    names = {**function.__globals__, "np": jax.numpy}
    for name, value in names.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            names[name] = FunctionType(value.__code__, names, name, value.__defaults__)
    compiled, on_device = jax.jit(names[function.__name__]), jax.device_put(list(args))
    return lambda: compiled(*on_device).block_until_ready()
