"""Real text that does not repeat, a document a line. Whatever is missing from DATA is made on first use."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import debian_texts
from benchmarks.harness import DATA

CORPORA = ("prose", "technical", "multilingual")
TINY_FILE_BYTES = 200


@contextlib.contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Where to make a file or folder. It takes the target's name only once it is whole."""
    drafts = DATA / "drafts" / target.name
    shutil.rmtree(drafts, ignore_errors=True)
    drafts.mkdir(parents=True)
    yield drafts / target.name
    target.parent.mkdir(parents=True, exist_ok=True)
    (drafts / target.name).rename(target)
    drafts.rmdir()


def path(name: str) -> Path:
    """One of CORPORA."""
    if not (target := DATA / f"{name}.txt").exists():
        with drafting(target) as draft:
            draft.write_bytes("".join(f"{document}\n" for document in debian_texts.documents(name)).encode())
    return target


def pdf_folder() -> Path:
    if not (target := DATA / "pdf").exists():
        with drafting(target) as draft:
            debian_texts.copy_manuals(draft)
    return target


def documents(name: str) -> list[str]:
    return path(name).read_bytes().decode().split("\n")[:-1]


def megabytes(name: str) -> tuple[float, str]:
    return path(name).stat().st_size / 1e6, "MB"


def tiny_files(count: int) -> Path:
    """One flat folder of files named *.out, each with about 200 bytes of English.

    The English corpora fill about 600,000. After that they are cut again at other places, so no two files are alike.
    """
    if not (target := DATA / f"tiny-{count}").exists():
        with drafting(target) as draft:
            draft.mkdir()
            for number, text in enumerate(itertools.islice(_snippets(), count)):
                (draft / f"{number:07}.out").write_bytes(text)
    return target


def _snippets() -> Iterator[bytes]:
    text = b"".join(path(name).read_bytes() for name in CORPORA[:2]).replace(b"\n", b" ")
    for lap in itertools.count():
        size, start = TINY_FILE_BYTES - 4 + lap, 0
        while (stop := text.find(b" ", start + size)) > 0:
            yield text[start:stop]
            start = stop + 1
