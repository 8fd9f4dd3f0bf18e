"""CSV and TSV. Cells are read as text, and a column takes another type only where nothing is lost."""

import codecs
import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError, counted
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import GuessFailedError
from gristmill.flow.types import is_number, whole
from gristmill.native.arrow_buffers import from_buffers
from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.files import read_failure
from gristmill.sources.format import UnclearStartError
from gristmill.sources.formats import csv_numbers as numbers
from gristmill.sources.formats import csv_records
from gristmill.sources.formats.csv_layout import MISSING_WORDS, Layout, find_layout, total_row
from gristmill.sources.records import Footer, Parser, RecordFormat
from gristmill.sources.tables import TableFormat

TEXT = pa.large_string()
# Field metadata.
FIT, READING, EXAMPLE = b"fit", b"reading", b"example"
SEMICOLONS = b"semicolons"  # Spreadsheets write them where the comma is the decimal mark.
UNNAMED = b"unnamed"

PLAIN_READINGS = (numbers.EMPTY, numbers.BOOLEAN, numbers.WORDS, numbers.INTEGER)
READINGS_BY_MARK = {
    ".": (numbers.POINT, numbers.GROUPED_INTEGER, numbers.GROUPED),
    ",": (numbers.COMMA_INTEGER, numbers.COMMA),
}
CELLS_AT_ONCE = 1 << 17  # The columns of a wide table are short, and are converted together.
FORCED = 1 << 16  # Beside a reading that not all values have.
NO_QUOTING = "If quotes are plain text in this file, give quoted=False."
QUOTE_PROBLEMS = {
    csv_records.STRAY_QUOTE: f'A cell goes on after its closing quote. Write a quote in a cell as "". {NO_QUOTING}',
    csv_records.OPEN_QUOTE: f"A quote is opened and never closed. Close it, or remove it. {NO_QUOTING}",
}


