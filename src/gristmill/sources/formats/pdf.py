"""PDF files: a row for each page, or for each file."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gristmill.errors import import_extra
from gristmill.flow.rows import WHOLE_FILE, Failure, Origins, Rows
from gristmill.flow.steps import AnyStep
from gristmill.flow.values import Converter
from gristmill.sources import names
from gristmill.sources.files import File, Files, codec_of, read_failure
from gristmill.sources.format import Format
from gristmill.sources.formats.pdf_pages import EVERY_PAGE, FILE, PAGE, STAMP, ReadPages, page_counts
from gristmill.sources.formats.pdf_text import Document, PdfError


class Pdf(Format):
    """Files on a disk give rows without text, which `ReadPages` fills in. Others are read whole, from memory."""

    units = ("page", "file")
    cuts_files = False
    releases_gil = False

    @property
    def _by_page(self) -> bool:
        return self.options.unit != "file"

    def check(self, files: Files) -> None:
        import_extra("pypdfium2", "pdf")

    def steps(self) -> Sequence[AnyStep]:
        return [ReadPages()]

    def read_small(self, files: Files) -> Rows:
        if not files.place.local or any(map(codec_of, files.names().to_pylist())):
            return super().read_small(files)
        paths = names.unpack(files.paths)
        counts: list[int | str] = [1] * len(files)
        if self._by_page:
            counts = page_counts([os.path.join(files.place.root, os.fsdecode(path)) for path in paths])
        file_names = files.names()
        failures = [read_failure(file_names[i].as_py(), each) for i, each in enumerate(counts) if isinstance(each, str)]
        rows = self._rows(file_names, np.array([0 if isinstance(each, str) else each for each in counts]))
        owners = rows.origins.file
        wanted = {
            FILE: pa.array(paths, pa.large_binary()).take(owners),
            STAMP: (files.stamps ^ files.sizes << 20)[owners],
            PAGE: np.maximum(rows.origins.record, EVERY_PAGE),
        }
        return replace(rows, table=_with_columns(rows.table, pa.table(wanted)), failures=failures)

    def blocks(self, file: File) -> Iterator[Rows]:
        counts: Counter[str] = Counter()
        failures: list[Failure] = []
        texts: dict[int, str] = {}
        try:
            with file.open() as stream, Document(stream.read()) as document:
                pages = range(1, document.pages + 1)
                for row, own in enumerate([[page] for page in pages] if self._by_page else [list(pages)]):
                    try:
                        texts[row] = document.text(own, lambda name: counts.update([name]))
                    except PdfError as error:
                        failures.append(read_failure(file.name, error, own[0] if self._by_page else None))
        except PdfError as error:
            yield Rows.failed([read_failure(file.name, error)])
            return
        rows = self._rows(pa.array([file.name], pa.large_string()), np.array([len(texts) + len(failures)]))
        rows, converter = rows.take(np.fromiter(texts, np.int64)), Converter()
        column = converter.from_columns({"text": list(texts.values())})["text"].cast(pa.large_string())
        yield Rows(rows.table.set_column(0, "text", column), rows.origins, counts + converter.counts, failures)

    def _rows(self, file_names: pa.Array, counts: np.ndarray) -> Rows:
        """So many for each file, with no text yet."""
        owners = np.arange(len(counts), dtype=np.int32).repeat(counts)
        pages = np.arange(len(owners)) - (counts.cumsum() - counts)[owners] + 1
        table = pa.table({"text": pa.nulls(len(owners), pa.large_string()), "path": file_names.take(owners)})
        if self._by_page:
            return Rows(table.append_column("page", pa.array(pages)), Origins(file_names, owners, pages))
        return Rows(table, Origins(file_names, owners, np.full(len(owners), WHOLE_FILE)))

    def finish(self, rows: Rows) -> Rows:
        if FILE not in rows.table.column_names:
            return super().finish(rows)
        finished = super().finish(replace(rows, table=rows.table.drop_columns([FILE, STAMP, PAGE])))
        return replace(finished, table=_with_columns(finished.table, rows.table.select([FILE, STAMP, PAGE])))


def _with_columns(table: pa.Table, more: pa.Table) -> pa.Table:
    return pa.table([*table.columns, *more.columns], [*table.column_names, *more.column_names])
