"""Tables that are read at random are much quicker in huge pages, for which NumPy asks only for big arrays."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from gristmill.native.vectors import BLOCK

Nested = TypeVar("Nested")

HUGE_PAGE = 1 << 21


def in_huge_pages(tables: Nested) -> Nested:
    """A copy of some nested NamedTuples, with all their arrays in one block of memory."""
    size = sum(array.nbytes + BLOCK for array in _arrays(tables))
    block = np.empty(size + 2 * HUGE_PAGE, np.uint8)
    at = -block.ctypes.data % HUGE_PAGE

    def moved(value: Any) -> Any:
        nonlocal at
        if not isinstance(value, np.ndarray):
            return value._make(map(moved, value)) if hasattr(value, "_make") else value
        copy = np.ndarray(value.shape, value.dtype, block, at)
        copy[...], at = value, at + value.nbytes - value.nbytes % -BLOCK
        return copy

    return moved(tables)  # type: ignore[no-any-return]


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield value
    elif hasattr(value, "_make"):
        for field in value:
            yield from _arrays(field)
