"""NumPy's .npy and .npz files. Rows lie along the first axis, unless `unit="file"`."""

import contextlib
import functools
import io
import math
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.flow.values import Converter
from gristmill.sources.files import File, new_bytes, read_up_to
from gristmill.sources.typed_files import ArrayFormat, Arrays, numbered, rows_in

Header = tuple[tuple[int, ...], bool, np.dtype[Any]]  # The shape, whether it is stored by column, and the type.
LONGEST_HEADER = 1 << 16  # NumPy refuses far shorter ones.


class _Array:
    """An array that is read from its start to its end, some rows at a time."""

    def __init__(self, stream: IO[bytes], name: str, local_path: str | None = None) -> None:
        self.shape, by_column, self._dtype = _read_header(stream)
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


def _read_header(stream: IO[bytes]) -> Header:
    version = np.lib.format.read_magic(stream)[0]
    length = stream.read(2 if version == 1 else 4)
    return _parsed_header(version, length + stream.read(min(int.from_bytes(length, "little"), LONGEST_HEADER)))


@functools.lru_cache(1024)
def _parsed_header(version: int, text: bytes) -> Header:
    """Parsing one takes longer than reading a small file."""
    read = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
    return read(io.BytesIO(text))


class Npy(ArrayFormat):
    @contextlib.contextmanager
    def opened(self, file: File) -> Iterator[dict[str, _Array]]:
        with file.open() as stream:
            yield {"data": _Array(stream, file.name, file.local_path)}

    def arrays(self, file: File) -> Arrays:
        with self.opened(file) as arrays:
            return {name: array.whole() for name, array in arrays.items()}

    def blocks(self, file: File) -> Iterator[Rows]:
        with self.opened(file) as arrays:
            count = rows_in({name: array.shape for name, array in arrays.items()}, file.name)
            step = max(1, SPLIT_BYTES // (1 + sum(array.row_bytes for array in arrays.values())))
            spans = ((start, min(count, start + step)) for start in range(0, count or 1, step))
            parts = ({name: array.rows(*span) for name, array in arrays.items()} for span in spans)
            yield from numbered(map(self.table_of, parts), file.name)

    def table_of(self, arrays: Arrays) -> pa.Table:
        columns: dict[str, Any] = {}
        for name, array in arrays.items():
            columns |= {field: array[field] for field in array.dtype.names} if array.dtype.names else {name: array}
        return Converter().from_columns(columns)


class Npz(Npy):
    @contextlib.contextmanager
    def opened(self, file: File) -> Iterator[dict[str, _Array]]:
        with file.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:
            members = {member.removesuffix(".npy"): member for member in archive.namelist()}
            yield {name: _Array(archive.open(members[name]), file.name) for name in self.wanted(list(members))}
