"""PDF files: a row for each page, or for each file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gristmill.errors import import_extra
from gristmill.flow.rows import Failure, Origins, Rows
from gristmill.flow.splits import Split
from gristmill.flow.steps import AnyStep
from gristmill.flow.values import Converter
from gristmill.sources import names
from gristmill.sources.files import File, Files, codec_of, read_failure
from gristmill.sources.format import FileSplit, Format
from gristmill.sources.formats.pdf_pages import FILE, STAMP, PageSplit, ReadPages, as_pages
from gristmill.sources.formats.pdf_text import Document, PdfError


class Pdf(Format):
    """Files on a disk become a `PageSplit`. Those in an archive or at a URL are read whole, from memory."""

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

    def split_for(self, run: FileSplit, files: Files) -> Split:
        file_names = files.names()
        if not files.place.local or any(map(codec_of, file_names.to_pylist())):
            return run
        table = self.finish(self._rows(file_names, np.ones(len(files), np.int64))).table
        table = table.append_column(FILE, pa.array(names.unpack(files.paths), pa.large_binary()))
        table = table.append_column(STAMP, pa.array(files.stamps ^ files.sizes << 20))
        return PageSplit(run, files.place.root, Rows(table, Origins.whole_files(file_names)), by_page=self._by_page)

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
        table = pa.table({"text": pa.nulls(len(file_names), pa.large_string()), "path": file_names})
        rows = Rows(table, Origins.whole_files(file_names))
        if self._by_page:
            return as_pages(replace(rows, table=table.append_column("page", pa.array(counts))), counts)
        return rows
