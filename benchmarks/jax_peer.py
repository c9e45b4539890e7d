"""Runs a kernel's own source under ``jax.jit``, with ``jax.numpy`` for NumPy."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import jax

from command import with_numpy_as

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def queued(function: FunctionType, args: Sequence[Any], platform: str) -> Callable[[], Any]:
    """Its result may not be ready yet."""
    compiled = jax.jit(with_numpy_as(jax.numpy, function))
    on_device = jax.device_put(list(args), jax.devices(platform)[0])
    return lambda: compiled(*on_device)


def call(function: FunctionType, args: Sequence[Any]) -> Callable[[], Any]:
    start = queued(function, args, "cpu")
    return lambda: start().block_until_ready()
