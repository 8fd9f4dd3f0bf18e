"""Plain text: a row for each line, paragraph or file."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.rows import Rows
from gristmill.native.arrow_buffers import buffers_of
from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.files import Blobs, Files
from gristmill.sources.records import Parser, RecordFormat
from gristmill.sources.whole_files import expanded, refuse_huge

LARGEST_UNASKED_ROW = 16_000_000


class Text(RecordFormat):
    takes = ("encoding", "skip_rows")
    units = lines.UNITS

    @property
    def unit(self) -> str:
        return self.options.unit or ("line" if self.single else "file")

    @property
    def cuts_files(self) -> bool:
        return self.unit != "file"

    def check(self, files: Files) -> None:
        if self.unit == "file":
            if self.options.skip_rows:
                raise GristmillError('skip_rows= needs unit="line" or "paragraph".')
            self._refuse_unasked(files.names, files.sizes)
            refuse_huge(files)

    def _refuse_unasked(self, names: Callable[[], pa.Array], sizes: np.ndarray) -> None:
        if not self.options.unit and sizes.max(initial=0) > LARGEST_UNASKED_ROW:
            raise GristmillError(
                f"{names()[int(sizes.argmax())]} has {sizes.max() / 1e6:,.0f} MB, and would become a single row. "
                'Say what a row is with unit="line", "paragraph" or "file" (--unit).'
            )

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        return _TextParser(self.unit), 0

    def parse_small(self, blobs: Blobs) -> Rows:
        if self.options.skip_rows:
            return super().parse_small(blobs)
        blobs = expanded(self, blobs)
        if self.unit == "file":
            self._refuse_unasked(lambda: blobs.names, np.diff(blobs.offsets))
        rows = lines.text_rows(blobs.data, self.unit, blobs.names, blobs.offsets)
        return replace(rows, failures=blobs.failures + rows.failures)

    def finish(self, rows: Rows) -> Rows:
        if rows.table.num_columns:
            chunks = rows.table["text"].chunks
            rows = rows.counting(empty=sum(int((np.diff(buffers_of(chunk)[1]) == 0).sum()) for chunk in chunks))
            if not self.single or self.unit == "file":
                rows = replace(rows, table=rows.table.append_column("path", rows.origins.names.take(rows.origins.file)))
        return super().finish(rows)


class _TextParser(Parser):
    def __init__(self, unit: str) -> None:
        self._unit = unit

    def next_cut(self, data: Bytes, start: int) -> int | None:
        return lines.next_line(data, start, after_blank=self._unit == "paragraph")

    def parse(self, data: Bytes, name: str) -> Rows:
        return lines.text_rows(data, self._unit, pa.array([name], pa.large_string()))
