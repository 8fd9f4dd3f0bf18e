"""numba-cuda's simulator, which runs kernels as Python, made small and made to count as compiled code does."""

import sys
import warnings

import numpy as np


def install():
    from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

    from gristmill.tokenizer.cuda import call, device, kernels, reading, staging

    read = FakeCUDAArray.__getitem__

    def widened(array, index):
        """Numba computes in 64 bits, where NumPy's scalars would overflow."""
        assert all(isinstance(it, slice) or it >= 0 for it in (index if isinstance(index, tuple) else [index]))
        item = read(array, index)
        return item.item() if isinstance(item, np.generic) else item

    FakeCUDAArray.__getitem__ = widened
    warnings.filterwarnings("ignore", "overflow encountered")
    sys.setswitchinterval(1e-4)  # It waits for its threads in a busy loop.
    device.BLOCK_THREADS, device.FEWEST_BLOCKS, call.WARP = 8, 1, 2
    kernels.TILE_BYTES = staging.TILE_BYTES = 16
    kernels.GROUP_BITS = reading.GROUP_BITS = 2
