"""What a table's first lines say: its dialect, any title above it, and its header."""

import contextlib
import functools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.native.bytes import TAB, Bytes
from gristmill.sources import lines
from gristmill.sources.formats import csv_numbers
from gristmill.sources.formats.csv_records import BLANK, NONE, Dialect, Records, only, parse_cells, scan
from gristmill.sources.options import Options

DELIMITERS = ",;\t|"
RECORDS_SAMPLED = 200
BYTES_FOR_THE_LIBRARY = 16 << 10
LONGEST_NAME = 200
MOST_TITLE_LINES = 20


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]  # "" for a column without one.
    start: int  # Of the first record of data.
    title_lines: int = 0
    has_header: bool = False


class _Sample:
    def __init__(self, head: Bytes, dialect: Dialect) -> None:
        self.head, self.dialect = head, dialect
        records = scan(head, dialect)
        whole = len(records.widths) - (len(head) > SPLIT_BYTES // 2 and len(records.widths) > 1)
        self.records = Records(records.starts, records.lines, records.widths[:whole])
        self.filled = np.flatnonzero(self.records.widths != BLANK)
        widths = self.records.widths[self.filled]
        counts = np.bincount(widths[widths > 0], minlength=2)
        self.width = max(1, len(counts) - 1 - int(counts[::-1].argmax())) if counts.any() else 1  # The usual one.
        self.wrong_quotes = int((widths < 0).sum())
        self.odd = int((widths != self.width).sum())

    def cells(self, record: int) -> list[str]:
        data = self.head[self.records.starts[record] : self.records.starts[record + 1]]
        columns = parse_cells(data, self.dialect, int(self.records.widths[record]))
        return [column[0].as_py().decode().strip() for column in columns]

    def columns_below(self, record: int) -> list[pa.Array]:
        kept = self.records.widths[: record + 1 + RECORDS_SAMPLED] == self.width
        kept[: record + 1] = False
        return parse_cells(only(self.head, self.records, kept), self.dialect, self.width)


def find_layout(head: Bytes, name: str, skipped: int, options: Options, usual_delimiter: str) -> Layout:
    sample = _best_sample(head, options.delimiter, usual_delimiter)
    if not len(sample.filled):
        return Layout(sample.dialect, list(options.names or ()), int(sample.records.starts[-1]))
    record = int(sample.filled[0])
    try:
        for titles, record in enumerate(sample.filled[: MOST_TITLE_LINES + 1].tolist()):  # noqa: B007
            if options.header is not None or not _is_title(sample, record):
                break
        place = _Place(name, skipped + int(sample.records.lines[record]))
        layout = _layout_from(sample, record, place, options)
    except UnicodeDecodeError as error:
        line = skipped + sample.records.lines[record]
        raise GristmillError(f"{name}:{line}: {lines.not_utf8(error.object[error.start])}") from None
    return layout._replace(title_lines=titles)


def _best_sample(head: Bytes, delimiter: str | None, usual: str) -> _Sample:
    start = head[:BYTES_FOR_THE_LIBRARY].tobytes()
    text = start[: start.rfind(b"\n") + 1 or None].decode(errors="replace") if len(start) < len(head) else None
    text = text or start.decode(errors="replace")
    best = _Sample(head, Dialect(ord(delimiter or usual)))
    first_line = re.split(r"[\r\n]", text.lstrip("\r\n"), maxsplit=1)[0]
    rivals = set() if delimiter else set(DELIMITERS) - {usual}
    doubtful = rivals & set(first_line if best.width > 1 and not best.odd else text)
    if (doubtful or best.wrong_quotes) and (found := _library_dialect(text, delimiter or DELIMITERS)):
        for dialect in Dialect(found.delimiter), found:
            rival = _Sample(head, dialect)
            plausible = rival.width > 1 and 2 * rival.odd <= len(rival.filled)
            if rival.odd < best.odd if dialect.delimiter == best.dialect.delimiter else plausible:
                best = rival
    if (
        best.wrong_quotes and best.dialect.delimiter == TAB
    ):  # Many such files have no quoting, and quotes in their text.
        best = min(best, _Sample(head, Dialect(TAB, NONE)), key=lambda sample: sample.odd)
    separator = chr(best.dialect.delimiter)
    if separator not in "\t " and 0 < first_line.count(separator) == first_line.count(f"{separator} "):
        padded = _Sample(head, best.dialect._replace(padded=True))
        best = padded if padded.odd <= best.odd and text.count(f"{separator} ") > text.count(separator) / 2 else best
    return best


@functools.lru_cache(maxsize=16)
def _library_dialect(text: str, delimiters: str) -> Dialect | None:
    import clevercsv

    with contextlib.suppress(clevercsv.Error):
        found = clevercsv.Detector().detect(text, delimiters=list(delimiters), method="consistency")
        if found and found.delimiter and found.delimiter in delimiters:
            quote = ord("'" if found.quotechar == "'" else '"')
            return Dialect(ord(found.delimiter), quote, ord("\\") if found.escapechar == "\\" else NONE)
    return None


def _is_title(sample: _Sample, record: int) -> bool:
    """One filled cell above a wider table. Above two columns it could be a header, unless something sets it apart."""
    widths = sample.records.widths
    if sample.width == 1 or widths[record] < 0 or record == sample.filled[-1]:
        return False
    cells = sample.cells(record)
    set_apart = widths[record + 1] == BLANK or cells[0].startswith("#") or cells[0] == "sep="
    return not any(cells[1:]) and (sample.width > 2 or bool(set_apart))


class _Place(NamedTuple):
    file: str
    line: int

    def error(self, message: str) -> GristmillError:
        return GristmillError(f"{self.file}:{self.line}: {message}")


def _layout_from(sample: _Sample, record: int, place: _Place, options: Options) -> Layout:
    if sample.records.widths[record] < 0:
        raise place.error("A quote in the first row is not closed where its cell ends. Correct it, or use skip_rows=.")
    cells, starts = sample.cells(record), sample.records.starts
    below = sample.columns_below(record)
    if sample.width == 1 and not options.delimiter and (strays := set(cells[0]) & set(DELIMITERS[1:])):
        raise place.error(f"The table's delimiter is unclear. Give it, such as delimiter={strays.pop()!r}.")
    if options.names or options.header is False:
        names = list(options.names or (f"column_{number}" for number in range(sample.width)))
        has_header = options.header
        if has_header is None:
            has_header = [cell.casefold() for cell in cells] == [name.strip().casefold() for name in names]
            if not has_header and _heads_numbers(cells, below):
                raise place.error(
                    f"The first row ({_shown(cells)}) looks like a header, and names= is for tables without one. "
                    "Add header=True to replace it, or header=False if it is data."
                )
        names = _fitted(names, sample, below)
        if len(names) != sample.width:
            raise place.error(
                f"names= has {len(names)} names, but the rows have {sample.width} cells. Give one for each."
            )
        return Layout(sample.dialect, names, int(starts[record + has_header]), has_header=has_header)
    names = _fitted(cells, sample, below) if len(below[0]) > (len(sample.filled) < 3) else cells
    if options.header is None:
        _check_header(names, sample, below, place)
    if (
        repeated := next((name for name in names if name and names.count(name) > 1), None)
        if len(set(names)) < len(names)
        else None
    ):
        raise place.error(f"Two columns are named {repeated!r}. Rename them with names=[...] and header=True.")
    return Layout(sample.dialect, names, int(starts[record + 1]), has_header=True)


def _fitted(names: list[str], sample: _Sample, below: list[pa.Array]) -> list[str]:
    """Some programs end the header with a delimiter, or all the other rows."""
    extra = below[len(names) :]
    if any(names[sample.width :]) or not all(_fit(column) & csv_numbers.EMPTY for column in extra):
        return names
    return names[: sample.width] + [""] * len(extra)


def _check_header(names: list[str], sample: _Sample, below: list[pa.Array], place: _Place) -> None:
    rows_agree = len(below[0]) > 1 and 2 * sample.odd < len(sample.filled)
    if (len(names) != sample.width and rows_agree) or (len(names) > 1 and not any(names[1:]) and len(below[0])):
        raise place.error(
            f"The first row ({_shown(names)}) does not name the {sample.width} cells of the rows below. If it is a "
            f"title, give skip_rows={place.line}. If it is the header, give header=True; or quote the cells that "
            f"hold {chr(sample.dialect.delimiter)!r}, or give another delimiter=."
        )
    repeats = [{*column.to_pylist()} for column in below]
    recurring = [name.encode() in values for name, values in zip(names, repeats, strict=False) if name]
    named_by_position = names[-len(names) + (not names[0]) :] == [*map(str, range(len(names) - (not names[0])))]
    numbers = any(name and _fit(pa.array([name], pa.large_binary())) & csv_numbers.NUMERIC for name in names)
    # When every name recurs, several tables have been joined with their headers.
    if (
        (numbers and not (named_by_position and len(names) > 3))
        or (any(recurring) and not all(recurring))
        or max(map(len, names)) > LONGEST_NAME
    ):
        raise place.error(
            f"The first row ({_shown(names)}) looks like data, not like a header. Name the columns with names=[...] "
            "(--names a,b,c); or give header=True if it is the header, or skip_rows= if it is a title."
        )


def _heads_numbers(cells: list[str], below: list[pa.Array]) -> bool:
    fits = [
        (_fit(pa.array([cell], pa.large_binary())), _fit(column)) for cell, column in zip(cells, below, strict=False)
    ]
    over_numbers = [own for own, rest in fits if rest & csv_numbers.NUMERIC and not rest & csv_numbers.EMPTY]
    return bool(over_numbers) and not any(over_numbers)


def _fit(column: pa.Array) -> int:
    return csv_numbers.fit_of(pa.chunked_array([column]))


def _shown(cells: list[str]) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:5]) + (", ..." if len(cells) > 5 else "")
