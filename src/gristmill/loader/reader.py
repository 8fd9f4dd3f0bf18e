"""Random access to some columns of a dataset. Shards are mapped when a row of theirs is first wanted."""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import types

from gristmill.errors import GristmillError
from gristmill.flow.types import type_name
from gristmill.native import gathering
from gristmill.native.arrow_buffers import (
    DATA,
    FACTS,
    LENGTH,
    VALIDITY,
    Level,
    describe,
    holds_bytes,
    is_readable,
    levels_of,
)
from gristmill.native.indexing import Array, Ints, edges_of, expand
from gristmill.store.shard import DamagedShardError
from gristmill.store.view import View

MAX_MAPPED = 20_000  # Linux allows a process 65,530 mappings.
PAST_ALL_ROWS = np.iinfo(np.int64).max

_mapping = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_mapping.acquire, after_in_parent=_mapping.release, after_in_child=_mapping.release)


class Reader:
    def __init__(self, view: View, columns: Iterable[str], *, scattered: bool = False) -> None:
        """`scattered` says that rows are drawn from all over a dataset that may not fit in memory."""
        self.view, self.columns = view, list(dict.fromkeys(columns))
        self.scattered = scattered and gathering.WILL_NEED is not None
        fields = [view.schema.field(name) for name in self.columns]
        for field in fields:
            if not is_readable(field.type):
                raise GristmillError(
                    f"The column {field.name!r} holds {type_name(field.type)}, which a batch cannot. "
                    "Leave it out with columns=, or turn it into lists with .map."
                )
        self.levels = levels_of(pa.schema(fields))
        slots = max((level.slots.stop for level in self.levels.values()), default=0)
        self._nothing = self._mapped = Mapped(view, {}, np.full((2 + slots * FACTS, 1), PAST_ALL_ROWS))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.view, self.columns, self.scattered)

    def pick(self, rows: Ints) -> "Picked":
        """Rows are those of the whole dataset."""
        mapped, chunks, indices = self._mapped, np.empty_like(rows), np.empty_like(rows)
        while not gathering.locate(rows, mapped.starts, mapped.stops, mapped.guide, mapped.shift, chunks, indices):
            mapped = self._map(np.unique(self.view.starts.searchsorted(rows, "right") - 1).tolist())
        return Picked(self, mapped, chunks, indices)

    def _map(self, shards: list[int]) -> "Mapped":
        with _mapping:
            old = self._mapped if len(self._mapped.tables.keys() | shards) <= MAX_MAPPED else self._nothing
            new = {shard: checked_table(self.view, shard, self.columns) for shard in shards if shard not in old.tables}
            if new:
                records = [record for shard, table in new.items() for record in self._records(shard, table)]
                self._mapped = Mapped(self.view, old.tables | new, np.hstack([old.records, np.array(records).T]))
            return self._mapped

    def _records(self, shard: int, table: pa.Table) -> Iterable[list[int]]:
        start = int(self.view.starts[shard])
        for batch in table.to_batches():
            facts = (fact for column in batch.columns for level in describe(column) for fact in level)
            yield [start, start + batch.num_rows, *facts]
            start += batch.num_rows


def _reopen(view: View, columns: list[str], scattered: bool) -> Reader:
    return Reader(view, columns, scattered=scattered)


def checked_table(view: View, shard: int, columns: list[str]) -> pa.Table:
    """A shard whose buffers are as large as its rows need."""
    table = view.shard_table(shard)
    try:
        if table.num_rows != view.manifest.shards[shard].rows or table.schema != view.schema:
            raise ValueError("they are not those that the manifest lists")
        table = table.select(columns)
        table.validate()
    except ValueError as error:
        raise DamagedShardError(view.path(shard), f"its rows cannot be read ({error})") from None
    return table


