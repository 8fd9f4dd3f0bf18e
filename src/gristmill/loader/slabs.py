"""Memory for batches, used again once nothing refers to it. Touching fresh pages costs several times a copy."""

import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

from gristmill.loader.indexing import Array

SMALLEST = 1 << 16  # Below this, malloc does as well.
SPARE_SLABS = 12  # Of each size.
ALIGNMENT = 64


class Slabs:
    def __init__(self) -> None:
        self._spare: dict[int, deque[memoryview]] = defaultdict(lambda: deque(maxlen=SPARE_SLABS))

    def __reduce__(self) -> tuple[Any, ...]:
        return Slabs, ()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if size < SMALLEST:
            return np.empty(shape, dtype)
        capacity = 1 << (size - 1).bit_length()
        spare = self._spare[capacity]
        try:
            slab = spare.pop()
        except IndexError:
            fresh = np.empty(capacity + ALIGNMENT, np.uint8)
            slab = fresh[-fresh.ctypes.data % ALIGNMENT :].data
        # Every view of this array, and every tensor over such a view, keeps it alive.
        lease = np.frombuffer(slab, dtype, count)
        weakref.finalize(lease, spare.append, slab)
        return lease.reshape(shape)
