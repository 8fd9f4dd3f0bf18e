"""Short names for arrays, and arithmetic on arrays of positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Array = NDArray[Any]


def edges_of(lengths: Array) -> Ints:
    """Where each of these lengths starts when they are laid end to end, and then their total."""
    edges = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=edges[1:])
    return edges


def expand(starts: Ints | int, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, end to end."""
    edges = edges_of(lengths)
    values: Ints = (starts - edges[:-1]).repeat(lengths) + np.arange(edges[-1])
    return values


def share_out(start: int, stop: int, parts: int) -> Ints:
    """The edges of `parts` stretches as equal as can be, the longer ones first."""
    size, extra = divmod(stop - start, parts)
    return np.array([start + part * size + min(part, extra) for part in range(parts + 1)], np.int64)
