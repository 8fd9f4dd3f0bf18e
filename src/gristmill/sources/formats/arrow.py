"""Arrow IPC files and streams, Feather included."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from gristmill.sources.files import File
from gristmill.sources.typed_files import ArrowFormat

FILE_MAGIC = b"ARROW1"
ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class Arrow(ArrowFormat):
    def tables(self, file: File) -> Iterator[pa.Table]:
        with file.open(seekable=True) as stream:
            is_file = stream.read(len(FILE_MAGIC)) == FILE_MAGIC
            stream.seek(0)
            # Mapped, since a file may be one huge batch.
            source = pa.memory_map(file.local_path) if file.local_path else stream
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source, options=ONE_THREAD)
            batches = iter(map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader)
            columns, first = self.wanted(reader.schema.names), next(batches, None)
            if first is None:
                yield reader.schema.empty_table().select(columns)
            else:
                yield from (
                    pa.Table.from_batches([batch.select(columns)]) for batch in itertools.chain([first], batches)
                )
