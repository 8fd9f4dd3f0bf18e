"""The source behind `gm.from_data`."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import islice
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import Source, Split, Survey, SurveyContext, content_key, split_bytes
from gristmill.flow.types import UNNAMED
from gristmill.flow.values import IMMUTABLE, Converter, columns_of, is_frame, is_pandas, snapshot

# A split grows through these sizes until it is large enough. Most batch sizes divide the larger ones.
SPLIT_ROWS = (4, 16, 64, 250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 128_000)
FIRST_ITERATOR_ROWS = 1000  # Small at first, so that the workers need not wait long for a slow generator.

Take = Callable[[int, int], Any]  # From a start and a count to a frame, a dict of columns, or items.


class MemorySource(Source):
    def __init__(self, data: Any) -> None:
        if isinstance(data, str | bytes | PurePath):
            raise GristmillError("from_data takes a collection. Put one text in a list; for a path, use gm.read.")
        if getattr(data, "ndim", None) == 0:
            raise GristmillError("This array is a single value, so it has no rows. Put it in a list.")
        if isinstance(data, set | frozenset):
            data = sorted(data)
        if hasattr(data, "collect_schema") and hasattr(data, "collect_batches"):  # A lazy Polars frame.
            data = data.collect_batches()
        if not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
            hint = " Call it, to get its generator." if callable(data) else ""
            raise GristmillError(
                f"from_data takes a list, array, table or iterable, not a {type(data).__name__}.{hint}"
            )
        self._data = data
        self._peeked: list[Any] = []
        self._spent = False

    def describe(self) -> str:
        return f"from_data({type(self._data).__name__})"

    def survey(self, context: SurveyContext) -> Survey:
        length = _length(self._data) if isinstance(self._data, Sized) else None
        if take := _slicer(self._data):
            return Survey(_splits(take, SPLIT_ROWS[-1]), length, "rows")
        items = self._items(context.peeking)
        splits = _splits(
            lambda _, count: list(islice(items, count)), SPLIT_ROWS[0] if context.peeking else FIRST_ITERATOR_ROWS
        )
        return Survey(splits, length, "rows")

    def _items(self, peeking: bool) -> Iterator[Any]:
        items = (item if type(item) in IMMUTABLE else _held(item) for item in self._data)
        if not isinstance(self._data, Iterator | pa.RecordBatchReader):
            yield from items
            return
        if self._spent:
            raise GristmillError("An earlier build has used up this generator. Call gm.from_data with a new one.")
        self._spent = not peeking
        yield from self._peeked[:]
        for item in items:
            if peeking:
                self._peeked.append(item)
            yield item


def _held(item: Any) -> Any:
    return item if type(item) is not dict and (is_frame(item) or hasattr(item, "_asdict")) else snapshot(item)


def _length(data: Any) -> int:
    if not isinstance(data, Mapping):
        return len(data)
    for name, column in data.items():
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise GristmillError(f"The column {name!r} must be a list or an array. For one row, pass a list of dicts.")
        if hasattr(column, "with_format"):
            raise GristmillError(f"This holds several datasets ({', '.join(data)}). Pass one, such as data[{name!r}].")
    lengths = {name: len(column) for name, column in data.items()}
    if len(set(lengths.values())) > 1:
        raise GristmillError(f"Columns must all have the same number of rows, but they have {lengths}.")
    return next(iter(lengths.values()), 0)


def _slicer(data: Any) -> Take | None:
    """None for data that can only be iterated."""
    if is_pandas(data) and data.ndim == 2:
        data = columns_of(data)
    if isinstance(data, Mapping):
        columns = {name: column if _slicer(column) else list(column) for name, column in data.items()}
        return lambda start, count: {name: _slice(column, start, count) for name, column in columns.items()}
    if hasattr(data, "with_format") and isinstance(data, Sized):  # A Hugging Face dataset.
        tables = data.with_format("arrow")  # type: ignore[attr-defined]
        return lambda start, count: tables[start : start + count] if start < len(tables) else []
    if isinstance(data, list | tuple | range) or hasattr(data, "__array__") or is_frame(data):
        return lambda start, count: _slice(data, start, count)
    return None


def _slice(data: Any, start: int, count: int) -> Any:
    return (data.iloc if is_pandas(data) else data)[start : start + count]


class _MemorySplit(Split):
    def __init__(self, table: pa.Table, counts: Counter[str], first: int) -> None:
        self._rows = Rows(table, Origins.in_memory(table.num_rows), +counts)
        self.key, self.first, self.weight = content_key(self._rows), first, table.num_rows
        self.label = f"items {first:,} to {first + table.num_rows - 1:,}"

    def read(self) -> Rows:
        return self._rows


def _splits(take: Take, most_rows: int) -> Iterator[Split]:
    taken = first = rung = 0
    before = pa.table({})  # No rows, but the columns so far.
    while True:
        converter, tables, asked, held, ended = Converter(), [before], 0, before.nbytes, False
        for rung in range(max(0, rung - 1), len(SPLIT_ROWS)):  # noqa: B020
            count = SPLIT_ROWS[rung] - asked
            block = take(taken, count)
            size = _length(block)
            if size or not taken:
                tables.append(_as_table(block, converter))
                held += tables[-1].nbytes
            taken, asked, ended = taken + size, asked + count, size < count
            if ended or asked >= most_rows or held >= split_bytes(tables[-1].num_columns) // 2:
                break
        table = types.concat(tables).combine_chunks()
        if table.num_rows or not first:
            yield _MemorySplit(_named(table), converter.counts, first)
        if ended:
            return
        first, most_rows, before = first + table.num_rows, 2 * most_rows, table.slice(0, 0)


def _as_table(block: Any, converter: Converter) -> pa.Table:
    if (table := converter.from_frame(block)) is not None:
        return table
    if isinstance(block, list | tuple):
        kinds = set(map(type, block))
        if all(is_frame(item) for item in block):
            return types.concat([converter.from_frame(item) for item in block])
        if any(
            issubclass(kind, Mapping) or hasattr(kind, "_asdict") or dataclasses.is_dataclass(kind) for kind in kinds
        ):
            return converter.from_rows(block if kinds == {dict} else [_as_row(item) for item in block])
    elif getattr(getattr(block, "dtype", None), "names", None):  # A structured array.
        return converter.from_columns({name: block[name] for name in block.dtype.names})
    return converter.from_columns({UNNAMED: block})


def _as_row(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if item is None:
        return {}
    raise GristmillError(f"The data mixes dicts with {type(item).__name__}. Make every item a dict of columns.")


def _named(table: pa.Table) -> pa.Table:
    """Bare values get their column's name from their type, once a whole split has shown it."""
    if UNNAMED not in table.column_names:
        return table
    if table.num_columns > 1:
        if table[UNNAMED].null_count < table.num_rows:
            raise GristmillError("The data mixes dicts with other values. Make every item a dict of columns.")
        return table.drop_columns(UNNAMED)
    field = table.field(0)
    name = {pa.large_string(): "text", pa.null(): "text", pa.large_binary(): "bytes"}.get(field.type, "data")
    return table.rename_columns(["path" if types.has_role(field, types.PATH) else name])
