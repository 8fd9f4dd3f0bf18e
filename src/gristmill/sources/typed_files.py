"""Formats whose files bring their own types, and which a library reads a file at a time."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Failure, Origins, Rows
from gristmill.flow.splits import split_bytes
from gristmill.native.indexing import expand
from gristmill.sources.files import Blobs, File
from gristmill.sources.format import DAMAGE
from gristmill.sources.tables import TableFormat

Arrays = Mapping[str, np.ndarray]
NAMES_SHOWN = 20


class Loaded(NamedTuple):
    """A small file, as its library gave it."""

    layout: Any  # Files with equal ones can be joined.
    content: Any
    rows: int


class TypedFormat(TableFormat):
    """Neighbours that are laid out alike are converted as one, which costs far less than a call for each."""

    uniform_files = True

    @abstractmethod
    def load(self, file: File) -> Loaded: ...

    @abstractmethod
    def join(self, contents: list[Any]) -> pa.Table: ...

    def parse_small(self, blobs: Blobs) -> Rows:
        return self.load_each(blobs.files(), blobs.failures)

    def load_each(self, files: Iterable[File], failures: list[Failure]) -> Rows:
        parts, loaded = [Rows.failed([*failures])], []
        for file in files:
            try:
                loaded.append((file.name, self.load(file)))
            except DAMAGE as error:
                parts[0].failures += self.damaged(file.name, error).failures
        for _, alike in groupby(loaded, lambda each: each[1].layout):
            parts += self._joined(list(alike))
        return self.concat(parts)

    def _joined(self, files: list[tuple[str, Loaded]]) -> list[Rows]:
        try:
            table = self.join([loaded.content for _, loaded in files])
        except DAMAGE as error:
            if len(files) == 1:
                return [self.damaged(files[0][0], error)]
            return [rows for file in files for rows in self._joined([file])]
        names = pa.array([name for name, _ in files], pa.large_string())
        if self.options.unit == "file":
            return [Rows(table, Origins.whole_files(names))]
        counts = np.array([loaded.rows for _, loaded in files])
        return [Rows(table, Origins(names, np.arange(len(files), dtype=np.int32).repeat(counts), expand(1, counts)))]


class ArrowFormat(TypedFormat):
    @abstractmethod
    def tables(self, file: File) -> Iterator[pa.Table]:
        """At least one, in the library's types."""

    def blocks(self, file: File) -> Iterator[Rows]:
        return numbered(self.tables(file), file.name)

    def load(self, file: File) -> Loaded:
        tables = list(self.tables(file))
        return Loaded(tables[0].schema, tables, sum(map(len, tables)))

    def join(self, contents: list[list[pa.Table]]) -> pa.Table:
        return _stored([table for tables in contents for table in tables])


class ArrayFormat(TypedFormat):
    """Each array is a column, with rows along its first axis unless `unit="file"`."""

    units = ("file",)

    @abstractmethod
    def arrays(self, file: File) -> Arrays:
        """Whole."""

    @abstractmethod
    def table_of(self, arrays: Arrays) -> pa.Table: ...

    def load(self, file: File) -> Loaded:
        arrays = self.arrays(file)
        if self.options.unit == "file":
            arrays = {name: array[np.newaxis] for name, array in arrays.items()}
        rows = rows_in({name: array.shape for name, array in arrays.items()}, file.name)
        return Loaded([(name, array.dtype, array.shape[1:]) for name, array in arrays.items()], arrays, rows)

    def join(self, contents: list[Arrays]) -> pa.Table:
        if len(contents) == 1:
            return self.table_of(contents[0])
        return self.table_of({name: np.concatenate([arrays[name] for arrays in contents]) for name in contents[0]})


def rows_in(shapes: Mapping[str, tuple[int, ...]], file: str) -> int:
    lengths = {shape[:1] for shape in shapes.values()}
    if len(lengths) != 1 or () in lengths:
        raise GristmillError(
            f"The arrays in {file} do not have the same number of rows: {listed(shapes)}. "
            'Choose some with columns=, or make the file one row with unit="file".'
        )
    return lengths.pop()[0]


def listed(shapes: Mapping[str, tuple[int, ...]]) -> str:
    shown = [f"{name} {shape}" for name, shape in list(shapes.items())[:NAMES_SHOWN]]
    return ", ".join(shown) + " and others" * (len(shapes) > NAMES_SHOWN) or "none"


def numbered(tables: Iterable[pa.Table], name: str, first: int = 0) -> Iterator[Rows]:
    """A file's tables as blocks of a few MB, with records counted from 1."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        most, whole = split_bytes(table.num_columns), table.nbytes
        step = max(1, table.num_rows * most // (whole + 1))
        for start in range(0, table.num_rows or 1, step):
            waiting.append(table.slice(start, step))
            size += whole if step >= table.num_rows else waiting[-1].nbytes
            if size >= most // 2:
                yield (rows := _block(waiting, name, first))
                waiting, size, first = [], 0, first + len(rows)
    if waiting:
        yield _block(waiting, name, first)


def _block(tables: list[pa.Table], name: str, first: int) -> Rows:
    table = _stored(tables)
    return Rows(table, Origins.in_file(name, np.arange(first + 1, first + 1 + table.num_rows)))


def _stored(tables: list[pa.Table]) -> pa.Table:
    return types.to_stored(types.concat(tables)).combine_chunks()