class Mapped:
    """The chunks of the shards mapped so far. It never changes, so a gather that holds it is safe."""

    def __init__(self, view: View, tables: dict[int, pa.Table], records: Ints) -> None:
        self.tables = tables
        # A column for each chunk: its first row, its end, then its facts. The last is a sentinel.
        self.records = np.ascontiguousarray(records[:, np.lexsort(records[1::-1])])
        self.starts, self.stops = self.records[:2]
        self.facts = self.records[2:].reshape(-1, FACTS, len(self.starts))
        self.has_nulls: list[bool] = (self.facts[:, VALIDITY, :-1].max(axis=1, initial=0) > 0).tolist()
        self.shift = (int(view.starts[-1]) // (8 * len(self.starts))).bit_length()
        self.guide = self.stops.searchsorted(np.arange(0, view.starts[-1], 1 << self.shift), "right")


class Picked:
    """Some rows, found in their chunks."""

    def __init__(self, reader: Reader, mapped: Mapped, chunks: Ints, indices: Ints) -> None:
        self._reader, self._mapped, self._facts = reader, mapped, mapped.facts
        self._chunks, self._indices = chunks, indices
        self._spans: dict[str, tuple[Ints, Ints]] = {}

    def may_have_nulls(self, column: str) -> bool:
        return any(self._mapped.has_nulls[self._reader.levels[column].slots])

    def copy(self, column: str, out: Array) -> None:
        """Of numbers, or of arrays of one shape."""
        bases, size = self._leaves(column), out.nbytes // len(out)
        if size >= gathering.PAGE // 4:
            self._request(bases, self._chunks, self._indices, None, size)
        gathering.copy_items(bases, self._chunks, self._indices, size, _as_bytes(out))

    def stack(self, columns: Sequence[str], dtype: np.dtype[Any], places: Ints, missing: float, out: Array) -> bool:
        """Of single numbers of one type. See `stack_numbers`."""
        facts = self._facts[[self._reader.levels[column].slot for column in columns]]
        validity, bases = (np.ascontiguousarray(facts[:, fact].T) for fact in (VALIDITY, DATA))
        like = np.empty(0, dtype)
        return gathering.stack_numbers(like, validity, bases, places, self._chunks, self._indices, missing, out)

    def lengths(self, column: str) -> Ints:
        """Of a column of lists."""
        if column not in self._spans:
            self._spans[column] = self._read_spans(self._reader.levels[column], self._chunks, self._indices)
        return self._spans[column][1]

    def concatenate(self, column: str, out: Array) -> None:
        """Of lists of numbers."""
        gathering.copy_spans(*self._requested_spans(column, out.itemsize), _as_bytes(out))

    def pad(self, column: str, size: int, cuts: Ints, widths: Ints, out: Array) -> None:
        """Of lists whose items each have `size` bytes."""
        gathering.pad_spans(*self._requested_spans(column, size), cuts, widths, _as_bytes(out))

    def _requested_spans(self, column: str, size: int) -> tuple[Ints, Ints, Ints, Ints, int]:
        lengths = self.lengths(column)
        spans = self._leaves(column), self._chunks, self._spans[column][0], lengths, size
        self._request(*spans)
        return spans

    def join(self, column: str, counts: Ints, skips: Ints, takes: Ints, separator: int, out: Array) -> None:
        """Stretches of the runs of lists that begin at these rows. See `join_lists`."""
        lists, values = self._facts[self._reader.levels[column].slots]
        buffers = lists[DATA], values[DATA], values[LENGTH]
        chunk = gathering.join_lists(*buffers, self._chunks, self._indices, counts, skips, takes, separator, out)
        if chunk != gathering.NOTHING_WRONG:
            self._damaged(chunk)

    def arrow(self, column: str) -> pa.Array:
        """Of any type."""
        return self._take(self._reader.levels[column], self._chunks, self._indices)

    def _take(self, level: Level, chunks: Ints, indices: Ints) -> pa.Array:
        kind, facts, count = level.type, self._facts[level.slot], len(chunks)
        buffers: list[Any] = [self._bits(facts[VALIDITY], chunks, indices) if self._has_nulls(level) else None]
        children = []
        if types.is_struct(kind):
            children = [self._take(child, chunks, indices) for child in level.children]
        elif types.is_fixed_size_list(kind):
            sizes = np.full(count, kind.list_size)
            children = [self._take_spans(level.children[0], chunks, indices * sizes, sizes)]
        elif level.children:
            starts, lengths = self._read_spans(level, chunks, indices)
            values = self._take_spans(level.children[0], chunks, starts, lengths)
            buffers.append(pa.py_buffer(edges_of(lengths)))
            if holds_bytes(kind):
                buffers.append(values.buffers()[1])
            else:
                children = [values]
        elif types.is_boolean(kind):
            buffers.append(self._bits(facts[DATA], chunks, indices))
        elif not types.is_null(kind):
            buffers.append(pa.py_buffer(_items(facts[DATA], chunks, indices, kind.byte_width)))
        return pa.Array.from_buffers(kind, count, buffers, children=children or None)

    def _take_spans(self, level: Level, chunks: Ints, starts: Ints, lengths: Ints) -> pa.Array:
        kind = level.type
        if not (types.is_integer(kind) or types.is_floating(kind)) or self._has_nulls(level):
            return self._take(level, chunks.repeat(lengths), expand(starts, lengths))
        count, spans = int(lengths.sum()), (self._facts[level.slot, DATA], chunks, starts, lengths)
        out = np.empty(count * kind.byte_width, np.uint8)
        self._request(*spans, kind.byte_width)
        gathering.copy_spans(*spans, kind.byte_width, out)
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(out)])

    def _read_spans(self, level: Level, chunks: Ints, indices: Ints) -> tuple[Ints, Ints]:
        starts, lengths = np.empty_like(indices), np.empty_like(indices)
        bases, limits = self._facts[level.slot, DATA], self._facts[level.slot + 1, LENGTH]
        if (chunk := gathering.read_spans(bases, limits, chunks, indices, starts, lengths)) != gathering.NOTHING_WRONG:
            self._damaged(chunk)
        return starts, lengths

    def _request(self, bases: Ints, chunks: Ints, starts: Ints, lengths: Ints | None, size: int) -> None:
        if self._reader.scattered:
            gathering.request_spans(bases, chunks, starts, np.ones_like(starts) if lengths is None else lengths, size)

    def _has_nulls(self, level: Level) -> bool:
        return self._mapped.has_nulls[level.slot]

    def _leaves(self, column: str) -> Ints:
        bases: Ints = self._facts[self._reader.levels[column].slots.stop - 1, DATA]
        return bases

    @staticmethod
    def _bits(bases: Ints, chunks: Ints, indices: Ints) -> pa.Buffer:
        """Set where a chunk has no bitmap."""
        bits, stored = np.ones(len(chunks), np.uint8), bases[chunks] != 0
        bits[stored] = _items(bases, chunks[stored], indices[stored] >> 3, 1) >> (indices[stored] & 7) & 1
        return pa.py_buffer(np.packbits(bits, bitorder="little"))

    def _damaged(self, chunk: int) -> NoReturn:
        view = self._reader.view
        shard = int(view.starts.searchsorted(self._mapped.starts[chunk], "right")) - 1
        raise DamagedShardError(view.path(shard), "its lists point outside it")


def _as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _items(bases: Ints, chunks: Ints, indices: Ints, size: int) -> Array:
    out = np.empty(len(chunks) * size, np.uint8)
    gathering.copy_items(bases, chunks, indices, size, out)
    return out
