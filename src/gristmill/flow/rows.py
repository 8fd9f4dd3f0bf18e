"""Rows in flight, with where each came from and what was lost on the way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.flow import types

WHOLE_FILE = -1  # The record number of a row that is a file.
NO_FILE = ""  # The file name of a row from memory.


class Origin(NamedTuple):
    """Where a row came from.

    `path` is relative to the source, and None for data in memory. `record` is a file's line or record, from 1;
    or the index in data from memory; or None when the row is a whole file.
    """

    path: str | None
    record: int | None

    def shifted(self, first: int) -> "Origin":
        return self if self.record is None else Origin(self.path, self.record + first)

    def __str__(self) -> str:
        if self.path is None:
            return f"item {self.record}"
        return self.path if self.record is None else f"{self.path}:{self.record}"


@dataclass(frozen=True)
class Origins:
    """The origins of many rows. Within a split, records count from the split's start."""

    names: pa.Array  # large_string
    file: NDArray[np.int32]  # For each row, an index into `names`.
    record: NDArray[np.int64]

    @classmethod
    def in_file(cls, name: str, records: NDArray[np.int64]) -> Self:
        return cls(pa.array([name], pa.large_string()), np.zeros(len(records), np.int32), records)

    @classmethod
    def in_memory(cls, rows: int) -> Self:
        return cls.in_file(NO_FILE, np.arange(rows))

    @classmethod
    def whole_files(cls, names: pa.Array) -> Self:
        return cls(names, np.arange(len(names), dtype=np.int32), np.full(len(names), WHOLE_FILE))

    @classmethod
    def concat(cls, parts: Sequence["Origins"]) -> Self:
        starts = np.cumsum([0, *(len(part.names) for part in parts)], dtype=np.int32)
        files = np.concatenate([part.file + start for part, start in zip(parts, starts, strict=False)])
        return cls(pa.concat_arrays([part.names for part in parts]), files, np.concatenate([p.record for p in parts]))

    def take(self, rows: Any) -> "Origins":
        return Origins(self.names, self.file[rows], self.record[rows])

    def shifted(self, first: int) -> "Origins":
        return replace(self, record=np.where(self.record == WHOLE_FILE, WHOLE_FILE, self.record + first))

    def __getitem__(self, row: int) -> Origin:
        record = int(self.record[row])
        return Origin(self.names[int(self.file[row])].as_py() or None, None if record == WHOLE_FILE else record)


class Failure(NamedTuple):
    """An input that gave no rows, and why."""

    origin: Origin
    step: str
    error: str
    traceback: str = ""


@dataclass
class Rows:
    table: pa.Table
    origins: Origins
    counts: Counter[str] = field(default_factory=Counter)  # Such as "empty". They add up to the build's summary.
    failures: list[Failure] = field(default_factory=list)
    span: int = 0  # How many records a split covered, so that the next one of the same file can go on counting.
    summary: pa.Table | None = None  # What a `CorpusStep` has to merge.
    also_read: frozenset[str] = frozenset()  # Files that a split's own have led to, of which its key knows nothing.

    def __len__(self) -> int:
        return len(self.origins.record)

    def take(self, rows: NDArray[np.int64]) -> "Rows":
        return replace(self, table=self.table.take(rows), origins=self.origins.take(rows))

    def slice(self, start: int, length: int) -> "Rows":
        """Counts and failures go with the first slice."""
        table, origins = self.table.slice(start, length), self.origins.take(slice(start, start + length))
        return Rows(table, origins) if start else replace(self, table=table, origins=origins)

    @classmethod
    def failed(cls, failures: list[Failure]) -> Self:
        return cls(pa.table({}), Origins.in_memory(0), failures=failures)

    def shifted(self, first: int) -> "Rows":
        failures = [failure._replace(origin=failure.origin.shifted(first)) for failure in self.failures]
        return replace(self, origins=self.origins.shifted(first), failures=failures)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> Self:
        return cls(
            types.concat([part.table for part in parts]),
            Origins.concat([part.origins for part in parts]),
            sum((part.counts for part in parts), Counter()),
            [failure for part in parts for failure in part.failures],
        )

    def counting(self, **counts: int) -> "Rows":
        return replace(self, counts=self.counts + Counter({name: int(count) for name, count in counts.items()}))


FAILURE_SCHEMA = pa.schema(
    [("path", pa.large_string()), ("record", pa.int64())] + [(name, pa.large_string()) for name in Failure._fields[1:]]
)


def failures_to_table(failures: Sequence[Failure]) -> pa.Table:
    rows = [dict(zip(FAILURE_SCHEMA.names, (*origin, *rest), strict=True)) for origin, *rest in failures]
    return pa.Table.from_pylist(rows, FAILURE_SCHEMA)


def failures_from_table(table: pa.Table, first: int = 0) -> list[Failure]:
    rows = zip(*table.to_pydict().values(), strict=True)
    return [Failure(Origin(path, record).shifted(first), *rest) for path, record, *rest in rows]
