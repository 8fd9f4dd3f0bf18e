"""Parquet files."""

from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES
from gristmill.sources.files import File, codec_of
from gristmill.sources.format import DAMAGE, FileSplit
from gristmill.sources.tables import TableFormat, numbered

LARGEST_GROUP_READ_WHOLE = 4 * SPLIT_BYTES
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
PANDAS_INDEX = "__index_level_"


class Parquet(TableFormat):
    uniform_files = True
    expansion = 4

    def blocks(self, file: File) -> Iterator[Rows]:
        return self.read_groups(file, None, 0)

    def read_groups(self, file: File, groups: range | None, first: int) -> Iterator[Rows]:
        with file.open(seekable=True) as stream:
            reader = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            stored = [name for name in reader.schema_arrow.names if not name.startswith(PANDAS_INDEX)]
            partitions = {key: value for key, value in _partitions(file.name) if key not in stored}
            columns = self.wanted([*stored, *partitions])
            own = [name for name in columns if name not in partitions]
            sizes = [reader.metadata.row_group(i).total_byte_size for i in groups or range(reader.num_row_groups)]
            rows = sum(reader.metadata.row_group(i).num_rows for i in groups or range(reader.num_row_groups))
            # Dictionary pages make the stored size an underestimate, so batches stay well below a split.
            batch_rows = max(1, min(1 << 16, rows * SPLIT_BYTES // (2 * sum(sizes) + 1)))
            batches = reader.iter_batches(batch_rows, groups and list(groups), own, use_threads=False)
            empty = [] if rows else [reader.schema_arrow.empty_table().select(own)]
            tables = empty or (pa.Table.from_batches([batch]) for batch in batches)
            constants = {name: partitions[name] for name in columns if name in partitions}
            yield from numbered((_with_constants(table, constants) for table in tables), file.name, first)

    def splits(self, file: File) -> Iterator[FileSplit]:
        """Workers read their own row groups, unless the groups are too large to be splits."""
        if not file.enterable or codec_of(file.name):
            return super().splits(file)
        with file.open() as stream:
            metadata = pq.read_metadata(stream)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        if not groups or max(group.total_byte_size for group in groups) > LARGEST_GROUP_READ_WHOLE:
            return super().splits(file)
        splits: list[FileSplit] = []
        start = first = size = rows = 0
        for stop, group in enumerate(groups, 1):
            size, rows = size + group.total_byte_size, rows + group.num_rows
            if size >= SPLIT_BYTES // 2 or stop == len(groups):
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
            return Rows.concat(list(self.format.read_groups(self._file, self._groups, self._rows_before)))
        except DAMAGE as error:
            return self.format.damaged(self.label, error)

    def sample(self) -> str:
        return self._file.sample(max(0, self._file.size - 4096))
