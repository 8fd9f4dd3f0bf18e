"""Formats whose files have columns, and how one schema is settled for all their rows.

The schema is guessed from the first split. When a later one does not fit, or the build cannot afford to start
again, every split is looked at first. Both ways give the same schema.
"""

import base64
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, find_columns, folded
from gristmill.flow import types
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.splits import GuessFailedError, Split, Stream, SurveyContext
from gristmill.native.threads import parallel_map, thread_count, thread_limit
from gristmill.sources.format import FileSplit, Format
from gristmill.sources.locating import Listing
from gristmill.sources.options import Options

TYPE_NAMES = {"int": "int64", "float": "float64", "text": "string", "str": "string", "bytes": "binary"}


class TableFormat(Format):
    takes: ClassVar[tuple[str, ...]] = ("types",)
    uniform_files: ClassVar[bool] = False  # Whether a file's first rows tell the types of all of them.

    def __init__(self, name: str, options: Options, listing: Listing) -> None:
        super().__init__(name, options, listing)
        self.summary: pa.Schema | None = None
        self._declared = {folded(name): arrow_type(name, kind) for name, kind in self.declared_types().items()}
        self._asked = [name for name in options.columns or () if not (options.labels and name == "label")]
        self._looked_at: dict[str, Rows] = {}  # What the guess was made from, so that it is parsed only once.
        self._summary_key = ""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_looked_at": {}}

    @property
    def key(self) -> str:
        return key_of(super().key, self._summary_key)

    def summarise(self, table: pa.Table) -> pa.Schema:
        """What a split shows of the columns. A format may keep findings of its own in the fields' metadata."""
        return table.schema

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        return types.common_schema(summaries)

    def decide(self, merged: pa.Schema) -> pa.Schema:
        """Only what decides the rows, so that a finding which changes nothing does not change `key`."""
        return merged

    def typed(self, table: pa.Table, summary: pa.Schema) -> pa.Table:
        """Raises GuessFailedError unless the table fits the summary."""
        if not self.merge([summary, table.schema]).equals(summary):
            raise GuessFailedError
        return types.conform(table, summary)

    def declared_types(self) -> Mapping[str, Any]:
        return self.options.types or {}

    def declared(self, column: str) -> pa.DataType | None:
        return self._declared.get(folded(column)) if self._declared else None

    def may_keep(self, rows: Rows) -> bool:
        """Whether rows that were parsed before there was a summary are what parsing would give now."""
        return True

    def wanted(self, available: list[str]) -> list[str]:
        """The columns to read from a file that has these."""
        return list(dict.fromkeys(find_columns(self._asked, available))) if self._asked else available

    def respelled(self, table: pa.Table) -> pa.Table:
        """With the names that `columns` asks for spelled as they are there."""
        names = table.column_names if self._asked else []
        asked = {folded(name): name for name in set(self._asked).difference(names)}
        if not asked:
            return table
        exact = set(self._asked)
        return table.rename_columns([name if name in exact else asked.pop(folded(name), name) for name in names])

    def _comparable(self, rows: Rows) -> Rows:
        """Where files bring their own types, `types` can reconcile them."""
        rows = replace(rows, table=self.respelled(rows.table))
        return self._with_declared_types(rows) if self.uniform_files else rows

    def _with_declared_types(self, rows: Rows) -> Rows:
        """A row with a value that does not fit becomes a failure."""
        if not self._declared:
            return rows
        fields, columns = list(rows.table.schema), rows.table.columns
        problems: dict[int, str] = {}
        for place, field in enumerate(fields):
            if (kind := self.declared(field.name)) is not None:
                target = kind if types.is_list(kind) else _with_leaf(field.type, kind)
                fields[place] = field.with_type(target)
                columns[place] = _as_declared(field.name, columns[place], kind, target, problems)
        if not problems:
            return replace(rows, table=pa.Table.from_arrays(columns, schema=pa.schema(fields)))
        failures = rows.failures + [Failure(rows.origins[row], "read", problem) for row, problem in problems.items()]
        rows = rows.take(np.delete(np.arange(len(rows)), list(problems)))
        return self._with_declared_types(replace(rows, failures=failures))

    def concat(self, parts: list[Rows]) -> Rows:
        return Rows.concat([self._comparable(part) for part in parts])

    def parse(self, split: FileSplit) -> Rows:
        rows = self._looked_at.pop(split.identity, None)
        return rows if rows is not None and self.may_keep(rows) else split.parse()

    def settle(self, pieces: Iterable[Split | Stream], identity: str, context: SurveyContext) -> None:
        identity = key_of(identity, self.key)
        if stored := context.remembered.get(identity):
            self.summary = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        else:
            self.summary = self._survey(pieces, thorough=context.thorough)
        context.remember[identity] = stored = base64.b64encode(self.summary.serialize()).decode()
        self._summary_key = key_of(stored)

    def _survey(self, pieces: Iterable[Split | Stream], *, thorough: bool) -> pa.Schema:
        splits = self._splits_to_look_at(pieces)
        merged = pa.schema([])
        while (thorough or not len(merged)) and (wave := list(islice(splits, 2 * thread_count() if thorough else 1))):
            # A format that needs a process of its own is not safe on threads either.
            with thread_limit(thread_count() if self.releases_gil else 1):
                found = parallel_map(lambda i: self._look_at(wave[i], keep=not thorough), len(wave))
            merged = self.merge([merged, *found])
        try:
            if len(merged):
                if self.options.types and not self.options.columns:
                    find_columns(self.options.types, merged.names)
                merged = pa.schema(merged.field(name) for name in self.wanted(merged.names)) if self._asked else merged
            return self.decide(merged)
        except GristmillError:
            if thorough:
                raise
            raise GuessFailedError from None  # Later rows may clear it up.

    def _look_at(self, split: FileSplit, *, keep: bool) -> pa.Schema:
        rows = split.parse()
        if keep:
            self._looked_at = {split.identity: rows}
        return self.summarise(self._comparable(rows).table)

    def _splits_to_look_at(self, pieces: Iterable[Split | Stream]) -> Iterator[FileSplit]:
        for piece in pieces:
            splits: Iterable[Any] = piece.splits() if isinstance(piece, Stream) else [piece]
            yield from islice(splits, 1 if self.uniform_files else None)

    def finish(self, rows: Rows) -> Rows:
        assert self.summary is not None
        if not rows.table.num_columns:
            return rows
        rows = self._comparable(rows)
        table = rows.table
        if self._asked:
            present = set(table.column_names).intersection(self._asked)
            table = table.select(sorted(present)) if present else pa.table({self._asked[0]: pa.nulls(len(table))})
        return super().finish(self._with_declared_types(replace(rows, table=self.typed(table, self.summary))))


