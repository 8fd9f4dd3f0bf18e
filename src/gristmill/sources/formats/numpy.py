"""NumPy's .npy and .npz files. Rows lie along the first axis, unless `unit="file"`."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.flow.values import Converter
from gristmill.sources.files import File, new_bytes, read_up_to
from gristmill.sources.tables import TableFormat, numbered


class _Array:
    """An array that is read from its start to its end, some rows at a time."""

    def __init__(self, stream: IO[bytes], name: str, local_path: str | None = None) -> None:
        version = np.lib.format.read_magic(stream)
        read_header = np.lib.format.read_array_header_1_0 if version[0] == 1 else np.lib.format.read_array_header_2_0
        self.shape, by_column, self._dtype = read_header(stream)
        if self._dtype.hasobject:
            raise GristmillError(
                f"{name} holds pickled objects, which could run code. If you trust it, "
                "use gm.from_data(numpy.load(path, allow_pickle=True))."
            )
        self.row_bytes = math.prod(self.shape[1:]) * self._dtype.itemsize
        self._stream = stream
        self._whole: np.ndarray | None = None
        if by_column:  # Its rows are not stored one after another.
            self._whole = np.load(local_path, mmap_mode="r") if local_path else self._next(self.shape[::-1]).T

    def _next(self, shape: tuple[int, ...]) -> np.ndarray:
        data = new_bytes(math.prod(shape) * self._dtype.itemsize)
        if read_up_to(self._stream, data) < len(data):
            raise EOFError("it ends before its last row")
        return data.view(self._dtype).reshape(shape)

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._next((stop - start, *self.shape[1:])) if self._whole is None else self._whole[start:stop]

    def whole(self) -> np.ndarray:
        return self._next(self.shape) if self._whole is None else self._whole


class Npy(TableFormat):
    units = ("file",)
    uniform_files = True

    def blocks(self, file: File) -> Iterator[Rows]:
        with file.open() as stream:
            yield from self._read({"data": _Array(stream, file.name, file.local_path)}, file.name)

    def _read(self, arrays: dict[str, _Array], name: str) -> Iterator[Rows]:
        if self.options.unit == "file":
            table = self._table({column: array.whole()[np.newaxis] for column, array in arrays.items()})
            yield Rows(table, Origins.whole_files(pa.array([name], pa.large_string())))
            return
        lengths = {array.shape[:1] for array in arrays.values()}
        if len(lengths) != 1 or () in lengths:
            shapes = ", ".join(f"{column} {array.shape}" for column, array in arrays.items())
            raise GristmillError(
                f"The arrays in {name} do not have the same number of rows: {shapes}. "
                'Choose some with columns=, or make the file one row with unit="file".'
            )
        [(count,)] = lengths
        step = max(1, SPLIT_BYTES // (1 + sum(array.row_bytes for array in arrays.values())))
        spans = ((start, min(count, start + step)) for start in range(0, count or 1, step))
        yield from numbered((self._table({n: a.rows(*span) for n, a in arrays.items()}) for span in spans), name)

    def _table(self, arrays: Mapping[str, Any]) -> pa.Table:
        columns: dict[str, Any] = {}
        for name, array in arrays.items():
            columns |= {field: array[field] for field in array.dtype.names} if array.dtype.names else {name: array}
        return Converter().from_columns(columns)


class Npz(Npy):
    def blocks(self, file: File) -> Iterator[Rows]:
        with file.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:
            members = {member.removesuffix(".npy"): member for member in archive.namelist()}
            arrays = {name: _Array(archive.open(members[name]), file.name) for name in self.wanted(list(members))}
            yield from self._read(arrays, file.name)
