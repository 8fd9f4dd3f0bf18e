"""Windows along the first axis of an array in a file.

For plain numbers that are contiguous, or in chunks with no filter but gzip's, h5py only says where the bytes are.
It reads all else itself, and whatever turns out to be unusual or damaged, so its results and errors are the rule.
"""

import itertools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from gristmill.errors import GristmillError, import_extra
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.native.chunks import Chunks, Inflater, Layout, cut_windows, find_inflater
from gristmill.native.indexing import Ints, expand
from gristmill.native.ranges import read_ranges
from gristmill.sources.files import new_bytes
from gristmill.sources.formats.hdf5_arrays import DAMAGE, load_plugins, sources_of

DEFLATE, SHUFFLE, FLETCHER32 = 1, 2, 3
# A zlib stream has a checksum of its own, so Fletcher's after it adds nothing.
OUR_FILTERS = [(), *((*first, DEFLATE, *last) for first in ((), (SHUFFLE,)) for last in ((), (FLETCHER32,)))]
LARGEST_PLAIN_CHUNK = 256 << 10  # Of a larger one that is not compressed, h5py reads only the part that is wanted.
INDEX_WORTH_READING = 32  # Listing this many chunks takes as long as looking for one on a cold disk.
SMALL_INDEX = 256
PACKED_BYTES_AT_ONCE = 4 << 20


class _UnusualError(Exception):
    pass


def empty_windows(shape: tuple[int, ...], dtype: np.dtype[Any], count: int, length: int) -> np.ndarray:
    shape = (count, length, *shape[1:])
    if dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, new_bytes(math.prod(shape) * dtype.itemsize).data)


