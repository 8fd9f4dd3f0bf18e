"""Memory for batches, used again once nothing refers to it. Touching fresh pages costs several times a copy."""

import ctypes
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from gristmill.native.indexing import Array

SMALLEST = 1 << 16  # Below this, malloc does as well.
SPARE_SLABS = 12  # Of each size.
ALIGNMENT = 64


class Slabs:
    def __init__(self) -> None:
        self._spare: dict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=SPARE_SLABS))

    def __reduce__(self) -> tuple[Any, ...]:
        return Slabs, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self.maker(math.prod(shape) * dtype.itemsize)(shape, dtype)

    def maker(self, size: int) -> Callable[[tuple[int, ...], np.dtype[Any]], Array]:
        """Like `np.empty`, for arrays of up to `size` bytes."""
        if size < SMALLEST:
            return np.empty
        capacity = 1 << (size - 1).bit_length()
        spare = self._spare[capacity]

        def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            try:
                slab = spare.pop()  # The last one to come back is the likeliest to be in the cache.
            except IndexError:
                fresh = np.empty(capacity + ALIGNMENT, np.uint8)
                slab = (ctypes.c_char * capacity).from_buffer(fresh.data, -fresh.ctypes.data % ALIGNMENT)
            # The slab is no NumPy array, so every view of the lease, and every tensor over one, keeps the lease alive.
            lease: Array = np.ndarray(shape, dtype, slab)
            slab.watch = weakref.ref(lease, lambda _: spare.append(slab))
            return lease

        return empty
