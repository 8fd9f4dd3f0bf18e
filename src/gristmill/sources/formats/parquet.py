"""Parquet files."""

from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES, split_bytes
from gristmill.native.threads import thread_count
from gristmill.sources.files import File, codec_of
from gristmill.sources.format import DAMAGE, FileSplit
from gristmill.sources.typed_files import ArrowFormat, numbered

LARGEST_GROUP_READ_WHOLE = 4 * SPLIT_BYTES
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
PANDAS_INDEX = "__index_level_"


class Parquet(ArrowFormat):
    expansion = 4

    def tables(self, file: File, groups: range | None = None) -> Iterator[pa.Table]:
        with file.open(seekable=True) as stream:
            reader = pq.ParquetFile(file.local_path or stream, buffer_size=1 << 20, pre_buffer=False)
            schema, metadata = reader.schema_arrow, reader.metadata
            stored = [name for name in schema.names if not name.startswith(PANDAS_INDEX)]
            partitions = {key: value for key, value in _partitions(file.name) if key not in stored}
            columns = self.wanted([*stored, *partitions])
            own = [name for name in columns if name not in partitions]
            chosen = list(map(metadata.row_group, groups or range(reader.num_row_groups)))
            rows, size = sum(group.num_rows for group in chosen), sum(group.total_byte_size for group in chosen)
            # Dictionary pages make the stored size an underestimate, so batches stay well below a split.
            batch_rows = max(1, min(1 << 16, rows * split_bytes(len(own)) // (2 * size + 1)))
            is_only_reader = groups is None and size > SPLIT_BYTES and thread_count() > 1
            batches = reader.iter_batches(batch_rows, groups and list(groups), own, use_threads=is_only_reader)
            tables = (
                (pa.Table.from_batches([batch]) for batch in batches) if rows else [schema.empty_table().select(own)]
            )
            constants = {name: partitions[name] for name in columns if name in partitions}
            with reader:
                yield from (_with_constants(table, constants) for table in tables)

    def splits(self, file: File) -> Iterator[FileSplit]:
        """Workers read their own row groups, unless the groups are too large to be splits."""
        if not file.enterable or codec_of(file.name):
            return super().splits(file)
        with file.open() as stream:
            metadata = pq.read_metadata(stream)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        usual = split_bytes(metadata.num_columns)
        if not groups or max(group.total_byte_size for group in groups) > max(usual, LARGEST_GROUP_READ_WHOLE):
            return super().splits(file)
        splits: list[FileSplit] = []
        start = first = size = rows = 0
        for stop, group in enumerate(groups, 1):
            size, rows = size + group.total_byte_size, rows + group.num_rows
            if size >= usual // 2 or stop == len(groups):
                weight = file.size * (stop - start) // len(groups)
                splits.append(_RowGroups(self, file, range(start, stop), first, weight))
                start, first, size = stop, rows, 0
        return iter(splits)


def _partitions(path: str) -> Iterator[tuple[str, str | None]]:
    """Spark and pandas take some columns out of the files, and name folders after them: lang=en/part-0.parquet."""
    for folder in path.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if key and equals:
            yield unquote(key), None if value == NULL_PARTITION else unquote(value)


def _with_constants(table: pa.Table, constants: dict[str, str | None]) -> pa.Table:
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.large_string()), len(table)))
    return table


class _RowGroups(FileSplit):
    format: Parquet

    def __init__(self, format: Parquet, file: File, groups: range, first: int, weight: int) -> None:
        super().__init__(format, key_of(file.key, groups), file.name, weight)
        self._file, self._groups, self._rows_before = file, groups, first

    def parse(self) -> Rows:
        try:
            tables = self.format.tables(self._file, self._groups)
            return Rows.concat(list(numbered(tables, self.label, self._rows_before)))
        except DAMAGE as error:
            return self.format.damaged(self.label, error)

    def sample(self) -> str:
        return self._file.sample(max(0, self._file.size - 4096))
