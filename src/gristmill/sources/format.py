"""What a file format has to provide, and what all of them share."""

import lzma
import os
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib

from gristmill.errors import GristmillError, check_choice, find_columns
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import Split, content_key
from gristmill.flow.steps import AnyStep
from gristmill.sources.files import Blobs, File, Files, read_failure
from gristmill.sources.locating import Listing
from gristmill.sources.options import Options

LARGEST_RECORD = 1 << 30
TOO_LARGE = f"A record here is larger than {LARGEST_RECORD >> 30} GiB, the most that Gristmill reads as one row."


class UnclearStartError(GristmillError):
    """A file's first lines leave open how to read it. Among many files, that is this one's failure."""

    def __init__(self, name: str, line: int, problem: str) -> None:
        super().__init__(f"{name}:{line}: {problem}")
        self.name, self.line, self.problem = name, line, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.line, self.problem)


# What a damaged file makes its library raise.
DAMAGE: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, pa.ArrowException, UnclearStartError)
DAMAGE += (lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError, cast(type[Exception], isal_zlib.error))


class Format(ABC):
    """Reads one kind of file. It is pickled with each split."""

    takes: ClassVar[tuple[str, ...]] = ()  # The options that it understands, besides those that all do.
    units: ClassVar[tuple[str, ...]] = ()
    releases_gil: ClassVar[bool] = True
    expansion: ClassVar[int] = 1  # About how much larger than the file its rows are.
    hides_size = False  # Whether even a small file is to be cut like a big one.

    def __init__(self, name: str, options: Options, listing: Listing) -> None:
        for option in options.given(but=("format", "pattern", "labels", "columns", "unit", *self.takes)):
            raise GristmillError(f"{option}= does not apply to {name} files. Leave it out, or give another format=.")
        check_choice(f"For {name} files, unit", options.unit, (None, *self.units))
        self.name = name
        self.options = replace(options, storage_options=None)
        self.single = listing.single
        self._top_label = os.path.basename(listing.files.place.root.rstrip("/"))
        self._label_at_top = options.labels and not pc.all(pc.match_substring(listing.files.paths, "/")).as_py()

    @property
    def key(self) -> str:
        """All that decides the rows, but for the files themselves."""
        options = sorted(self.options.given(but=("format", "pattern")).items())
        return key_of(self.name, options, self.single, self._label_at_top and self._top_label)

    @property
    def cuts_files(self) -> bool:
        """False if a file is one row, so that there is no cutting a big one into splits."""
        return self.options.unit != "file"

    def steps(self) -> Sequence[AnyStep]:
        """Reading that is slow enough to need resuming, or that may crash, is done in these."""
        return ()

    def check(self, files: Files) -> None:  # noqa: B027
        """Refuse before any work is done."""

    @abstractmethod
    def blocks(self, file: File) -> Iterator[Rows]:
        """A file's rows, a few MB at a time, with their records numbered from the start of the file."""

    def splits(self, file: File) -> Iterator["FileSplit"]:
        """Of a big file. Override it where workers can do more of the reading."""
        return (LoadedSplit(self, rows, file.name) for rows in self.blocks(file))

    def split_for(self, run: "FileSplit", files: Files) -> Split:
        """Of a run of small files. Override it to send workers something lighter than the format itself."""
        return run

    def read_small(self, files: Files) -> Rows:
        return self.rows_of(files.place.read_all(files))

    def rows_of(self, blobs: Blobs) -> Rows:
        rows = self.parse_small(blobs)
        if not self.cuts_files:
            return rows
        with_rows = rows.origins.names.filter(np.bincount(rows.origins.file, minlength=len(rows.origins.names)) > 0)
        failed = pa.array([failure.origin.path for failure in rows.failures], pa.large_string())
        heard_of = len(pa.chunked_array([with_rows, failed]).unique())
        return rows.counting(files_without_rows=len(blobs) + len(blobs.failures) - heard_of)

    def parse_small(self, blobs: Blobs) -> Rows:
        parts = [Rows.failed(blobs.failures)]
        for file in blobs.files():
            try:
                parts.extend(self.blocks(file))
            except DAMAGE as error:
                parts.append(self.damaged(file.name, error))
        return self.concat(parts)

    def parse(self, split: "FileSplit") -> Rows:
        return split.parse()

    def concat(self, parts: list[Rows]) -> Rows:
        return Rows.concat(parts)

    def damaged(self, name: str, error: BaseException) -> Rows:
        if isinstance(error, UnclearStartError):
            if self.single:
                raise error
            return Rows.failed([read_failure(name, error.problem, error.line)])
        if isinstance(error, UnicodeError):
            problem = f'It is not {self.options.encoding or "UTF-8"} text. Give the right encoding=, such as "cp1252".'
        elif isinstance(error, OSError) and error.strerror:
            problem = error.strerror
        else:
            problem = f"It cannot be read to its end as {self.name} ({error}). Replace it, or give another format=."
        return Rows.failed([read_failure(name, problem)])

    def finish(self, rows: Rows) -> Rows:
        """From what the parser gave to what the user asked for."""
        table = rows.table
        if not table.num_columns:
            return rows
        if self.options.labels:
            if "label" in table.column_names:
                raise GristmillError('The files already have a column "label". Leave out labels="folder".')
            parents = pc.extract_regex(rows.origins.names, r"(?P<parent>[^/]*)/[^/]*$")
            labels = pc.struct_field(parents, [0]).fill_null(self._top_label).cast(pa.large_string())
            table = table.append_column("label", labels.take(rows.origins.file))
        if wanted := self.options.columns:
            table = table.select(find_columns(wanted, table.column_names)).rename_columns(wanted)
        return replace(rows, table=table)


class FileSplit(Split):
    def __init__(self, format: Format, identity: str, label: str, weight: int, first: int | None = 0) -> None:
        self.format, self.label, self.weight, self.first = format, label, weight, first
        self.identity, self.key = identity, key_of(format.key, identity)

    @abstractmethod
    def parse(self) -> Rows: ...

    def read(self) -> Rows:
        return self.format.finish(self.format.parse(self))


class LoadedSplit(FileSplit):
    """Rows that the one reader of a file has parsed already."""

    def __init__(self, format: Format, rows: Rows, label: str) -> None:
        rows = replace(rows, table=compacted(rows.table))
        super().__init__(format, content_key(rows), label, rows.table.nbytes)
        self._rows = rows

    def parse(self) -> Rows:
        return self._rows


def compacted(table: pa.Table) -> pa.Table:
    """A slice would be pickled with all that it was cut from."""
    if table.get_total_buffer_size() <= 2 * table.nbytes:
        return table
    return pa.Table.from_arrays([pa.concat_arrays(column.chunks) for column in table.columns], schema=table.schema)