def read_contiguous(descriptor: int, address: int, starts: Ints, out: np.ndarray) -> np.ndarray:
    """Of an array whose rows follow one another from `address` on."""
    size = out[0].nbytes
    read_ranges(descriptor, address + starts * (size // out.shape[1]), np.full(len(out), size), _bytes_of(out))
    return out


def read_sliced(array: Any, starts: Ints, out: np.ndarray, chunk_rows: int = 1) -> np.ndarray:
    """Of anything that can be sliced. Windows that share a chunk are read in one slice, so it is decoded once."""
    length = out.shape[1]
    most_rows = chunk_rows * (1 + SPLIT_BYTES // (1 + chunk_rows * out[0, :1].nbytes))
    apart = starts[1:] // chunk_rows > (starts[:-1] + length - 1) // chunk_rows
    cuts = np.flatnonzero(apart | (np.diff(starts // most_rows) > 0)) + 1
    for first, stop in itertools.pairwise([0, *cuts.tolist(), len(starts)]):
        own = starts[first:stop].tolist()
        span = array[own[0] : own[-1] + length]
        for window, start in enumerate(own, first):
            out[window] = span[start - own[0] : start - own[0] + length]
    return out


def read_windows(dataset: Any, starts: Ints, length: int) -> np.ndarray:
    """Of an h5py dataset. `starts` are ascending, and there is at least one."""
    out = empty_windows(dataset.shape, dataset.dtype, len(starts), length)
    if not out.size:
        return out
    chunk = dataset.chunks
    filters = filters_of(dataset) if chunk else ()
    try:
        descriptor = _descriptor_of(dataset)
        if chunk:
            return _read_chunked(dataset, descriptor, filters, starts, out)
        address = dataset.id.get_offset()
        if address is None or dataset.id.get_storage_size() != dataset.nbytes:
            raise _UnusualError
        return read_contiguous(descriptor, address, starts, out)
    except _UnusualError:
        _check_readable(dataset, filters)
        return read_sliced(dataset, starts, out, chunk[0] if chunk and filters else 1)


def filters_of(dataset: Any) -> tuple[int, ...]:
    settings = dataset.id.get_create_plist()
    return tuple(settings.get_filter(index)[0] for index in range(settings.get_nfilters()))


def _check_readable(dataset: Any, filters: tuple[int, ...]) -> None:
    for name, places in sources_of(dataset).items():
        if not any(map(os.path.exists, places)):  # HDF5 would give the fill value instead.
            raise FileNotFoundError(f"{dataset.name} is made of other files, and {name} is missing")
    is_available = import_extra("h5py").h5z.filter_avail
    if not all(map(is_available, filters)):
        load_plugins()
    if not all(map(is_available, filters)):
        raise GristmillError(f"{dataset.name} is compressed with a filter that h5py lacks. Run: pip install hdf5plugin")


def _descriptor_of(dataset: Any) -> int:
    """Of the file that holds it, if the bytes there are those of a NumPy array."""
    h5py = import_extra("h5py")
    if dataset.dtype.kind not in "biufc" or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype, logical=True):
        raise _UnusualError
    try:
        return int(h5py.h5i.get_file_id(dataset.id).get_vfd_handle())
    except DAMAGE:  # It is read through a Python stream.
        raise _UnusualError from None


def _read_chunked(dataset: Any, descriptor: int, filters: tuple[int, ...], starts: Ints, out: np.ndarray) -> np.ndarray:
    shape, chunk, length = dataset.shape, dataset.chunks, out.shape[1]
    row_bytes, inflater = math.prod(chunk[1:]) * out.itemsize, find_inflater()
    if filters not in OUR_FILTERS or (inflater is None if filters else chunk[0] * row_bytes > LARGEST_PLAIN_CHUNK):
        raise _UnusualError
    layout = Layout(chunk[0], row_bytes, bool(filters), out.itemsize if SHUFFLE in filters else 1)
    numbers = _chunks_under(starts, length, layout.rows)
    index = _index_of(dataset, descriptor, len(numbers))
    scratch = new_bytes(2 * layout.rows * row_bytes)
    # Where chunks cut the other axes too, each column of chunks is like a dataset of its own.
    block = out if chunk[1:] == shape[1:] else empty_windows(chunk, out.dtype, len(starts), length)
    for corner in itertools.product(*(range(0, size, step) for size, step in zip(shape[1:], chunk[1:], strict=True))):
        if index is None:
            groups = _fetched_singly(dataset, numbers, corner)
        else:
            column = (at // step for at, step in zip(corner, chunk[1:], strict=True))
            groups = _fetched_at_once(descriptor, numbers, index[numbers, *column])
        for chunks in groups:
            if not cut_windows(
                inflater or Inflater(0, 0, 0), layout, chunks, starts, length, _bytes_of(block), scratch
            ):
                raise _UnusualError
        if block is not out:
            part = out[:, :, *(slice(at, at + step) for at, step in zip(corner, chunk[1:], strict=True))]
            part[...] = block[tuple(map(slice, part.shape))]
    return out


def _chunks_under(starts: Ints, length: int, rows: int) -> Ints:
    stops = (starts + length - 1) // rows + 1
    firsts = np.maximum(starts // rows, np.concatenate([[0], stops[:-1]]))
    return expand(firsts, stops - firsts)


_last_index: list[tuple[Any, Ints]] = []  # The splits of one file come one after another.


def _index_of(dataset: Any, descriptor: int, wanted: int) -> Ints | None:
    """The filter mask, address and size of every chunk, by its place. None if that is not worth finding out."""
    status = os.fstat(descriptor)
    key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, dataset.name
    for known, index in _last_index[:]:
        if known == key:
            return index
    grid = tuple(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    if grid[0] > SMALL_INDEX + INDEX_WORTH_READING * wanted or not hasattr(dataset.id, "chunk_iter"):
        return None
    if dataset.file.userblock_size or None in dataset.maxshape[1:]:  # Some releases of HDF5 list these wrongly.
        return None
    found: list[Any] = []
    dataset.id.chunk_iter(found.append)
    index = np.zeros((*grid, 3), np.int64)
    if found:
        corners, *facts = zip(*found, strict=True)
        places = np.fromiter(itertools.chain.from_iterable(corners), np.int64).reshape(len(found), -1) // dataset.chunks
        index[*places.T] = np.array(facts).T
    _last_index[:] = [*_last_index[-3:], (key, index)]
    return index


def _fetched_at_once(descriptor: int, numbers: Ints, facts: Ints) -> Iterator[Chunks]:
    masks, addresses, sizes = facts.T.copy()
    if masks.any() or not sizes.all():  # A chunk that skipped a filter, or was never written.
        raise _UnusualError
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // PACKED_BYTES_AT_ONCE)) + 1
    for group in itertools.starmap(slice, itertools.pairwise([0, *cuts, len(sizes)])):
        packed = new_bytes(int(sizes[group].sum()))
        read_ranges(descriptor, addresses[group], sizes[group], packed)
        yield Chunks(numbers[group], sizes[group], packed)


def _fetched_singly(dataset: Any, numbers: Ints, corner: tuple[int, ...]) -> Iterator[Chunks]:
    read, rows = dataset.id.read_direct_chunk, dataset.chunks[0]
    first, packed, sizes = 0, bytearray(), []
    for stop, number in enumerate(numbers.tolist(), 1):
        try:
            mask, data = read((number * rows, *corner))
        except Exception:  # For a chunk that was never written, even a MemoryError.
            raise _UnusualError from None
        if mask:
            raise _UnusualError
        packed += data
        sizes.append(len(data))
        if len(packed) >= PACKED_BYTES_AT_ONCE or stop == len(numbers):
            yield Chunks(numbers[first:stop], np.array(sizes), np.frombuffer(packed, np.uint8))
            first, packed, sizes = stop, bytearray(), []


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)
