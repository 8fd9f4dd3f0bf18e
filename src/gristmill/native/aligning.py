"""Arrays that start on a cache line."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

LINE = 64


def aligned(make: Callable[..., NDArray[Any]], size: int, dtype: Any) -> NDArray[Any]:
    """`make(size, dtype)`, for `np.empty` or `np.zeros`."""
    items = make(size + LINE, dtype)
    return items[-items.ctypes.data % LINE // items.itemsize :][:size]
