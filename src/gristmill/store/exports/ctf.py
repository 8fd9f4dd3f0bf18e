"""CNTK's text format. A column is a stream, and a row is a sequence with a line for each of its samples."""

import re
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gristmill.errors import GristmillError
from gristmill.flow.arrays import SPARSE, first_missing
from gristmill.flow.types import check_distinct, has_role, is_number, type_name
from gristmill.native.float_texts import joined_floats
from gristmill.native.indexing import Ints, edges_of, expand
from gristmill.store.exports.job import Job, Piece
from gristmill.store.exports.texts import TEXT, bytes_of, joined, joined_integers, joined_lists, offsets_of
from gristmill.store.refusing import refuse_row
from gristmill.store.tokens import IDS, LABELS

MOST_CLASSES = 100_000
NOT_IN_A_NAME = re.compile(r"[\x00-\x20|]|^#|^$")


def write(job: Job, file: BinaryIO) -> None:
    streams = [_Stream(job, field) for field in job.schema]
    check_distinct([stream.name for stream in streams])

    def convert(piece: Piece) -> Any:
        made = [stream.samples(piece) for stream in streams]
        heights = np.maximum.reduce([counts for _, counts in made])
        if not heights.all():
            row = piece.first + int(heights.argmin())
            refuse_row(job.view, row, "has no sample, so CNTK text would not show it", "Leave it out with .filter.")
        lines = edges_of(heights)
        parts = [_on_lines(texts, counts, lines) for texts, counts in made]
        if any(stream.is_sequence for stream in streams):
            parts.insert(0, pa.array((piece.first + np.arange(len(heights))).repeat(heights)).cast(TEXT))
        else:
            parts[0] = pc.ascii_ltrim(parts[0], " ")
        return bytes_of(joined(*parts, "\n"))

    job.write_pieces(file, job.schema.names, convert)


def _on_lines(samples: pa.Array, counts: Ints, lines: Ints) -> pa.Array:
    """A row's samples stand on its first lines."""
    if len(samples) == lines[-1]:
        return samples
    places = np.full(lines[-1], -1)
    places[expand(lines[:-1], counts)] = np.arange(len(samples))
    return samples.take(pa.array(places, mask=places < 0)).fill_null("")


class _Stream:
    def __init__(self, job: Job, field: pa.Field) -> None:
        self._job, self._column = job, field.name
        self.name = NOT_IN_A_NAME.sub("_", field.name)
        self.is_sequence = types.is_large_list(field.type)
        kind = field.type.value_type if self.is_sequence else field.type
        if has_role(field, SPARSE):
            self._spell = _sparse
        elif field.name == IDS and types.is_integer(kind):
            self._spell = _one_hot
        elif types.is_large_string(kind) and (classes := _classes(job, field.name)) is not None:
            known = pa.array(classes, TEXT)
            self._spell = lambda samples: _one_hot(pc.index_in(samples, known))
        else:
            self._spell = _dense
            while types.is_fixed_size_list(kind):
                kind = kind.value_type
            if not (is_number(kind) or types.is_boolean(kind)):
                raise GristmillError(
                    f"CNTK text holds numbers, arrays of one shape, up to {MOST_CLASSES:,} classes and sequences of "
                    f"these, but {field.name!r} holds {type_name(field.type)}. List the columns to write, classes "
                    "among them, with columns= (--columns)."
                )

    def samples(self, piece: Piece) -> tuple[pa.Array, Ints]:
        """The text of each, and how many each row has. A row whose value is None has none."""
        column = piece.rows.column(self._column)
        if self.is_sequence:
            samples, offsets = column.flatten(), offsets_of(column)
        else:
            samples, offsets = column.drop_null(), edges_of(column.is_valid().to_numpy(zero_copy_only=False))
        bad = first_missing(samples)
        texts = self._spell(samples) if bad is None else None
        if bad is None and any(map(bytes(bytes_of(texts)).__contains__, b"nN")):  # As in NaN and Infinity.
            bad = pc.match_substring(texts, "n", ignore_case=True).index(True).as_py()
        if bad is not None:
            row = piece.first + int(offsets.searchsorted(bad, "right")) - 1
            problem = f"has a missing or infinite number in the column {self._column!r}, which CNTK text cannot hold"
            refuse_row(self._job.view, row, problem, "Replace it with .map, or .filter it out.")
        return joined(f" |{self.name} ", texts), np.diff(offsets)


def _classes(job: Job, column: str) -> list[Any] | None:
    """None for free text, of which class numbers would keep nothing."""
    classes = job.classes(column)
    meant = job.chosen is not None or column in LABELS or 2 * len(classes) <= len(job.view.whole())
    return classes if meant and len(classes) <= MOST_CLASSES else None


def _one_hot(samples: pa.Array) -> pa.Array:
    return joined(samples.cast(TEXT), ":1")


def _sparse(samples: pa.Array) -> pa.Array:
    indices, values = samples.field("indices"), samples.field("values")
    pairs = joined(indices.flatten().cast(TEXT), ":", _dense(values.flatten()))
    return joined_lists(pairs, offsets_of(indices), " ")


def _dense(samples: pa.Array) -> pa.Array:
    values, size = samples, 1
    while types.is_fixed_size_list(values.type):
        values, size = values.flatten(), size * values.type.list_size
    offsets = np.arange(len(samples) + 1) * size
    if types.is_floating(values.type):
        return joined_floats(values.to_numpy(), offsets, " ")
    return joined_integers(values.cast(pa.uint8()) if types.is_boolean(values.type) else values, offsets, " ")
