"""The benchmarks' texts and PDFs, taken from Debian 12's documentation packages without installing them.

They keep their own licences, so they are fetched and never shipped. This needs `apt-get update` to have been run.
"""

import contextlib
import gzip
import html
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

# For each corpus: its packages, and the files to take from each one's /usr/share.
SOURCES = {
    "prose": {
        "anarchism": "doc/anarchism/**/*.html",
        "dict-foldoc": "dictd/*.dz",
        "dict-gcide": "dictd/*.dz",
        "dict-wn": "dictd/*.dz",
        "fortunes": "games/fortunes/[abd-r]*",
    },
    "technical": {
        "linux-doc-6.1": "doc/linux-doc-6.1/html/_sources/**/*.txt",
        "perl-doc": "perl/*/pod/*.pod",
        "python3.11-doc": "doc/python3.11/html/_sources/**/*.txt",
    },
    "multilingual": {
        "debian-handbook": "doc/debian-handbook/html/*/*.html",
        "fortunes-de": "games/fortunes/de/*",
        "fortunes-ru": "games/fortunes/ru/*",
        "fortunes-zh": "games/fortunes/chinese",
    },
}
MANUALS = {"r-doc-pdf": "R/doc/manual/*.pdf"}
SHORTEST_DOCUMENT = 1500  # In characters, but for the last of each file.

# Between paragraphs: a blank line, or the % between two fortunes; and in some kinds of file, more.
BREAK = r"\n\s*\n|\n%\n"
BREAKS = {".dz": rf"{BREAK}|\n(?=\S)", ".html": rf"{BREAK}|(?i:</(?:p|div|li|h\d)>)"}


def documents(corpus: str) -> Iterator[str]:
    """Runs of paragraphs. Each paragraph stands once in a corpus."""
    used = {""}
    with _unpacked(SOURCES[corpus]) as files:
        for file in files:
            fresh = [paragraph for paragraph in dict.fromkeys(_paragraphs(file)) if paragraph not in used]
            used.update(fresh)
            yield from _grouped(fresh)


def copy_manuals(folder: Path) -> None:
    folder.mkdir()
    with _unpacked(MANUALS) as files:
        for file in files:
            shutil.copyfile(file, folder / file.name)


@contextlib.contextmanager
def _unpacked(globs: dict[str, str]) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "-qq", "download", *globs], cwd=folder, check=True)
        for package in list(Path(folder).iterdir()):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
        matches = {file for glob in globs.values() for file in Path(folder, "usr", "share").glob(glob)}
        # Fortunes come with a binary index and a link.
        yield sorted(file for file in matches if file.is_file() and not file.is_symlink() and file.suffix != ".dat")


def _paragraphs(file: Path) -> Iterator[str]:
    with (gzip.open if file.suffix == ".dz" else open)(file, "rb") as stream:
        parts = re.split(BREAKS.get(file.suffix, BREAK), stream.read().decode(errors="ignore"))
    if file.suffix == ".html":
        parts = [html.unescape(re.sub(r"<[^>]*>", "", part)) for part in parts]
    return (" ".join(part.split()) for part in parts)


def _grouped(paragraphs: Iterable[str]) -> Iterator[str]:
    group, length = [], -1
    for paragraph in paragraphs:
        group.append(paragraph)
        length += len(paragraph) + 1
        if length >= SHORTEST_DOCUMENT:
            yield " ".join(group)
            group, length = [], -1
    if group:
        yield " ".join(group)
