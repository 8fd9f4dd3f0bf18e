"""CSV and TSV. Cells are read as text, and a column takes another type only where nothing is lost."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.splits import GuessFailedError
from gristmill.flow.types import is_number
from gristmill.native.bytes import Bytes
from gristmill.sources import lines
from gristmill.sources.files import read_failure
from gristmill.sources.formats import csv_numbers as numbers
from gristmill.sources.formats import csv_records
from gristmill.sources.formats.csv_layout import Layout, find_layout
from gristmill.sources.records import Parser, RecordFormat
from gristmill.sources.tables import TableFormat, arrow_type

# Field metadata.
FIT, READING, EXAMPLE = b"fit", b"reading", b"example"
SEMICOLONS = b"semicolons"  # Spreadsheets write them where the comma is the decimal mark.
UNNAMED = b"unnamed"

POINT_READINGS = (numbers.POINT, numbers.GROUPED_INTEGER, numbers.GROUPED)
COMMA_READINGS = (numbers.COMMA_INTEGER, numbers.COMMA)
QUOTE_PROBLEMS = {
    csv_records.STRAY_QUOTE: 'A quoted cell goes on after its closing quote. Write a quote inside a cell as "".',
    csv_records.OPEN_QUOTE: "A quote is opened and never closed. Close it, or remove it.",
}


class Csv(TableFormat, RecordFormat):
    takes = ("types", "encoding", "skip_rows", "names", "header", "delimiter", "decimal")
    enterable = False
    usual_delimiter = ","

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        layout = find_layout(head, name, line, self.options, self.usual_delimiter)
        names = [name or f"column_{place}" for place, name in enumerate(layout.names)]
        try:
            wanted = self.wanted(names) if names else []
        except GristmillError as error:
            raise GristmillError(f"{name}: {error}") from None
        return _CsvParser(layout, {names.index(column): column for column in wanted}), layout.start

    def concat(self, parts: list[Rows]) -> Rows:
        known = _spellings(name for part in parts for name in part.table.column_names)
        return Rows.concat([replace(part, table=_respelled(part.table, known)) for part in parts])

    def summarise(self, table: pa.Table) -> pa.Schema:
        fields = []
        for field, column in zip(table.schema, table.columns, strict=True):
            fit = numbers.fit_of(column)
            marked = column.filter(pc.match_substring_regex(column, "[.,]")) if _is_doubtful(fit) else []
            found = {FIT: str(fit), **({EXAMPLE: marked[0].as_py()} if len(marked) else {})}
            fields.append(field.with_metadata((field.metadata or {}) | found))
        return pa.schema(fields)

    def merge(self, summaries: list[pa.Schema]) -> pa.Schema:
        merged: dict[str, pa.Field] = {}
        for summary in summaries:
            for field in _respelled(summary.empty_table(), _spellings(merged)).schema:
                seen = merged.setdefault(field.name, field)
                fit = int(seen.metadata[FIT]) & int(field.metadata[FIT])
                merged[field.name] = seen.with_metadata(field.metadata | seen.metadata | {FIT: str(fit)})
        return pa.schema(merged.values())

    def decide(self, merged: pa.Schema) -> pa.Schema:
        fields = []
        for field in merged:
            reading = self._reading(field)
            left_out = {UNNAMED: b""} if reading == numbers.EMPTY and UNNAMED in field.metadata else {}
            fields.append(field.with_metadata({READING: str(reading), **left_out}))
        return pa.schema(fields)

    def _declared(self, name: str) -> pa.DataType | None:
        kinds = (kind for asked, kind in self.declared_types().items() if asked.casefold() == name.casefold())
        return next((arrow_type(name, kind) for kind in kinds), None)

    def _reading(self, field: pa.Field) -> int:
        fit, semicolons, mark = int(field.metadata[FIT]), SEMICOLONS in field.metadata, self.options.decimal
        declared = self._declared(field.name)
        if declared is not None and not is_number(declared):
            return 0
        if plain := next((bit for bit in (numbers.EMPTY, numbers.BOOLEAN, numbers.INTEGER) if fit & bit), 0):
            return plain
        point, comma = (next((bit for bit in bits if fit & bit), 0) for bits in (POINT_READINGS, COMMA_READINGS))
        if mark:
            return point if mark == "." else comma or numbers.COMMA * (declared is not None)
        if not comma or (point == numbers.POINT and not (semicolons and EXAMPLE in field.metadata)):
            return point
        if semicolons and not point:
            return comma
        example = field.metadata.get(EXAMPLE, b"1,234").decode()
        raise GristmillError(
            f"The column {field.name!r} holds values such as {example!r}, which can be read in more than one way. "
            f'Give the decimal mark, decimal="," or decimal="."; or keep the text with types={{"{field.name}": "string"}}.'
        )

    def typed(self, table: pa.Table, summary: pa.Schema) -> pa.Table:
        table = _respelled(table, _spellings(summary.names))
        present = set(table.column_names)
        if not present <= set(summary.names):
            raise GuessFailedError
        columns = {}
        for field in summary:
            column = (
                table[field.name] if field.name in present else pa.chunked_array([pa.nulls(len(table), field.type)])
            )
            column = self._converted(column, int(field.metadata[READING]), self._declared(field.name))
            if UNNAMED not in field.metadata:
                columns[field.name] = column
        return pa.table(columns)

    def _converted(self, column: pa.ChunkedArray, reading: int, declared: pa.DataType | None) -> pa.ChunkedArray:
        wanted = reading | numbers.BARE | (numbers.GROUPED | numbers.COMMA) * (reading > numbers.POINT)
        fit = numbers.fit_of(column, wanted) if reading else 0
        forced = declared is not None and self.options.decimal == ","
        if reading and not fit & reading and not forced:
            raise GuessFailedError
        if declared is not None:  # `TableFormat` casts it, and records the values that do not fit.
            is_text = pa.types.is_large_string(declared) or pa.types.is_large_binary(declared)
            return column if is_text else numbers.plain(column, reading, numbers.MISSING_WORDS)
        if reading in (0, numbers.EMPTY):
            return column
        bare = fit & numbers.BARE and reading <= numbers.POINT
        return (column if bare else numbers.plain(column, reading, [""])).cast(numbers.type_for(reading))


class Tsv(Csv):
    usual_delimiter = "\t"


def _is_doubtful(fit: int) -> bool:
    return bool(fit & numbers.COMMA and not fit & numbers.INTEGER)


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """The first spelling of each name, since files saved by different people differ in letter case."""
    return {name.casefold(): name for name in reversed(list(names))}


def _respelled(table: pa.Table, known: dict[str, str]) -> pa.Table:
    own = set(table.column_names)
    return table.rename_columns(
        [name if (usual := known.get(name.casefold(), name)) in own else usual for name in table.column_names]
    )


class _CsvParser(Parser):
    def __init__(self, layout: Layout, wanted: dict[int, str]) -> None:
        self._layout, self._wanted = layout, wanted
        self.key = ascii((layout.dialect, layout.names, layout.has_header))
        self.skipped = layout.title_lines

    def next_cut(self, data: Bytes, start: int) -> int | None:
        return csv_records.next_record(data, start, self._layout.dialect)

    def parse(self, data: Bytes, name: str) -> Rows:
        dialect, names = self._layout.dialect, self._layout.names
        records = csv_records.scan(data, dialect)
        sound, blank = records.widths == (len(names) or None), records.widths == csv_records.BLANK
        columns = csv_records.parse_cells(csv_records.only(data, records, sound), dialect, len(names), [*self._wanted])
        semicolons = {SEMICOLONS: b""} if dialect.delimiter == ord(";") else {}
        fields = [
            pa.field(column, pa.large_string(), metadata=semicolons | ({} if names[place] else {UNNAMED: b""}))
            for place, column in self._wanted.items()
        ]
        table = pa.Table.from_arrays([column.view(pa.large_string()) for column in columns], schema=pa.schema(fields))
        failures = [
            read_failure(name, self._problem(int(records.widths[record])), int(records.lines[record]))
            for record in np.flatnonzero(~sound & ~blank)
        ]
        origins = Origins.in_file(name, records.lines[:-1][sound])
        rows = Rows(table, origins, failures=failures, span=int(records.lines[-1]) - 1)
        return self._without_headers(lines.without_invalid(rows)).counting(blank_lines=blank.sum())

    def _problem(self, width: int) -> str:
        layout = self._layout
        return QUOTE_PROBLEMS.get(width) or (
            f"The row has {width} cells, and the table has {len(layout.names)} columns. "
            f"Add the cells that are missing, or quote those that hold {chr(layout.dialect.delimiter)!r}."
        )

    def _without_headers(self, rows: Rows) -> Rows:
        """Tables that were joined with `cat` repeat their header. In one column, that could as well be data."""
        repeated = np.full(len(rows), self._layout.has_header and len(self._wanted) > 1)
        for place, column in zip(self._wanted, rows.table.columns, strict=True):
            if repeated.any():
                repeated &= pc.equal(column, self._layout.names[place]).to_numpy()
        return (
            rows.take(np.flatnonzero(~repeated)).counting(repeated_headers=repeated.sum()) if repeated.any() else rows
        )
