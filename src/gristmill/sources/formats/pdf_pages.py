"""Counting the pages of PDFs, and the step that reads them."""

import json
import multiprocessing
import os
import warnings
from collections.abc import Iterable

from gristmill.errors import import_extra
from gristmill.flow.steps import Call, Identity, Row, RowStep
from gristmill.sources.formats.pdf_text import LOCK, Document, PdfError
from gristmill.sources.kept_open import KeptOpen

# Columns that only `ReadPages` sees. The stamp makes a changed file's rows new to the runner.
FILE, STAMP, PAGE = "\0file", "\0stamp", "\0page"
EVERY_PAGE = 0
CRASHED = "PDFium crashed while it opened the file, which must be damaged. Replace it, or leave it out."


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
        name, stamp, page = row.pop(FILE), row.pop(STAMP), row.pop(PAGE)
        if "text" in row:
            document = self._kept.get((name, stamp), lambda: Document(os.path.join(call.root or "", os.fsdecode(name))))
            row["text"] = document.text(range(1, document.pages + 1) if page == EVERY_PAGE else [page], call.count)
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
