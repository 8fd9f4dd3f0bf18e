"""JSON Lines. Arrow parses what it can parse exactly; the rest goes through Python's `json`, a record at a time."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.splits import GuessFailedError
from gristmill.flow.values import Converter
from gristmill.native.bytes import Bytes
from gristmill.sources import lines
from gristmill.sources.names import buffers_of
from gristmill.sources.records import Parser, RecordFormat
from gristmill.sources.tables import TableFormat

TEXT = pa.large_string()
LARGEST_EXACT_FLOAT = 2.0**53


class JsonLines(TableFormat, RecordFormat):
    """A key whose values have no type in common becomes text: strings as they are, and all else as JSON."""

    takes = ("types", "encoding", "skip_rows")

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        return JsonLinesParser(self), 0

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        merged: dict[str, pa.DataType] = {}
        for field in (field for summary in summaries for field in summary):
            try:
                merged[field.name] = types.common_type(field.name, merged.get(field.name, pa.null()), field.type)
            except GristmillError:
                merged[field.name] = TEXT
        return pa.schema(merged.items())

    def concat(self, parts: list[Rows]) -> Rows:
        merged = self.merge([part.table.schema for part in parts])
        return Rows.concat([replace(part, table=_texts_as_in(part.table, merged)) for part in parts])

    def typed(self, table: pa.Table, summary: pa.Schema) -> pa.Table:
        if not self.merge([summary, table.schema]).equals(summary):
            raise GuessFailedError
        return types.conform(_texts_as_in(table, summary), summary)


def _as_text(values: Iterable[Any]) -> list[str | None]:
    return [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    ]


def _texts_as_in(table: pa.Table, schema: pa.Schema) -> pa.Table:
    for place, field in enumerate(table.schema):
        if field.type != TEXT and schema.field(field.name).type == TEXT:
            table = table.set_column(place, field.name, pa.array(_as_text(table[place].to_pylist()), TEXT))
    return table


class JsonLinesParser(Parser):
    def __init__(self, format: JsonLines) -> None:
        self._format = format

    def parse(self, data: Bytes, name: str) -> Rows:
        records = lines.text_rows(data, "line", pa.array([name], TEXT))
        text = records.table["text"].combine_chunks()
        short = np.flatnonzero((lengths := np.diff(buffers_of(text)[1])) < 16)
        blank = short[(lengths[short] == 0) | pc.ascii_is_space(text.take(short)).to_numpy(zero_copy_only=False)]
        if len(blank):
            records = records.take(np.delete(np.arange(len(records)), blank)).counting(blank_lines=len(blank))
        return self.parse_records(records, data)

    def parse_records(self, records: Rows, data: Bytes) -> Rows:
        """`records` has a text for each, and `data` has them all, apart by line breaks."""
        table = None if records.failures or not len(records) else self._with_arrow(data)
        if table is not None and table.num_rows == len(records) and table.num_columns:
            return replace(records, table=table)
        return _with_python(records)

    def _with_arrow(self, data: Bytes) -> pa.Table | None:
        summary = self._format.summary
        known = pa.schema(field for field in summary or () if field.type == TEXT)
        try:
            table = _read(data, known)
            if any("timestamp" in str(field.type) for field in table.schema):  # Arrow took a string for a date.
                table = _read(data, pa.schema((field.name, _without_dates(field.type)) for field in table.schema))
            table.validate(full=True)  # A lone surrogate's escape gives invalid UTF-8.
        except pa.ArrowException:
            return None
        return types.to_stored(table) if all(_is_exact(chunk) for c in table.columns for chunk in c.chunks) else None


def _read(data: Bytes, schema: pa.Schema) -> pa.Table:
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    return pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(data)), options, pyarrow.json.ParseOptions(schema))


def _without_dates(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_dates(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return TEXT if pa.types.is_timestamp(kind) else kind


def _is_exact(array: pa.Array) -> bool:
    """Arrow rounds a long integer to a float without a word."""
    if pa.types.is_struct(array.type):
        return all(map(_is_exact, array.flatten()))
    if pa.types.is_list(array.type):
        return _is_exact(array.flatten())
    return not pa.types.is_floating(array.type) or (pc.max(pc.abs(array)).as_py() or 0) < LARGEST_EXACT_FLOAT


def _with_python(records: Rows) -> Rows:
    objects, kept, failures = [], [], list(records.failures)
    for row, text in enumerate(records.table["text"].to_pylist()):
        try:
            value = json.loads(text, strict=False)
        except (ValueError, RecursionError) as error:
            reason = f"{error.msg}, at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            failures.append(Failure(records.origins[row], "read", f"This is not valid JSON ({reason}). Correct it."))
            continue
        objects.append(value if isinstance(value, dict) else {"text" if isinstance(value, str) else "data": value})
        kept.append(row)
    converter, columns = Converter(), {}
    for key in dict.fromkeys(key for each in objects for key in each):
        values = [each.get(key) for each in objects]
        try:
            columns[key] = converter.from_columns({key: values})[0]
        except GristmillError:
            columns[key] = converter.from_columns({key: _as_text(values)})[0]
    if not columns:  # Nothing but empty objects, which no table can hold.
        kept, converter.counts = [], Counter(empty_objects=len(objects))
    origins = records.origins.take(np.array(kept, np.int64))
    return Rows(pa.table(columns), origins, records.counts + converter.counts, failures, records.span)
