"""How a table is written. CleverCSV proposes a dialect, and it is taken if it cuts the first rows evenly."""

import contextlib
import functools
import re

import numpy as np
import pyarrow as pa

from gristmill.flow.splits import SPLIT_BYTES
from gristmill.native.bytes import TAB
from gristmill.native.indexing import Bytes
from gristmill.sources.formats.csv_records import (
    BLANK,
    NONE,
    OPEN_QUOTE,
    Dialect,
    cells_of,
    in_columns,
    next_record,
    scan,
)

DELIMITERS = ",;\t|"
RECORDS_SAMPLED = 200
BYTES_SAMPLED = 256 << 10
BYTES_FOR_THE_LIBRARY = 8 << 10


class Sample:
    """A file's first records, as one dialect sees them."""

    def __init__(self, head: Bytes, dialect: Dialect) -> None:
        self.head, self.dialect = head, dialect
        # Whether tabs come with quoting may show only at a rare quote, so all of the head is looked at.
        stop = (
            next_record(head, BYTES_SAMPLED, dialect) if len(head) > BYTES_SAMPLED and dialect.delimiter != TAB else 0
        )
        self.records = scan(head[: stop or None], dialect)
        widths = self.records.widths
        if not stop and len(head) >= SPLIT_BYTES:  # The head ends in the middle of a record.
            widths = widths[: min([len(widths) - 1, *np.flatnonzero(widths == OPEN_QUOTE)[:1]]) or 1]
        self.filled = np.flatnonzero(widths != BLANK)
        widths = widths[self.filled]
        counts = np.bincount(widths[widths > 0], minlength=2)
        self.width = max(1, len(counts) - 1 - int(counts[::-1].argmax())) if counts.any() else 1  # The usual one.
        self.wrong_quotes = int((widths < 0).sum())
        self.odd = int((widths != self.width).sum())

    @property
    def is_table(self) -> bool:
        return self.width > 1 and 2 * self.odd <= len(self.filled)

    def cells(self, record: int) -> list[str]:
        places = range(self.records.widths[record])
        cells = cells_of(self.head, self.dialect, self.records, np.array([record]), places)
        return [cell.decode().strip() for cell in cells.to_pylist()]

    def columns_below(self, record: int) -> list[pa.Array]:
        below = self.filled[(self.filled > record) & (self.records.widths[self.filled] == self.width)]
        cells = cells_of(self.head, self.dialect, self.records, below[:RECORDS_SAMPLED], range(self.width))
        return in_columns(cells, self.width)


def best_sample(head: Bytes, delimiter: str | None, usual: str, quoted: bool | None) -> Sample:
    start = head[:BYTES_FOR_THE_LIBRARY].tobytes()
    text = start[: start.rfind(b"\n") + 1 or None if len(start) < len(head) else None].decode(errors="replace")
    best = Sample(head, Dialect(ord(delimiter or usual), NONE if quoted is False else ord('"')))
    first_line = re.split(r"[\r\n]", text.lstrip("\r\n"), maxsplit=1)[0]
    rivals = set() if delimiter else set(DELIMITERS) - {usual}
    rivals &= set(first_line if best.width > 1 and not best.odd else text)
    if rivals or best.wrong_quotes or (best.odd and "'" in text):
        best = _challenged(best, text, rivals)
    if best.wrong_quotes and best.dialect.delimiter == TAB and quoted is None:  # Many such files have no quoting.
        best = min(best, Sample(head, Dialect(TAB, NONE)), key=lambda sample: sample.odd)
    separator = chr(best.dialect.delimiter)
    if separator not in "\t " and 0 < first_line.count(separator) == first_line.count(f"{separator} "):
        padded = Sample(head, best.dialect._replace(padded=True))
        best = padded if padded.odd <= best.odd and text.count(f"{separator} ") > text.count(separator) / 2 else best
    return best


def _challenged(usual: Sample, text: str, rivals: set[str]) -> Sample:
    """The library chooses only among delimiters that make a table, since it takes decimal commas for delimiters."""
    samples = [usual, *(Sample(usual.head, usual.dialect._replace(delimiter=ord(rival))) for rival in sorted(rivals))]
    tables = [sample for sample in samples if sample.is_table] or [usual]
    fewest = min(sample.odd for sample in tables)
    even = {chr(sample.dialect.delimiter): sample for sample in tables if sample.odd == fewest}
    best = next(iter(even.values()))
    if (len(even) > 1 or best.odd) and (found := _library_dialect(text, "".join(even))):
        best = even[chr(found.delimiter)]
        if usual.dialect.quote != NONE and found != best.dialect:
            best = min(best, Sample(usual.head, found), key=lambda sample: sample.odd)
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
