"""JSON: a record on each line, an array of records, or records one after another, laid out in any way."""

import copy
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Origins, Rows
from gristmill.native.arrow_buffers import buffers_of, from_buffers, read_only
from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.files import Blobs, new_bytes
from gristmill.sources.formats import json_scan
from gristmill.sources.formats.json_columns import MOST_FIELDS, TEXT, Texts, count_fields, parse_records
from gristmill.sources.records import Footer, Parser, RecordFormat
from gristmill.sources.tables import TableFormat

SPACES = re.compile(rb"\s*")
SPREAD_OUT = re.compile(rb"([{\[][ \t]*[\r\n])|\[\s*\{")  # How a .jsonl file begins that is not JSON Lines.
TAIL_BYTES = 4096
LONGEST_BLANK_LINE = 32


class Json(TableFormat, RecordFormat):
    """The content decides the layout, since people give either extension to either."""

    takes = ("types", "encoding", "skip_rows")

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        start = _past_spaces(head, 0)
        spread = SPREAD_OUT.match(head.data, start)
        if (self.name == "jsonl" and not spread) or (
            not (spread and spread[1]) and _has_record_on_first_line(head, start)
        ):
            return _LinesParser(self), 0
        in_array = head[start : start + 1].tobytes() == b"["
        return _ValuesParser(self, in_array), _past_spaces(head, start + in_array)

    def texts(self) -> Texts:
        return Texts([field.name for field in self.summary or () if field.type == TEXT], bool(self.options.columns))

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        merged: dict[str, pa.DataType] = {}
        for field in (field for summary in summaries for field in summary):
            try:
                kind = types.common_type(field.name, merged.get(field.name, pa.null()), field.type)
            except GristmillError:
                kind = TEXT
            merged[field.name] = TEXT if count_fields(kind) > MOST_FIELDS or self.declared(field.name) == TEXT else kind
        return pa.schema(merged.items())

    def parse_small(self, blobs: Blobs) -> Rows:
        parts = self.parse_each(blobs)
        merged = self.merge([self.summary or pa.schema([]), *(part.table.schema for part in parts)])
        if not all(_has_texts_of(part.table, merged) for part in parts):
            knowing = copy.copy(self)
            knowing.summary = merged
            parts = knowing.parse_each(blobs)
        return self.concat(parts)

    def may_keep(self, rows: Rows) -> bool:
        return self.summary is not None and _has_texts_of(self.respelled(rows.table), self.summary)


def _has_texts_of(table: pa.Table, schema: pa.Schema) -> bool:
    texts = {field.name for field in schema if field.type == TEXT}
    return all(field.type in (TEXT, pa.null()) for field in table.schema if field.name in texts)


def _past_spaces(data: Bytes, at: int) -> int:
    found = SPACES.match(data.data, at)
    return found.end() if found else at


def _has_record_on_first_line(head: Bytes, start: int) -> bool:
    """And another after it."""
    second = _past_spaces(head, lines.next_line(head, start) or len(head))
    return second < len(head) and json_scan.next_value(read_only(head[start : second + 1]), 0) == second - start


class _LinesParser(Parser):
    def __init__(self, format: Json) -> None:
        self._format = format

    def parse(self, data: Bytes, name: str) -> Rows:
        records = lines.whole_lines(data, name)
        text = records.table["text"].chunk(0)
        short = np.flatnonzero(np.diff(buffers_of(text)[1]) < LONGEST_BLANK_LINE)
        blank = short[pc.ascii_is_space(text.take(short)).to_numpy(zero_copy_only=False)]
        if len(blank):
            records = records.take(np.delete(np.arange(len(records)), blank)).counting(blank_lines=len(blank))
        return parse_records(lines.without_invalid(records, data), data, self._format.texts())


class _ValuesParser(Parser):
    enterable = False

    def __init__(self, format: Json, in_array: bool) -> None:
        self._format, self._in_array = format, in_array
        self.key = "values"

    def next_cut(self, data: Bytes, start: int) -> int | None:
        cut = json_scan.next_value(read_only(data), start)
        return cut if cut and data[cut] != json_scan.CLOSE_ARRAY else None

    def footer(self, data: Bytes) -> Footer:
        tail = data[-TAIL_BYTES:].tobytes()
        if not self._in_array:
            return Footer(len(data))
        if tail.rstrip().endswith(b"]"):
            return Footer(len(data) - len(tail) + tail.rindex(b"]"))
        return Footer(
            len(data), problem="The file does not end with the bracket that closes its array. Is it cut short?"
        )

    def parse(self, data: Bytes, name: str) -> Rows:
        data = read_only(data)
        count = json_scan.count_values(data)
        flat = json_scan.Flattened(
            new_bytes(len(data) + count), np.zeros(count + 1, np.int64), np.empty(count, np.int64)
        )
        json_scan.flatten(data, flat)
        text = flat.text[: flat.ends[-1]]
        rows = Rows(pa.table({"text": from_buffers(TEXT, flat.ends, text)}), Origins.in_file(name, flat.lines))
        rows = replace(lines.without_invalid(rows, text), span=lines.count_lines(data))
        return parse_records(rows, text, self._format.texts())
