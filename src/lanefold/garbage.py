"""Keeps Python's collector from walking the whole heap again and again while we build graphs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 200_000


@contextmanager
def collected_seldom() -> Iterator[None]:
    """Only the first to enter changes the setting, so this may nest, and threads may overlap."""
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
