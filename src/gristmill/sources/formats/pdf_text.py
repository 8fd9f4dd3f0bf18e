"""The text of PDF pages, from PDFium."""

import atexit
import ctypes
import functools
import re
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Self

from gristmill.errors import GristmillError, import_extra

LOCK = threading.RLock()  # PDFium is not safe on two threads, even with two documents.
BREAK = "\ufffe"  # PDFium's mark for a hyphen that ends a line, whose line end it leaves out.
WORD_END, WORD_START = re.compile(r"[\w-]*$"), re.compile(r"[\w-]*")
LONGEST_WORD = 60
PAGES_BETWEEN_OPENINGS = 2000  # PDFium keeps all that it has parsed until the document is closed.

Count = Callable[[str], None]


class PdfError(GristmillError):
    pass


class Document:
    """Through PDFium's own functions: pypdfium2's objects would add a fifth to the time of a page."""

    def __init__(self, source: str | bytes) -> None:
        self._pdfium, self._source = import_extra("pypdfium2", "pdf"), source
        self._open()

    def _open(self) -> None:
        raw = self._pdfium.raw
        with LOCK:
            try:
                self._document = self._pdfium.PdfDocument(self._source)
            except self._pdfium.PdfiumError as error:
                if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                    raise PdfError("It is encrypted. Save a copy without the password, and read that.") from None
                if error.err_code == raw.FPDF_ERR_FILE:
                    raise PdfError("It cannot be opened. Check its permissions.") from None
                raise PdfError("It is damaged, or not a PDF. Replace it, or leave it out.") from None
            except OSError:
                raise PdfError("It cannot be opened. Check that it is there, and its permissions.") from None
            self.pages, self._pages_read = len(self._document), 0
            _open_documents().add(self._document)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with LOCK:
            self._document.close()

    def text(self, pages: Iterable[int], count: Count) -> str:
        """Pages count from 1. A blank line stands between them."""
        texts = []
        for page in pages:
            if text := cleaned(self._raw_text(page)):
                texts.append(text)
            else:
                count("pages_without_text")
        return "\n\n".join(texts)

    def _raw_text(self, number: int) -> str:
        raw: Any = self._pdfium.raw
        with LOCK:
            self._pages_read += 1
            if self._pages_read > PAGES_BETWEEN_OPENINGS:
                self._document.close()
                self._open()
            page = raw.FPDF_LoadPage(self._document.raw, number - 1)
            characters = raw.FPDFText_LoadPage(page) if page else None
            try:
                if not characters:
                    raise PdfError(f"Its page {number} is damaged. Replace the file, or leave it out.")
                size = raw.FPDFText_CountChars(characters)
                buffer = (ctypes.c_ushort * (2 * max(size, 0) + 1))()  # A character may take two units.
                units = raw.FPDFText_GetText(characters, 0, size, buffer) - 1 if size > 0 else 0
            finally:
                raw.FPDFText_ClosePage(characters)
                raw.FPDF_ClosePage(page)
        return str(memoryview(buffer)[: max(units, 0)], "utf-16-le", "surrogatepass")


@functools.cache
def _open_documents() -> weakref.WeakSet[Any]:
    """A worker keeps its last one to the end, where pypdfium2 would complain of it."""
    documents: weakref.WeakSet[Any] = weakref.WeakSet()
    atexit.register(lambda: [document.close() for document in list(documents)])
    return documents


def cleaned(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").replace("\x02", BREAK)
    text = text.replace("\xad\n", "").replace("\xad", "")
    first, *rest = text.split(BREAK)
    parts = [first]
    for part in rest:
        parts += "-" * _is_hyphenated(parts[-1], part, text), part
    return "".join(parts).strip()


def _is_hyphenated(before: str, after: str, page: str) -> bool:
    """Whether a hyphen at a line's end belongs to the word. Mostly it was put there only to break the word."""
    ending, beginning = WORD_END.search(before[-LONGEST_WORD:]), WORD_START.match(after)
    assert ending and beginning
    left, right = ending[0], beginning[0]
    if not (left[-2:].isalpha() and right[:1].isalpha()) or len(left) < 2 or "-" in left + right:
        return True
    if right[0].isupper() and not left.isupper():
        return True
    return f"{left[1:]}-{right}" in page and left[1:] + right not in page
