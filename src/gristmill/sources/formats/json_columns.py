"""JSON records to columns. Arrow parses what it can parse exactly, and the rest goes through Python's `json`.

A key whose values have no type in common becomes text: strings as they are, and all else as JSON.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gristmill.errors import GristmillError, folded
from gristmill.flow import types
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.values import Converter
from gristmill.native.arrow_buffers import read_only
from gristmill.native.indexing import Bytes
from gristmill.sources.formats import json_scan

TEXT = pa.large_string()
LARGEST_EXACT_FLOAT = 2.0**53
# Each key takes room in every row. Where there are more than this, they are data and not the names of fields.
MOST_FIELDS = 1000
MOST_EMPTY_PER_VALUE = 100
DEEPEST = 30  # Arrow's files allow 64 levels.


class Texts:
    """The columns that must become text, whatever these records hold."""

    def __init__(self, names: list[str], any_spelling: bool) -> None:
        self.names = names
        self._spelling = folded if any_spelling else str
        self._known = set(map(self._spelling, names))

    def __contains__(self, key: str) -> bool:
        return self._spelling(key) in self._known


def parse_records(records: Rows, data: Bytes, texts: Texts) -> Rows:
    """`records` has a text for each, and `data` has them all, apart by line breaks."""
    table = None if records.failures or not len(records) else _with_arrow(read_only(data), len(records), texts)
    if table is not None and table.num_rows == len(records) and table.num_columns:
        return Rows(table, records.origins, records.counts, span=records.span)
    return _with_python(records, texts)


def count_fields(kind: pa.DataType) -> int:
    children = (kind.field(index).type for index in range(kind.num_fields))
    return sum(map(count_fields, children)) + (kind.num_fields if pa.types.is_struct(kind) else 0)


def _with_arrow(data: Bytes, records: int, texts: Texts) -> pa.Table | None:
    keys, values, depth = json_scan.keys_and_depth(data, np.zeros(json_scan.KEY_SLOTS, np.bool_))
    is_wide_table = depth == 1 and keys * records <= MOST_EMPTY_PER_VALUE * values
    if (keys > MOST_FIELDS and not is_wide_table) or depth > DEEPEST or not keys:
        return None
    try:
        table = _read(data, pa.schema((name, TEXT) for name in texts.names))
        if any("timestamp" in str(field.type) for field in table.schema):  # Arrow took a string for a date.
            table = _read(data, pa.schema((field.name, _without_dates(field.type)) for field in table.schema))
        table.validate(full=True)  # Arrow lets some lone surrogates through, and garbles some lists that hold null.
    except pa.ArrowException:
        return None
    exact = all(_is_exact(chunk) for column in table.columns for chunk in column.chunks)
    narrow = all(count_fields(field.type) <= MOST_FIELDS for field in table.schema)
    if not exact or not narrow or any(field.type != TEXT and field.name in texts for field in table.schema):
        return None
    return types.to_stored(table.drop_columns([name for name in texts.names if table[name].null_count == len(table)]))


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
    return not pa.types.is_floating(array.type) or not (pc.max(pc.abs(array)).as_py() or 0) >= LARGEST_EXACT_FLOAT


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} stands twice")
    return made


def _with_python(records: Rows, texts: Texts) -> Rows:
    decode = json.JSONDecoder(strict=False, object_pairs_hook=_object).decode
    objects, kept, failures = [], [], list(records.failures)
    for row, text in enumerate(records.table["text"].to_pylist()):
        try:
            value = decode(text.removeprefix("\ufeff"))  # Files that were joined keep their byte-order marks.
        except (ValueError, RecursionError) as error:
            reason = f"{error.msg}, at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
            failures.append(Failure(records.origins[row], "read", f"This is not valid JSON ({reason}). Correct it."))
            continue
        objects.append(value if isinstance(value, dict) else {"text" if isinstance(value, str) else "data": value})
        kept.append(row)
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) > MOST_FIELDS and len(keys) * len(objects) > MOST_EMPTY_PER_VALUE * sum(map(len, objects)):
        raise GristmillError(
            f"The records of {records.origins[0].path} have {len(keys):,} different keys, and each would be a column. "
            'Give them all the same keys, as in {"id": ..., "value": ...}.'
        )
    converter = Converter()
    columns = {key: _column([each.get(key) for each in objects], key in texts, converter) for key in keys}
    if not columns:  # Nothing but empty objects, which no table can hold.
        kept, converter.counts = [], Counter(empty_objects=len(objects))
    origins = records.origins.take(np.array(kept, np.int64))
    return Rows(pa.table(columns), origins, records.counts + converter.counts, failures, records.span)


def _column(values: list[Any], as_text: bool, converter: Converter) -> pa.ChunkedArray:
    if not as_text and _fields_needed(values, 1) <= MOST_FIELDS:
        try:
            return converter.from_columns({"": values})[0]
        except GristmillError:  # An integer is too long.
            pass
    texts = [
        value if value is None or type(value) is str else json.dumps(value, ensure_ascii=False) for value in values
    ]
    return converter.from_columns({"": texts})[0].cast(TEXT)


def _fields_needed(values: Iterable[Any], depth: int) -> int:
    """More than MOST_FIELDS if they have no type in common. Arrow would make 1.0 of true, and a list of a string."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if depth > DEEPEST or (len(kinds) > 1 and kinds != {int, float}):
        return MOST_FIELDS + 1
    if kinds == {list}:
        return _fields_needed(chain.from_iterable(values), depth + 1)
    by_key = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, values if kinds == {dict} else ())):
        by_key[key].append(value)
    return sum(1 + _fields_needed(group, depth + 1) for group in by_key.values())
