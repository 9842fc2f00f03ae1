"""Garbage collector settings for a process's start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Allocations between collections. With the default, collections take a quarter of the import time.
_STARTUP_GC_THRESHOLD = 200_000


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Collect rarely in the `with` block, and exclude the objects alive at its end from later collections.

    Otherwise each full collection traverses numba's and SQLAlchemy's objects, also during a query.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    try:
        yield
        gc.freeze()
    finally:
        gc.set_threshold(*thresholds)