def arrow_type(column: str, kind: Any) -> pa.DataType:
    try:
        name = kind if isinstance(kind, str | pa.DataType) else getattr(kind, "__name__", None) or str(kind)
        return types.stored_type(pa.type_for_alias(TYPE_NAMES.get(name, name)) if isinstance(name, str) else name)
    except (ValueError, AttributeError):
        raise GristmillError(
            f'types= gives {column!r} the unknown type {kind!r}. Use one such as "string", "int32" or "float32".'
        ) from None


def _as_declared(
    name: str, column: pa.ChunkedArray, kind: pa.DataType, target: pa.DataType, problems: dict[int, str]
) -> pa.ChunkedArray | None:
    """None if some values do not fit. Their rows are added to `problems`."""
    try:
        return column if column.type == target else column.cast(target)
    except pa.ArrowNotImplementedError:
        raise GristmillError(
            f"The column {name!r} holds {types.type_name(column.type)}, which cannot become {kind}. Change types=."
        ) from None
    except pa.ArrowInvalid:
        problem = f"does not fit the type {types.type_name(kind)} that types= gives {name!r}. Correct it, or the type."
        for row in _misfits(column, target, 0):
            problems.setdefault(row, f"{str(column[row].as_py())[:80]!r} {problem}")
        return None


def _with_leaf(shape: pa.DataType, leaf: pa.DataType) -> pa.DataType:
    if not types.is_list(shape):
        return leaf
    inner = _with_leaf(shape.value_type, leaf)
    return pa.list_(inner, shape.list_size) if pa.types.is_fixed_size_list(shape) else pa.large_list(inner)


def _misfits(column: pa.ChunkedArray, kind: pa.DataType, first: int) -> Iterator[int]:
    try:
        pa.concat_arrays(column.chunks).cast(kind)
    except pa.ArrowInvalid:
        if len(column) == 1:
            yield first
        else:
            half = len(column) // 2
            yield from _misfits(column[:half], kind, first)
            yield from _misfits(column[half:], kind, first + half)
