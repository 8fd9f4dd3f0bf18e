"""Arrow IPC files and streams, Feather included."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from gristmill.flow.rows import Rows
from gristmill.sources.files import File
from gristmill.sources.tables import TableFormat, numbered

FILE_MAGIC = b"ARROW1"


class Arrow(TableFormat):
    uniform_files = True

    def blocks(self, file: File) -> Iterator[Rows]:
        with file.open(seekable=True) as stream:
            is_file = stream.read(len(FILE_MAGIC)) == FILE_MAGIC
            stream.seek(0)
            # Mapped, since a file may be one huge batch.
            source = pa.memory_map(file.local_path) if file.local_path else stream
            reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            columns = self.wanted(reader.schema.names)
            tables = itertools.chain([reader.schema.empty_table()], (pa.Table.from_batches([b]) for b in batches))
            yield from numbered((table.select(columns) for table in tables), file.name)
