"""Images, audio and any other files as they are: a row for each."""

from collections.abc import Iterator

import pyarrow as pa

from gristmill.flow.rows import Origins, Rows
from gristmill.native.arrow_buffers import from_buffers
from gristmill.sources.files import Blobs, File, Files
from gristmill.sources.format import Format
from gristmill.sources.whole_files import refuse_huge


class Binary(Format):
    units = ("file",)
    cuts_files = False

    def check(self, files: Files) -> None:
        refuse_huge(files)

    def blocks(self, file: File) -> Iterator[Rows]:
        with file.open_raw() as stream:
            yield self.parse_small(Blobs.gather([file.name], lambda _: stream.read()))

    def parse_small(self, blobs: Blobs) -> Rows:
        table = pa.table({"bytes": from_buffers(pa.large_binary(), blobs.offsets, blobs.data), "path": blobs.names})
        empty = (blobs.offsets[1:] == blobs.offsets[:-1]).sum()
        return Rows(table, Origins.whole_files(blobs.names), failures=blobs.failures).counting(empty=empty)
