"""Short names for the arrays that kernels pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Numba knows the real item types. To mypy the items are Any, since it would not let NumPy's integers mix with int.
Bytes = NDArray[Any]  # uint8
Ids = NDArray[Any]  # uint32
Positions = NDArray[Any]  # uint32
Words = NDArray[Any]  # uint64
Integers = NDArray[Any]  # int32 or int64

# Casts. An unsigned index spares the test for a negative one.
int64: Any = np.int64
uint64: Any = np.uint64

MIX, STIR = uint64(0x9E3779B97F4A7C15), uint64(0xD6E8FEB86659FD93)  # Odd factors for hashing.
