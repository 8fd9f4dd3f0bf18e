"""CNTK's text format. A row is a sequence, and each stream is a column.

A stream with several samples in any sequence is a list of samples. Sparse samples stay `indices` and `values`.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, folded
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import GuessFailedError
from gristmill.flow.types import ROLE
from gristmill.native.arrow_buffers import read_only
from gristmill.native.indexing import Bytes, Ints, edges_of
from gristmill.sources import lines
from gristmill.sources.files import new_bytes, read_failure
from gristmill.sources.formats import ctf_scan
from gristmill.sources.formats.ctf_scan import DENSE, EMPTY, NO_ID, SPARSE, Scanned
from gristmill.sources.records import Parser, RecordFormat
from gristmill.sources.tables import TableFormat

SIZE = ROLE + b".size"
VALUES, INDICES = pa.large_list(pa.float32()), pa.large_list(pa.int32())
SAMPLE = pa.struct([("indices", INDICES), ("values", VALUES)])
DECLARATION = re.compile(r"(dense|sparse)\[([1-9]\d*)\]")
LINE_WITH_ID = re.compile(rb"[\r\n][ \t]*(\d+)[ \t|]")
FIRST_DATA_LINE = re.compile(rb"(?m)^[ \t]*(\d*)[ \t]*(?:\|#[^|\n]*)*\|[^#]")
RIGHT_FORM = "The form is: |features 1 2 |labels 0 1, with a bar directly before each name."
PROBLEMS = {
    ctf_scan.NO_BAR: f"The line starts with neither a sequence id nor a bar. {RIGHT_FORM}",
    ctf_scan.NO_NAME: f"A bar has no name directly after it. {RIGHT_FORM}",
    ctf_scan.BAD_NUMBER: "A value is not a float32 or index:value. Put spaces between values, and |# before comments.",
    ctf_scan.MIXED: "A stream mixes plain numbers with index:value pairs. Use one kind.",
    ctf_scan.REPEATED: "A stream stands twice on the line. Give each sample a line, and those lines one sequence id.",
    ctf_scan.TOO_MANY: f"There are more than {ctf_scan.MOST_STREAMS} streams. Check that the file is CNTK text.",
}


class Shape(NamedTuple):
    kind: int
    size: int
    is_sequence: bool

    @classmethod
    def of(cls, field: pa.Field) -> "Shape":
        return cls(*map(int, field.metadata[b"shape"].split()))  # type: ignore[arg-type]

    def field(self, name: str) -> pa.Field:
        return pa.field(name, pa.null(), metadata={b"shape": " ".join(str(int(part)) for part in self)})


class Ctf(TableFormat, RecordFormat):
    takes = ("types", "encoding", "skip_rows")

    def declared_types(self) -> Mapping[str, Any]:
        return {}

    def declared_streams(self) -> dict[str, Shape]:
        declared = {}
        for name, text in (self.options.types or {}).items():
            if not (match := DECLARATION.fullmatch(str(text))):
                raise GristmillError(
                    f'Declare the stream {name!r} as "dense[784]" or "sparse[10000]", not as {text!r}.'
                )
            declared[folded(name)] = Shape(DENSE if match[1] == "dense" else SPARSE, int(match[2]), False)
        return declared

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        first = FIRST_DATA_LINE.search(head.data)
        return _CtfParser(bool(first and first[1]), self.declared_streams()), 0

    def summarise(self, table: pa.Table) -> pa.Schema:
        return pa.schema(_shape_of(table[name].combine_chunks()).field(name) for name in table.column_names)

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        merged: dict[str, Shape] = {}
        for field in (field for summary in summaries for field in summary):
            new = Shape.of(field)
            old = merged.get(field.name, new)
            merged[field.name] = Shape(old.kind | new.kind, max(old.size, new.size), old.is_sequence or new.is_sequence)
        return pa.schema(shape.field(name) for name, shape in merged.items())

    def decide(self, merged: pa.Schema) -> pa.Schema:
        declared, fields = self.declared_streams(), []
        for field in merged:
            found = Shape.of(field)
            if found.kind == DENSE | SPARSE:
                raise GristmillError(
                    f"The stream {field.name!r} is dense on some lines and sparse on others. Declare it, as in "
                    f'types={{"{field.name}": "sparse[{found.size}]"}}, to have the wrong lines named.'
                )
            fields.append(
                declared.get(folded(field.name), found)._replace(is_sequence=found.is_sequence).field(field.name)
            )
        return pa.schema(fields)

    def finish(self, rows: Rows) -> Rows:
        """A line that was cut short looks like one that leaves out its zeros, so they are counted."""
        sizes = {
            folded(field.name): shape.size for field in self.summary or () if (shape := Shape.of(field)).kind == DENSE
        }
        for name, column in zip(rows.table.column_names, rows.table.columns, strict=True):
            for chunk in column.chunks if folded(name) in sizes else ():
                rows = rows.counting(
                    padded_samples=(_lengths(chunk.flatten().field("values")) < sizes[folded(name)]).sum()
                )
        return super().finish(rows)

    def typed(self, table: pa.Table, summary: pa.Schema) -> pa.Table:
        if not self.merge([summary, self.summarise(table)]).equals(summary, check_metadata=True):
            raise GuessFailedError
        fields, columns, present = [], [], set(table.column_names)
        for field in summary:
            shape = Shape.of(field)
            raw = table[field.name].combine_chunks() if field.name in present else None
            columns.append(_finished(pa.nulls(len(table), pa.large_list(SAMPLE)) if raw is None else raw, shape))
            role = None if shape.kind == DENSE else {ROLE: b"sparse", SIZE: str(shape.size)}
            fields.append(pa.field(field.name, columns[-1].type, metadata=role))
        return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _lengths(lists: pa.Array) -> Ints:
    return np.asarray(lists.value_lengths().fill_null(0))


def _shape_of(sequences: pa.Array) -> Shape:
    indices, values = sequences.flatten().flatten()
    widths, flat_indices = _lengths(values), np.asarray(indices.flatten())
    kind = SPARSE * bool(len(flat_indices)) | DENSE * bool(widths.sum() > len(flat_indices))
    size = flat_indices.max() + 1 if len(flat_indices) else widths.max(initial=0)
    return Shape(kind, int(size), bool(_lengths(sequences).max(initial=0) > 1))


def _finished(sequences: pa.Array, shape: Shape) -> pa.Array:
    samples, counts = sequences.flatten(), _lengths(sequences)
    if shape.kind == DENSE:
        values = samples.field("values")
        widths, flat = _lengths(values), np.asarray(values.flatten())
        if (widths < shape.size).any():  # A short sample is filled with zeros.
            given, flat = flat, np.zeros(len(widths) * shape.size, np.float32)
            flat.reshape(-1, shape.size)[np.arange(shape.size) < widths[:, np.newaxis]] = given
        samples = pa.FixedSizeListArray.from_arrays(flat, shape.size)
    if shape.is_sequence:
        return pa.LargeListArray.from_arrays(edges_of(counts), samples)
    return samples if counts.all() else samples.take(pa.array(counts.cumsum() - 1, mask=counts == 0))


class _CtfParser(Parser):
    def __init__(self, has_ids: bool, declared: dict[str, Shape]) -> None:
        self._has_ids, self._declared = has_ids, declared
        self.key = str(has_ids)

    def next_cut(self, data: Bytes, start: int) -> int | None:
        if not self._has_ids:
            return lines.next_line(data, start)
        found = LINE_WITH_ID.finditer(data.data, start)
        first = next(found, None)
        return next((line.start() + 1 for line in found if first and int(line[1]) != int(first[1])), None)

    def parse(self, data: Bytes, name: str) -> Rows:
        scanned, names = _scanned(read_only(data))
        problems = {
            int(line): PROBLEMS[scanned.line_kinds[line]]
            for line in np.flatnonzero(scanned.line_kinds > ctf_scan.BLANK)
        }
        by_stream = np.split(
            scanned.sample_streams.argsort(kind="stable"),
            np.bincount(scanned.sample_streams, minlength=len(names)).cumsum(),
        )
        streams = list(zip(names, by_stream, strict=False))
        problems |= self._against_declarations(scanned, streams)
        sequences = self._sequence_of_each_line(scanned)
        # A sequence with a bad line is left out whole, since its steps would no longer line up.
        kept = ~np.isin(sequences, sequences[list(problems)])[scanned.sample_lines]
        sample_sequences = sequences[scanned.sample_lines]
        starts_row = kept & (np.diff(sample_sequences, prepend=-1) != 0)
        rows_of_samples, count = starts_row.cumsum() - 1, int(starts_row.sum())
        columns = {}
        for stream_name, its_samples in streams:
            if len(samples := its_samples[kept[its_samples]]):
                offsets = edges_of(np.bincount(rows_of_samples[samples], minlength=count))
                columns[stream_name] = pa.LargeListArray.from_arrays(offsets, _samples(scanned, samples))
        failures = [read_failure(name, problem, line + 1) for line, problem in sorted(problems.items())]
        origins = Origins.in_file(name, scanned.sample_lines[starts_row] + 1)
        return Rows(pa.table(columns), origins, failures=failures, span=len(sequences))

    def _sequence_of_each_line(self, scanned: Scanned) -> Ints:
        ids = scanned.line_ids
        if not self._has_ids:
            return np.arange(len(ids))
        with_id = np.flatnonzero(ids != NO_ID)
        begins = np.zeros(len(ids), np.int64)
        begins[with_id] = np.diff(ids[with_id], prepend=NO_ID) != 0
        return begins.cumsum()

    def _against_declarations(self, scanned: Scanned, streams: list[tuple[str, Ints]]) -> dict[int, str]:
        problems = {}
        for name, samples in (stream for stream in streams if folded(stream[0]) in self._declared):
            kind, size, _ = self._declared[folded(name)]
            samples = samples[scanned.sample_kinds[samples] != EMPTY]
            reach = scanned.sample_ends[samples + 1] - scanned.sample_ends[samples]
            if kind == SPARSE and len(samples):
                spans = np.stack([scanned.sample_ends[samples], scanned.sample_ends[samples + 1]], axis=1)
                reach = np.maximum.reduceat(scanned.indices, spans.reshape(-1))[::2] + 1
            declaration = f"{'dense' if kind == DENSE else 'sparse'}[{size}]"
            for line in scanned.sample_lines[
                samples[(scanned.sample_kinds[samples] != kind) | (reach > size)]
            ].tolist():
                problems[line] = f"The sample of {name!r} does not fit {declaration}. Correct it, or types=."
        return problems


def _scanned(data: Bytes) -> tuple[Scanned, list[str]]:
    line_count, bars, numbers = lines.count_lines(data) + 1, ctf_scan.count_bars(data), len(data) // 2 + 1
    out = Scanned(
        line_ids=np.empty(line_count, np.int64),
        line_kinds=np.empty(line_count, np.int8),
        sample_lines=np.empty(bars, np.int64),
        sample_streams=np.empty(bars, np.int16),
        sample_kinds=np.empty(bars, np.int8),
        sample_ends=np.zeros(bars + 1, np.int64),
        values=new_bytes(4 * numbers).view(np.float32),
        indices=new_bytes(4 * numbers).view(np.int32),
        streams=np.empty((ctf_scan.MOST_STREAMS, 3), np.int64),
    )
    line_count, samples, streams = ctf_scan.scan(data, out)
    values = out.sample_ends[samples] + 1
    lengths = line_count, line_count, samples, samples, samples, samples + 1, values, values, streams
    out = Scanned(*(array[:length] for array, length in zip(cast(tuple[Any, ...], out), lengths, strict=True)))
    return out, [data[start:stop].tobytes().decode(errors="replace") for start, stop, _ in out.streams]


def _samples(scanned: Scanned, samples: Ints) -> pa.Array:
    """A dense sample has no indices."""
    starts = scanned.sample_ends[samples]
    lengths = scanned.sample_ends[samples + 1] - starts
    parts = []
    for source, counts in (
        (scanned.indices, lengths * (scanned.sample_kinds[samples] == SPARSE)),
        (scanned.values, lengths),
    ):
        offsets = edges_of(counts)
        target = new_bytes(4 * int(offsets[-1])).view(np.int32)
        ctf_scan.gather(source.view(np.int32), starts, counts, offsets, target)
        parts.append(pa.LargeListArray.from_arrays(offsets, target.view(source.dtype)))
    return pa.StructArray.from_arrays(parts, fields=list(SAMPLE))
