"""The arrays that windows are cut from, in an HDF5 or .npy file."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.sampling.draws import Indices
from gristmill.sources.formats import hdf5_arrays, hdf5_windows


class Array(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[Indices, int], np.ndarray]  # From ascending starts and a length to the windows.
    needs_gil: Callable[[], bool] = lambda: False


def is_npy(path: object) -> bool:
    return str(path).lower().endswith(".npy")


@contextlib.contextmanager
def opened(path: str, names: Sequence[str]) -> Iterator[dict[str, Array]]:
    if is_npy(path):
        mapped = np.load(path, mmap_mode="r")
        with open(path, "rb", buffering=0) as stream:
            yield {name: _in_npy(mapped, stream.fileno(), name, alone=len(names) == 1) for name in names}
        return
    with hdf5_arrays.open_file(path, rdcc_nbytes=0) as file:  # Each chunk is asked for once, so no cache helps.
        yield {name: _in_hdf5(hdf5_arrays.find_dataset(file, name)) for name in names}


def _in_hdf5(dataset: Any) -> Array:
    def needs_gil() -> bool:
        return hdf5_windows.filters_of(dataset) not in hdf5_windows.OUR_FILTERS

    return Array(dataset.shape, functools.partial(hdf5_windows.read_windows, dataset), needs_gil)


def _in_npy(mapped: np.memmap, descriptor: int, name: str, *, alone: bool) -> Array:
    """The name is that of a field, if the array has such a field."""
    field = name if name in (mapped.dtype.names or ()) else None
    if field is None and not alone:
        raise GristmillError(f"An .npy file holds one array, and this one has no field {name!r}. Give one name.")

    def read(starts: Indices, length: int) -> np.ndarray:
        out = hdf5_windows.empty_windows(mapped.shape, mapped.dtype, len(starts), length)
        if mapped.flags.c_contiguous:  # A mapping would read far ahead of each window.
            hdf5_windows.read_contiguous(descriptor, mapped.offset, starts, out)
        else:
            hdf5_windows.read_sliced(mapped, starts, out)
        return out if field is None else out[field]

    return Array(mapped.shape, read)
