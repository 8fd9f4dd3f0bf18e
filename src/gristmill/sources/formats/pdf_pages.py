"""What a worker needs for PDFs on a disk. It imports no kernel, which would take as long as 300 pages."""

import contextlib
import json
import multiprocessing
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gristmill.errors import folded, import_extra
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.splits import Split
from gristmill.flow.steps import Call, Identity, Row, RowStep
from gristmill.native.indexing import expand
from gristmill.sources.formats.pdf_text import LOCK, Document, PdfError
from gristmill.sources.kept_open import KeptOpen

# Columns that only `ReadPages` sees. The stamp makes a changed file's rows new to the runner.
FILE, STAMP, PAGE = "\0file", "\0stamp", "\0page"
SAMPLE_BYTES = 4096
CRASHED = "PDFium crashed while it opened the file, which must be damaged. Replace it, or leave it out."


class PageSplit(Split):
    """Rows without their text, which `ReadPages` fills in."""

    def __init__(self, like: Split, root: str, files: Rows, *, by_page: bool) -> None:
        self.key, self.label, self.weight = like.key, like.label, like.weight
        self._files, self._by_page = files, by_page
        self._paths = [os.path.join(root, os.fsdecode(path)) for path in files.table[FILE].to_pylist()]

    def read(self) -> Rows:
        if not self._by_page:
            return self._files
        counts, origins = page_counts(self._paths), self._files.origins
        rows = as_pages(self._files, np.array([0 if isinstance(count, str) else count for count in counts]))
        failures = [Failure(origins[i], "read", count) for i, count in enumerate(counts) if isinstance(count, str)]
        return replace(rows, table=rows.table.append_column(PAGE, pa.array(rows.origins.record)), failures=failures)

    def sample(self) -> str:
        with contextlib.suppress(OSError), open(self._paths[0], "rb") as file:
            return key_of(file.read(SAMPLE_BYTES))
        return ""


def as_pages(files: Rows, counts: np.ndarray) -> Rows:
    """Each file's row once for each of its pages."""
    owners = np.arange(len(counts)).repeat(counts)
    pages = expand(1, counts)
    rows = files.take(owners)
    for place, name in enumerate(rows.table.column_names):
        if folded(name) == "page":
            rows.table = rows.table.set_column(place, name, pa.array(pages))
    return replace(rows, origins=replace(rows.origins, record=pages))


class ReadPages(RowStep):
    """Fills in `text`. As a step, it shares a long document among workers, resumes in it, and survives a crash."""

    label = "read PDF"

    def __init__(self) -> None:
        self._kept = KeptOpen()

    def identify(self) -> Identity:
        return Identity(self.label, "pdf")

    def attachments(self) -> dict[str, str]:
        return {"documents": '"files"'}  # So that `ds.split` keeps the pages of one file together.

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        if FILE not in row:  # It came from an archive or a URL, and has its text.
            return (row,)
        name, stamp, page = row.pop(FILE), row.pop(STAMP), row.pop(PAGE, None)
        if columns := [name for name in row if folded(name) == "text"]:  # As `columns=` spelt it.
            document = self._kept.get((name, stamp), lambda: Document(os.path.join(call.root or "", os.fsdecode(name))))
            row[columns[0]] = document.text(range(1, document.pages + 1) if page is None else [page], call.count)
        return (row,)


def page_counts(paths: list[str]) -> list[int | str]:
    """For each file, its number of pages or what is wrong with it."""
    if multiprocessing.parent_process() is None or not hasattr(os, "fork"):
        return [_page_count(path) for path in paths]
    counts: list[int | str] = []
    while len(counts) < len(paths):
        counts += _counted_in_a_child(paths[len(counts) :])
        counts += [CRASHED] * (len(counts) < len(paths))
    return counts


def _page_count(path: str) -> int | str:
    try:
        with Document(path) as document:
            return document.pages
    except PdfError as error:
        return str(error)


def _counted_in_a_child(paths: list[str]) -> list[int | str]:
    """As many as it gets to. This runs outside any step, where a worker's crash could not be pinned on a file."""
    import_extra("pypdfium2", "pdf")
    with LOCK, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                for path in paths:
                    os.write(writing, json.dumps(_page_count(path)).encode() + b"\n")
            finally:
                os._exit(0)
        os.close(writing)
    with open(reading, "rb") as answers:
        counts = [json.loads(line) for line in answers]
    os.waitpid(child, 0)
    return counts
