"""HDF5 files. Each dataset is a column, with rows along its first axis unless `unit="file"`."""

import contextlib
import copy
import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, import_extra
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.sources.files import File, Files
from gristmill.sources.format import FileSplit
from gristmill.sources.formats import hdf5_arrays
from gristmill.sources.formats.hdf5_windows import read_windows
from gristmill.sources.locating import Listing
from gristmill.sources.options import Options
from gristmill.sources.typed_files import ArrayFormat, Arrays, rows_in

USUAL_TEXT_BYTES = 1024  # How long strings and ragged arrays are is not known until they are read.
LARGEST_CHUNK_KEPT_WHOLE = 8 * SPLIT_BYTES
TINY_FILE_BYTES = 32 << 10

# Tiny files cost only calls of h5py, which lets one thread in at a time. Taking turns at each call is slower.
_turn_at_tiny_files = threading.Lock()


class Hdf5(ArrayFormat):
    takes = ("types", "encoding")
    _also_read: frozenset[str] = frozenset()

    def __init__(self, name: str, options: Options, listing: Listing) -> None:
        super().__init__(name, options, listing)
        self.hides_size = self.single  # A virtual dataset, or a link, may stand for terabytes.

    def check(self, files: Files) -> None:
        import_extra("h5py", "hdf5")

    def read_small(self, files: Files) -> Rows:
        """In place, since only some of a file's datasets may be wanted, and it may link to others."""
        if not files.place.local:
            return super().read_small(files)
        noting = self._noting()
        with _turn_at_tiny_files if files.sizes.mean() < TINY_FILE_BYTES else contextlib.nullcontext():
            rows = noting.load_each(files.each(), [])
        return replace(rows, also_read=noting._also_read)

    def _noting(self) -> Self:
        """A copy for one split."""
        noting = copy.copy(self)
        noting._also_read = frozenset()
        return noting

    def arrays(self, file: File) -> Arrays:
        with self._opened(file) as datasets:
            return {name: _whole(dataset) for name, dataset in datasets.items()}

    def blocks(self, file: File) -> Iterator[Rows]:
        with self._opened(file) as datasets:
            yield from (self._rows(datasets, file.name, rows) for rows in _ranges(datasets, file.name))

    def splits(self, file: File) -> Iterator[FileSplit]:
        if not file.local_path:
            return super().splits(file)
        with self._opened(file) as datasets:
            ranges = _ranges(datasets, file.name)
        return (_RowRange(self, file, rows, file.size // len(ranges)) for rows in ranges)

    def read_range(self, file: File, rows: range) -> Rows:
        try:
            noting = self._noting()
            with noting._opened(file) as datasets:
                return replace(self._rows(datasets, file.name, rows), also_read=noting._also_read)
        except (OSError, EOFError, ValueError) as error:
            return self.damaged(file.name, error)

    @contextlib.contextmanager
    def _opened(self, file: File) -> Iterator[dict[str, Any]]:
        """The datasets that the wanted columns come from."""
        try:
            with contextlib.ExitStack() as stack:
                source = file.local_path or stack.enter_context(file.open(seekable=True))
                datasets = hdf5_arrays.datasets_in(stack.enter_context(hdf5_arrays.opened_root(source)))
                homes = {
                    column: name
                    for name, dataset in datasets.items()
                    for column in hdf5_arrays.leaves(name, np.empty(0, dataset.dtype))
                }
                if not homes:
                    raise ValueError("it holds no dataset")
                try:
                    wanted = self.wanted(list(homes))
                except GristmillError as error:
                    raise GristmillError(f"{file.name}: {error}") from None
                datasets = {homes[column]: datasets[homes[column]] for column in wanted}
                if file.local_path:
                    self._also_read |= hdf5_arrays.other_files(datasets.values(), file.local_path)
                yield datasets
        except (KeyError, RuntimeError, TypeError) as error:
            raise ValueError(str(error)) from error

    def _rows(self, datasets: dict[str, Any], name: str, rows: range) -> Rows:
        start = np.array([rows.start])
        table = self.table_of({column: read_windows(each, start, len(rows))[0] for column, each in datasets.items()})
        return Rows(table, Origins.in_file(name, np.arange(rows.start, rows.stop) + 1))

    def table_of(self, arrays: Arrays) -> pa.Table:
        found = {key: leaf for name, array in arrays.items() for key, leaf in hdf5_arrays.leaves(name, array).items()}
        return hdf5_arrays.to_table({name: found[name] for name in self.wanted(list(found))}, self.options.encoding)


def _whole(dataset: Any) -> np.ndarray:
    if dataset.shape and dataset.id.get_offset() is not None:  # It lies in one piece, in this file.
        whole: np.ndarray = dataset[()]
        return whole
    if dataset.shape:
        return read_windows(dataset, np.array([0]), len(dataset))[0, ...]
    array = np.empty(1, dataset.dtype)
    array[0] = dataset[()]
    return array[0, ...]


def _ranges(datasets: dict[str, Any], name: str) -> list[range]:
    count = rows_in({column: dataset.shape for column, dataset in datasets.items()}, name)
    row_bytes = 1 + sum(
        math.prod(each.shape[1:]) * (USUAL_TEXT_BYTES if each.dtype.hasobject else each.dtype.itemsize)
        for each in datasets.values()
    )
    chunk_rows = [each.chunks[0] for each in datasets.values() if each.chunks]
    unit = max((rows for rows in chunk_rows if rows * row_bytes <= LARGEST_CHUNK_KEPT_WHOLE), default=1)
    step = max(1, SPLIT_BYTES // (row_bytes * unit)) * unit
    return [range(start, min(count, start + step)) for start in range(0, count or 1, step)]


class _RowRange(FileSplit):
    format: Hdf5

    def __init__(self, format: Hdf5, file: File, rows: range, weight: int) -> None:
        super().__init__(format, key_of(file.key, rows), file.name, weight)
        self._file, self._rows = file, rows

    def parse(self) -> Rows:
        return self.format.read_range(self._file, self._rows)

    def sample(self) -> str:
        return self._file.sample(self._file.size // 2)
