"""JSON Lines: an object for each row."""

import base64
import json
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gristmill.errors import GristmillError
from gristmill.flow.types import is_list, is_number, type_name
from gristmill.native.arrow_buffers import buffers_of, from_buffers
from gristmill.native.bytes import append_bytes
from gristmill.native.float_texts import joined_floats
from gristmill.native.indexing import Bytes, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import BLOCK, in_range, lowest_bit
from gristmill.store.exports.job import Job, Piece
from gristmill.store.exports.texts import TEXT, bytes_of, joined, joined_integers, joined_lists, offsets_of

QUOTE, BACKSLASH, SPACE = b'"\\ '
LONGEST_ESCAPE = 6
# What JSON writes for each byte that it escapes, with the length in the last place.
ESCAPES = np.array(
    [[*(text := json.dumps(chr(code))[1:-1].encode()).ljust(LONGEST_ESCAPE), len(text)] for code in range(128)],
    np.uint8,
)


def write(job: Job, file: BinaryIO) -> None:
    def convert(piece: Piece) -> Any:
        return bytes_of(_objects(piece.rows.schema.names, piece.rows.columns, "}\n"))

    job.write_pieces(file, job.schema.names, convert)


def _objects(names: list[str], columns: list[pa.Array], end: str) -> pa.Array:
    keys = [("," if place else "{") + json.dumps(name, ensure_ascii=False) + ":" for place, name in enumerate(names)]
    texts: list[pa.Array] = []
    for kind, neighbours in groupby(columns, lambda column: column.type):
        alike = list(neighbours)
        texts += map(_json, [pa.concat_arrays(alike)] if is_number(kind) else alike)  # One call for many short ones.
    key_data, key_offsets = buffers_of(pa.array([*keys, end], TEXT))
    data, offsets = buffers_of(pa.concat_arrays(texts) if len(texts) > 1 else texts[0])
    rows = len(columns[0])
    out, ends = np.empty(offsets[-1] - offsets[0] + rows * key_offsets[-1], np.uint8), np.zeros(rows + 1, np.int64)
    _interleave(key_data, key_offsets, data, offsets, out, ends)
    return from_buffers(TEXT, ends, out)


@kernel
def _interleave(keys: Bytes, key_offsets: Ints, data: Bytes, offsets: Ints, out: Bytes, ends: Ints) -> None:
    """`data` has the values column after column, and `keys` what stands before each column and after the last."""
    at, rows, columns = 0, len(ends) - 1, len(key_offsets) - 2
    for row in range(rows):
        for column in range(columns):
            at = append_bytes(out, at, keys, key_offsets[column], key_offsets[column + 1])
            at = append_bytes(out, at, data, offsets[column * rows + row], offsets[column * rows + row + 1])
        ends[row + 1] = at = append_bytes(out, at, keys, key_offsets[columns], key_offsets[columns + 1])


def _json(values: pa.Array) -> pa.Array:
    texts = _unless_null(values)
    return pc.if_else(values.is_valid(), texts, pa.scalar("null", TEXT)) if values.null_count else texts


def _unless_null(values: pa.Array) -> pa.Array:
    kind = values.type
    if types.is_large_string(kind):
        return _quoted(values)
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        return values.cast(TEXT)
    if types.is_floating(kind):
        return _floats(values, np.arange(len(values) + 1))
    if types.is_map(kind):
        return _unless_null(values.cast(pa.large_list(pa.struct([kind.key_field, kind.item_field]))))
    if is_list(kind):
        items, offsets = values.flatten(), offsets_of(values)
        if types.is_integer(items.type) and not items.null_count:
            return joined("[", joined_integers(items, offsets, ","), "]")
        if types.is_floating(items.type) and not items.null_count:
            return joined("[", _floats(items, offsets), "]")
        return joined("[", joined_lists(_json(items), offsets, ","), "]")
    if types.is_struct(kind):
        return _objects(kind.names, values.flatten(), "}") if kind.names else pa.array(["{}"] * len(values), TEXT)
    if types.is_large_binary(kind) or types.is_binary(kind) or types.is_fixed_size_binary(kind):
        return joined('"', pa.array([base64.b64encode(value or b"") for value in values.to_pylist()], TEXT), '"')
    if types.is_duration(kind):
        return joined('"', values.cast(TEXT), f' {kind.unit}"')
    try:
        texts = values.cast(TEXT)
    except pa.ArrowException:
        raise GristmillError(f"JSON cannot hold {type_name(kind)}. Leave that column out, or use Parquet.") from None
    return _quoted(pc.replace_substring(texts, " ", "T") if types.is_timestamp(kind) else texts)


def _floats(values: pa.Array, offsets: Ints) -> pa.Array:
    """A whole one keeps its point, so that it is read as a float."""
    return joined_floats(values.to_numpy(zero_copy_only=False), offsets, ",", keep_point=True)


def _quoted(texts: pa.Array) -> pa.Array:
    data, offsets = buffers_of(texts)
    size = offsets[-1] - offsets[0] + 2 * len(texts) + LONGEST_ESCAPE * _count_escaped(data, offsets[0], offsets[-1])
    out, ends = np.empty(size, np.uint8), np.zeros(len(offsets), np.int64)
    _quote(data, offsets, ESCAPES, out, ends)
    return from_buffers(TEXT, ends, out)


@inlined
def _next_escaped(data: Bytes, at: int, stop: int) -> int:
    while at < stop and at + BLOCK <= len(data):
        marks = in_range(data, at, QUOTE, QUOTE) | in_range(data, at, BACKSLASH, BACKSLASH)
        found = marks | in_range(data, at, 0, SPACE - 1)
        if found:
            return min(at + int(lowest_bit(found)), stop)
        at += BLOCK
    while at < stop and data[at] >= SPACE and data[at] != QUOTE and data[at] != BACKSLASH:
        at += 1
    return min(at, stop)


@kernel
def _count_escaped(data: Bytes, start: int, stop: int) -> int:
    count, at = 0, _next_escaped(data, start, stop)
    while at < stop:
        count, at = count + 1, _next_escaped(data, at + 1, stop)
    return count


@kernel
def _quote(data: Bytes, offsets: Ints, escapes: Bytes, out: Bytes, ends: Ints) -> None:
    filled = 0
    for row in range(len(offsets) - 1):
        out[filled] = QUOTE
        filled, at, stop = filled + 1, offsets[row], offsets[row + 1]
        while at < stop:
            escaped = _next_escaped(data, at, stop)
            filled, at = append_bytes(out, filled, data, at, escaped), escaped + 1
            if escaped < stop:
                filled = append_bytes(out, filled, escapes[data[escaped]], 0, escapes[data[escaped], LONGEST_ESCAPE])
        out[filled] = QUOTE
        filled += 1
        ends[row + 1] = filled
