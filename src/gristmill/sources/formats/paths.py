"""A row for each file, with its path and nothing read."""

from collections.abc import Iterator

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Origins, Rows
from gristmill.sources.files import File, Files
from gristmill.sources.format import Format


class Paths(Format):
    units = ("file",)
    cuts_files = False

    def blocks(self, file: File) -> Iterator[Rows]:
        raise GristmillError(f"{file.name} is inside an archive, so it has no path to open. Unpack the archive.")

    def read_small(self, files: Files) -> Rows:
        names = files.names()
        if files.place.local:
            table = pa.table([names], schema=pa.schema([pa.field("path", names.type, metadata=types.PATH)]))
        else:
            table = pa.table({"path": pa.array([files.place.root + name for name in names.to_pylist()], names.type)})
        return Rows(table, Origins.whole_files(names))