class Csv(TableFormat, RecordFormat):
    takes = ("types", "encoding", "skip_rows", "names", "header", "delimiter", "decimal", "quoted")
    may_enter = False
    head_lines = 2
    usual_delimiter = ","

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        layout = find_layout(head, name, line, self.options, self.usual_delimiter)
        places = {name or f"column_{place}": place for place, name in enumerate(layout.names)}
        try:
            if len(places) < len(layout.names):
                raise GristmillError("A column has no name. Give it one, or use names=[...] and header=True.")
            wanted = {places[column]: column for column in (self.wanted(list(places)) if places else ())}
        except GristmillError as error:
            raise UnclearStartError(name, line + 1 + layout.title_lines, str(error)) from None
        return _CsvParser(layout, wanted), layout.start

    def concat(self, parts: list[Rows]) -> Rows:
        known = _spellings(name for part in parts for name in part.table.column_names)
        return super().concat([replace(part, table=_respelled(part.table, known)) for part in parts])

    def summarise(self, table: pa.Table) -> pa.Schema:
        fields = []
        for field, column in zip(table.schema, table.columns, strict=True):
            fit = numbers.fit_of(cells := _without_missing(whole(column), self.declared(field.name)))
            doubtful = fit & numbers.COMMA and not fit & numbers.INTEGER
            marked = cells.filter(pc.match_substring_regex(cells, "[.,]")) if doubtful else []
            found = {FIT: str(fit), **({EXAMPLE: marked[0].as_py()} if len(marked) else {})}
            fields.append(field.with_metadata((field.metadata or {}) | found))
        return pa.schema(fields)

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        merged: dict[str, dict[bytes, bytes]] = {}
        for summary in summaries:
            for name, field in zip(_as_known(summary.names, _spellings(merged)), summary, strict=True):
                new = field.metadata
                seen = merged.get(name, new)
                merged[name] = new | seen | {FIT: b"%d" % (int(seen[FIT]) & int(new[FIT]))}
        return pa.schema(pa.field(name, TEXT, metadata=found) for name, found in merged.items())

    def decide(self, merged: pa.Schema) -> pa.Schema:
        """A column that leaves the decimal mark open follows those that do not."""
        choices = [self._choices(field) for field in merged]
        shown = {_sure_mark(field, choice) for field, choice in zip(merged, choices, strict=True)} - {None}
        mark = self.options.decimal or (shown.pop() if len(shown) == 1 else None)
        fields = []
        for field, choice in zip(merged, choices, strict=True):
            reading = self._reading(field, choice, mark)
            left_out = {UNNAMED: b""} if reading == numbers.EMPTY and UNNAMED in field.metadata else {}
            fields.append(field.with_metadata({READING: str(reading), **left_out}))
        return pa.schema(fields)

    def _choices(self, field: pa.Field) -> dict[str, int]:
        """The column's reading under each decimal mark that suits it, or under "" if the mark does not matter."""
        fit, declared = int(field.metadata[FIT]), self.declared(field.name)
        if declared is not None and not is_number(declared):
            return {"": 0}
        if plain := [bit for bit in PLAIN_READINGS if fit & bit]:
            return {"": plain[0]}
        if fit & numbers.POINT and fit & numbers.COMMA and EXAMPLE not in field.metadata:
            return {"": numbers.POINT}
        return {mark: bit for mark, bits in READINGS_BY_MARK.items() for bit in reversed(bits) if fit & bit}

    def _reading(self, field: pa.Field, choices: dict[str, int], mark: str | None) -> int:
        if "" in choices:
            return choices[""]
        own = None if self.options.decimal else _sure_mark(field, choices)
        if choices.get(".") == numbers.POINT and not self.options.decimal and SEMICOLONS not in field.metadata:
            return numbers.POINT
        if own or mark in choices or self.options.decimal or not choices:
            # The values of a declared column that fit no reading fail one by one, and the others must be read right.
            forced = READINGS_BY_MARK[mark][-1] | FORCED if mark and self.declared(field.name) is not None else 0
            return choices.get(own or mark or "", forced)
        raise GristmillError(
            f"The column {field.name!r} holds values such as {field.metadata[EXAMPLE].decode()!r}, which can be read "
            'in more than one way. Give the decimal mark, decimal="," or decimal="."; '
            f'or keep the text with types={{"{field.name}": "string"}}.'
        )

    def typed(self, table: pa.Table, summary: pa.Schema) -> pa.Table:
        names = table.column_names
        names = names if names == summary.names else _as_known(names, _spellings(summary.names))
        given = dict(zip(names, table.columns, strict=True))
        columns: dict[str, pa.Array] = {}
        for (reading, declared, left_out), alike in self._alike.items():
            at_once = max(1, CELLS_AT_ONCE // (len(table) or 1)) if reading else 1
            for group in (alike[start : start + at_once] for start in range(0, len(alike), at_once)):
                parts = [whole(given.pop(name)) if name in given else pa.nulls(len(table), TEXT) for name in group]
                cells = _without_missing(pa.concat_arrays(parts) if len(parts) > 1 else parts[0], declared)
                converted = csv_records.in_columns(self._converted(cells, reading, declared), len(group))
                columns.update(() if left_out else zip(group, converted, strict=True))
        if given:
            raise GuessFailedError
        names = [name for name in summary.names if name in columns]
        return pa.Table.from_arrays([columns[name] for name in names], names)

    @functools.cached_property
    def _alike(self) -> dict[tuple[int, pa.DataType | None, bool], list[str]]:
        """The columns by their reading, their declared type, and whether they are left out."""
        alike = defaultdict(list)
        for field in self.summary or ():
            found = field.metadata
            alike[int(found[READING]), self.declared(field.name), UNNAMED in found].append(field.name)
        return alike

    def _converted(self, cells: pa.Array, reading: int, declared: pa.DataType | None) -> pa.Array:
        """To a declared type it is `TableFormat` that casts, and records the values that do not fit."""
        if (not reading) if declared is None else declared in (TEXT, pa.large_binary()):
            return cells
        converted = numbers.converted(cells, reading) if 0 < reading < FORCED else None
        if converted is None and 0 < reading < FORCED:
            raise GuessFailedError
        if declared is not None and (converted is None or converted.type == TEXT):
            return numbers.plain(cells, reading)
        return converted


class Tsv(Csv):
    usual_delimiter = "\t"


def _without_missing(cells: pa.Array, declared: pa.DataType | None) -> pa.Array:
    """Where the user has said that they are not text, NA and the like mean that there is no value."""
    if declared is None or declared in (TEXT, pa.large_binary()):
        return cells
    missing = [*MISSING_WORDS, *(() if pa.types.is_floating(declared) else ("nan", "NaN"))]
    return pc.if_else(pc.is_in(pc.utf8_trim(cells, " \t"), pa.array(missing, TEXT)), pa.scalar("", TEXT), cells)


def _sure_mark(field: pa.Field, choices: dict[str, int]) -> str | None:
    """Without semicolons, 3,5 might as well be a list."""
    if list(choices) == ["."] or (list(choices) == [","] and SEMICOLONS in field.metadata):
        return next(iter(choices))
    return None


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """The first spelling of each name, since files saved by different people differ in letter case."""
    return {name.casefold(): name for name in reversed(list(names))}


def _as_known(names: list[str], known: dict[str, str]) -> list[str]:
    taken, result = set(names), []
    if taken <= set(known.values()) or not known:
        return names
    for name in names:
        usual = known.get(name.casefold(), name)
        result.append(name if usual in taken else usual)
        taken.add(usual)
    return result


def _respelled(table: pa.Table, known: dict[str, str]) -> pa.Table:
    return table.rename_columns(_as_known(table.column_names, known))


class _CsvParser(Parser):
    enterable = False

    def __init__(self, layout: Layout, wanted: dict[int, str]) -> None:
        self._layout, self._wanted = layout, wanted
        self.key = ascii((layout.dialect, layout.names, layout.header))
        self.skipped = layout.title_lines
        semicolons = {SEMICOLONS: b""} if layout.dialect.delimiter == ord(";") else {}
        self._schema = pa.schema(
            pa.field(column, TEXT, metadata=semicolons | ({} if layout.names[place] else {UNNAMED: b""}))
            for place, column in wanted.items()
        )

    def next_cut(self, data: Bytes, start: int) -> int | None:
        return csv_records.next_record(data, start, self._layout.dialect)

    def start_in(self, head: Bytes) -> int | None:
        header, dialect = self._layout.header, self._layout.dialect
        if not header or self.skipped or dialect != csv_records.Dialect(dialect.delimiter):
            return None
        start = head[: len(header) + 2].tobytes()
        ends = (len(header + end) for end in (b"\r\n", b"\n") if start.startswith(header + end))
        return next(ends, None)

    def footer(self, data: Bytes) -> Footer:
        start = total_row(data, self._layout)
        return Footer(len(data)) if start is None else Footer(start, skipped=1)

    def parse(self, data: Bytes, name: str) -> Rows:
        dialect, names = self._layout.dialect, self._layout.names
        records = csv_records.scan(data, dialect)
        sound, blank = records.widths == (len(names) or None), records.widths == csv_records.BLANK
        headers = self._repeated_headers(data, records)
        sound[headers] = False
        chosen = np.flatnonzero(sound)
        cells = csv_records.cells_of(data, dialect, records, chosen, list(self._wanted)).view(TEXT)
        table = pa.Table.from_arrays(csv_records.in_columns(cells, len(self._wanted)), schema=self._schema)
        failures = [
            read_failure(name, self._problem(int(records.widths[record])), int(records.lines[record]))
            for record in np.setdiff1d(np.flatnonzero(~sound & ~blank), headers, assume_unique=True)
        ]
        rows = Rows(table, Origins.in_file(name, records.lines[chosen]), failures=failures)
        rows.span = int(records.lines[-1]) - 1
        return lines.without_invalid(rows, data).counting(blank_lines=blank.sum(), repeated_headers=len(headers))

    def _problem(self, width: int) -> str:
        layout = self._layout
        return QUOTE_PROBLEMS.get(width) or (
            f"The row has {counted(width, 'cell')}, and the table has {len(layout.names)}. "
            f"Add the cells that are missing, or quote those that hold {chr(layout.dialect.delimiter)!r}."
        )

    def _repeated_headers(self, data: Bytes, records: csv_records.Records) -> np.ndarray:
        """Tables that were joined with `cat` repeat their header. In one column, that could as well be data."""
        header = self._layout.header
        if not header or len(self._layout.names) < 2:
            return np.empty(0, np.int64)
        written = [mark + header + end for mark in (b"", codecs.BOM_UTF8) for end in (b"\n", b"\r\n", b"\r", b"")]
        firsts = data.take(records.starts[:-1])
        alike = np.flatnonzero((firsts == header[0]) | (firsts == codecs.BOM_UTF8[0]))
        alike = alike[np.isin(records.starts[alike + 1] - records.starts[alike], [len(line) for line in written])]
        candidates = from_buffers(pa.large_binary(), records.starts, data).take(alike)
        found = pc.is_in(candidates, pa.array(written, pa.large_binary()))
        repeated: np.ndarray = alike[found.to_numpy(zero_copy_only=False)]
        return repeated
