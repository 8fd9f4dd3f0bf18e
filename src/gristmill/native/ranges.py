"""Reading many ranges of one file without the GIL."""

import os
import sys

import numpy as np
from numba import types

from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import inlined, kernel

NEAR_BYTES = 16 << 10  # Reading a gap this small costs less than a request of its own.
ANNOUNCED_BYTES = 128 << 10  # Linux cuts a longer announcement short.

_int, _long = types.intc, types.int64
_pread = types.ExternalFunction("pread", _long(_int, _long, _long, _long))

if sys.platform == "linux":
    _fadvise = types.ExternalFunction("posix_fadvise", _int(_int, _long, _long, _int))
    WILL_NEED = os.POSIX_FADV_WILLNEED

    @inlined
    def _announce(descriptor: int, start: int, stop: int) -> None:
        for at in range(start, stop, ANNOUNCED_BYTES):
            _fadvise(np.intc(descriptor), at, min(ANNOUNCED_BYTES, stop - at), np.intc(WILL_NEED))
else:

    @inlined
    def _announce(descriptor: int, start: int, stop: int) -> None:
        pass


def read_ranges(descriptor: int, starts: Ints, sizes: Ints, target: Bytes) -> None:
    """Lay the ranges end to end in `target`."""
    assert sizes.sum() <= len(target)
    done = _read_ranges(descriptor, starts, sizes, target)
    if done < len(starts):
        os.pread(descriptor, int(sizes[done]), int(starts[done]))  # To raise what went wrong.
        raise EOFError("it ends before its data does")


@kernel
def _read_ranges(descriptor: int, starts: Ints, sizes: Ints, target: Bytes) -> int:
    # Told of them all first, a disk or a share works on many at once, and reads nothing ahead that is not wanted.
    start = stop = 0
    for i in range(len(starts)):
        if not start <= starts[i] <= stop + NEAR_BYTES or i == 0:
            _announce(descriptor, start, stop)
            start = stop = starts[i]
        stop = max(stop, starts[i] + sizes[i])
    _announce(descriptor, start, stop)
    address = np.int64(target.ctypes.data)
    for i in range(len(starts)):
        filled = 0
        while filled < sizes[i]:
            got = _pread(np.intc(descriptor), address + filled, sizes[i] - filled, starts[i] + filled)
            if got <= 0:
                return i
            filled += got
        address += filled
    return len(starts)
