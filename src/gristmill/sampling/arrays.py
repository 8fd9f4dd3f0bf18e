"""The arrays that windows are cut from, in an HDF5 or .npy file."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.native.indexing import Ints
from gristmill.sources.formats import hdf5_arrays, hdf5_windows


class Array(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[Ints, int], np.ndarray]  # From ascending starts and a length to the windows.
    dataset: Any = None

    @property
    def chunk_bytes(self) -> int:
        chunk = self.dataset is not None and self.dataset.chunks
        return int(math.prod(chunk) * self.dataset.dtype.itemsize) if chunk else 0

    @property
    def needs_gil(self) -> bool:
        return bool(self.chunk_bytes) and hdf5_windows.filters_of(self.dataset) not in hdf5_windows.OUR_FILTERS


def is_npy(path: object) -> bool:
    return str(path).lower().endswith(".npy")


@contextlib.contextmanager
def opened(path: str, names: Sequence[str]) -> Iterator[dict[str, Array]]:
    if is_npy(path):
        mapped = np.load(path, mmap_mode="r")
        with open(path, "rb", buffering=0) as stream:
            yield {name: _in_npy(mapped, stream.fileno(), name, alone=len(names) == 1) for name in names}
        return
    with hdf5_arrays.opened_datasets(path, names) as datasets:
        yield {
            name: Array(dataset.shape, functools.partial(hdf5_windows.read_windows, dataset), dataset)
            for name, dataset in datasets.items()
        }


def _in_npy(mapped: np.memmap, descriptor: int, name: str, *, alone: bool) -> Array:
    """The name is that of a field, if the array has such a field."""
    field = name if name in (mapped.dtype.names or ()) else None
    if field is None and not alone:
        raise GristmillError(f"An .npy file holds one array, and this one has no field {name!r}. Give one name.")

    def read(starts: Ints, length: int) -> np.ndarray:
        out = hdf5_windows.empty_windows(mapped.shape, mapped.dtype, len(starts), length)
        if mapped.flags.c_contiguous:  # A mapping would read far ahead of each window.
            hdf5_windows.read_contiguous(descriptor, mapped.offset, starts, out)
        else:
            hdf5_windows.read_sliced(mapped, starts, out)
        return out if field is None else out[field]

    return Array(mapped.shape, read)
