"""What stands around a table's rows: a title, the header, and a row of totals."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.format import UnclearStartError
from gristmill.sources.formats import csv_numbers as numbers
from gristmill.sources.formats.csv_dialect import DELIMITERS, Sample, best_sample
from gristmill.sources.formats.csv_records import BLANK, Dialect, cells_of, in_columns, scan
from gristmill.sources.options import Options

MISSING_WORDS = ("NA", "N/A", "#N/A", "n/a", "null", "NULL", "None", "?", "-", "")
MOST_TITLE_LINES = 20
MOST_WORDS_IN_A_NAME = 4
LONGEST_NAME = 60
ROWS_THAT_SHOW_A_KIND = 3
SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?(?:\r\n?|\n)')  # Excel's way to name the delimiter.
TOTAL_WORDS = "(?:grand )?total[es]?|totaal|sum(?:m[ae])?|gesamt(?:summe)?|Итого|合计|合計"
TOTAL_ROW = re.compile(rf'(?i)[ \t,;|"]*(?:{TOTAL_WORDS}):? *"?[,;\t|]'.encode())
LONGEST_TOTAL_ROW = 4096

Unclear = Callable[[str], UnclearStartError]


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]  # "" for a column without one.
    start: int  # Of the first record of data.
    title_lines: int = 0
    header: bytes = b""  # As it is written, without its line end.


def find_layout(head: Bytes, name: str, skipped: int, options: Options, usual_delimiter: str) -> Layout:
    if (named := SEPARATOR_LINE.match(head.data)) and named[1].isascii():
        options = replace(options, delimiter=options.delimiter or named[1].decode())
        layout = find_layout(head[named.end() :], name, skipped + 1, options, usual_delimiter)
        return layout._replace(start=layout.start + named.end(), title_lines=layout.title_lines + 1)
    sample = best_sample(head, options.delimiter, usual_delimiter, options.quoted)
    if not len(sample.filled):
        return Layout(sample.dialect, list(options.names or ()), 0)
    titles = 0
    try:
        while options.header is None and titles < MOST_TITLE_LINES and _is_title(sample, int(sample.filled[titles])):
            titles += 1
        record = int(sample.filled[titles])
        unclear = partial(UnclearStartError, name, skipped + int(sample.records.lines[record]))
        if sample.records.widths[record] < 0:
            raise unclear("A quote in the first row is not closed where its cell ends. Correct it, or use skip_rows=.")
        cells = sample.cells(record)
    except UnicodeDecodeError as error:
        line = skipped + int(sample.records.lines[sample.filled[titles]])
        raise UnclearStartError(name, line, lines.not_utf8(error.object[error.start])) from None
    if sample.width == 1 and not options.delimiter and not options.names and set(cells[0]) & set(DELIMITERS[1:]):
        stray = next(mark for mark in DELIMITERS[1:] if mark in cells[0])
        raise unclear(f"The table's delimiter is unclear. Give it, such as delimiter={stray!r}.")
    if options.names or options.header is False:
        names, has_header = _given_names(cells, sample, record, options, unclear)
    else:
        names, has_header = _own_names(cells, sample, record, options, unclear), True
    if len(set(names)) < len(names) and (repeated := [*(Counter(filter(None, names)) - Counter(set(names)))]):
        raise unclear(f"Two columns are named {repeated[0]!r}. Rename them with names=[...] and header=True.")
    if not has_header:  # Then what looked like a title is a row like any other.
        return Layout(sample.dialect, names, 0)
    start, stop = sample.records.starts[record : record + 2]
    return Layout(sample.dialect, names, int(stop), titles, head[start:stop].tobytes().rstrip(b"\r\n"))


def _is_title(sample: Sample, record: int) -> bool:
    """One filled cell above a wider table. Above two columns it could be a header, unless something sets it apart."""
    widths = sample.records.widths
    if sample.width == 1 or widths[record] < 0 or record == sample.filled[-1]:
        return False
    cells = sample.cells(record)
    if cells[0].startswith("# ") and widths[record] != sample.width:
        return True
    return not any(cells[1:]) and (sample.width > 2 or _is_set_apart(sample, record, cells))


def _is_set_apart(sample: Sample, record: int, cells: list[str]) -> bool:
    below = sample.records.widths[record + 1]
    return cells[0].startswith(("#", "```")) or below == BLANK or (below == 1 and sample.cells(record + 1) == [""])


def _given_names(
    cells: list[str], sample: Sample, record: int, options: Options, unclear: Unclear
) -> tuple[list[str], bool]:
    names = list(options.names or (f"column_{number}" for number in range(sample.width)))
    below, has_header = sample.columns_below(record), options.header
    if has_header is None:
        has_header = [cell.casefold() for cell in cells] == [name.strip().casefold() for name in names]
        if not has_header and _word_above_numbers(cells, below, least=1):
            raise unclear(
                f"The first row ({_shown(cells)}) looks like a header, and names= is for tables without one. "
                "Add header=True to replace it, or header=False if it is data."
            )
    if len(names := _fitted(names, below)) != sample.width:
        raise unclear(f"names= has {len(names)} names, but the rows have {sample.width} cells. Give one for each.")
    return names, has_header


def _own_names(cells: list[str], sample: Sample, record: int, options: Options, unclear: Unclear) -> list[str]:
    below = sample.columns_below(record)
    names = _fitted(cells, below) if len(below[0]) > (len(sample.filled) < 3) else cells
    if options.header:
        return names
    line = unclear("").line
    # pandas leaves the first columns unnamed, which hold its index.
    named = next((place for place, name in enumerate(names) if name), 0)
    filled = [not _is_empty(column) for column in below] if not all(names[named:]) or len(names) < len(below) else []
    gaps = any(is_filled and not name for name, is_filled in zip(names[named:], filled[named:], strict=False))
    if (
        gaps
        or (len(names) == 1 and any(filled[1:]))
        or (len(names) != sample.width and len(below[0]) > 1 and 2 * sample.odd < len(sample.filled))
    ):
        raise unclear(
            f"The first row ({_shown(names)}) does not name the {sample.width} cells of the rows below. If it is a "
            f"title, give skip_rows={line}. If it is the header, give header=True; or quote the cells that "
            f"hold {chr(sample.dialect.delimiter)!r}, or give another delimiter=."
        )
    maybe_title = not any(names[1:]) and len(below[0]) > 1 and _is_set_apart(sample, record, cells)
    if _looks_like_data(names, below) or (maybe_title and " " in names[0]) or names[0].startswith("```"):
        raise unclear(
            f"The first row ({_shown(names)}) does not look like a header. If it is data, name the columns with "
            f"names=[...] (--names a,b,c). If it is a title, give skip_rows={line}. Or else give header=True."
        )
    second = [column[0].as_py().decode(errors="replace").strip() for column in below if len(column)]
    is_remark = _word_above_numbers(second, [column[1:] for column in below], least=ROWS_THAT_SHOW_A_KIND)
    if is_remark and second != names:
        raise unclear(
            f"The row below the header ({_shown(second)}) has words where the others have numbers. If it is the real "
            f"header, give skip_rows={line}. If it holds units, give skip_rows={line + 1} and names=[...]. "
            "If it is data, give header=True."
        )
    return names


def _fitted(names: list[str], below: list[pa.Array]) -> list[str]:
    """Some programs end the header with a delimiter, or all the other rows."""
    width, extra = len(below), below[len(names) :]
    return names if any(names[width:]) or not all(map(_is_empty, extra)) else names[:width] + [""] * len(extra)


def _looks_like_data(names: list[str], below: list[pa.Array]) -> bool:
    if names == ["", *map(str, range(len(names) - 1))]:  # As pandas saves an array.
        return False
    if any(map(_is_number, names)):
        return True
    if _word_above_numbers(names, below, least=1):
        return False
    columns = [[cell.decode("utf-8-sig", "replace").strip() for cell in column.to_pylist()] for column in below]
    named = [(name, values) for name, values in zip(names, columns, strict=False) if name]
    if len(named) > 1 and any(list(row) == names for row in zip(*columns, strict=True)):  # Tables were joined.
        return False
    return any(_is_like(name, values) for name, values in named)


def _is_like(name: str, values: list[str]) -> bool:
    """Whether it is one of the values, or a sentence, or a date, id or address of the same form as theirs."""
    if name in values or len(name.split()) > MOST_WORDS_IN_A_NAME or len(name) > LONGEST_NAME:
        return True
    form = _form(name)
    return bool(set(form) & set("0@/.")) and 2 * sum(_form(value) == form for value in values) > len(values)


def _form(text: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text[: 2 * LONGEST_NAME]))


def _word_above_numbers(cells: list[str], below: list[pa.Array], *, least: int) -> bool:
    if not below or len(below[0]) < least:
        return False
    pairs = zip(cells, map(numbers.fit_of, below), strict=False)
    above = (cell for cell, fit in pairs if fit & numbers.NUMERIC and not fit & numbers.WORDS)
    found = False
    for cell in above:
        if cell in MISSING_WORDS or cell.lower() in ("nan", "inf", "infinity"):
            found = found or (bool(cell) and set(cells) <= set(MISSING_WORDS))  # Units such as - for none.
        elif _is_number(cell):
            return False
        else:
            found = True
    return found


def _is_number(cell: str) -> bool:
    if not cell or cell[0].isalpha():
        return False
    return bool(numbers.fit_of(pa.array([cell], pa.large_string())) & numbers.NUMERIC)


def _is_empty(column: pa.Array) -> bool:
    return bool(numbers.fit_of(column) & numbers.EMPTY)


def _shown(cells: list[str]) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:5]) + (", ..." if len(cells) > 5 else "")


def total_row(data: Bytes, layout: Layout) -> int | None:
    """Where the last row starts, if it is called a total and holds the sum of a column."""
    tail = data[-LONGEST_TOTAL_ROW:].tobytes().rstrip(b' \t,;|"\r\n')
    if not TOTAL_ROW.match(tail, max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1):
        return None
    records = scan(data, layout.dialect)
    rows = np.flatnonzero(records.widths == len(layout.names))
    width = len(layout.names) * (len(rows) > 2)
    for column in in_columns(cells_of(data, layout.dialect, records, rows, range(width)), width):
        for reading in numbers.GROUPED, numbers.COMMA:
            if (converted := numbers.converted(column, reading)) is not None:
                *parts, last = converted.fill_null(0).to_pylist()
                if last and math.isclose(sum(parts), last, rel_tol=1e-4):
                    return int(records.starts[rows[-1]])
    return None
