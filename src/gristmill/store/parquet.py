"""Rows as a Parquet file, in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gristmill.flow.types import leaf_type

GROUP_BYTES = 32 << 20  # A reader has to hold a whole row group to show one row.


def write_parquet(
    tables: Iterable[pa.Table], schema: pa.Schema, file: BinaryIO, notes: Mapping[str, str] | None = None
) -> None:
    """The tables must have this schema. `notes` become the file's key-value metadata."""
    # Arrays of floats seldom repeat a value, and trying a dictionary on them takes longer than all the rest.
    repetitive = [
        name + ".list.element" * str(kind).count("list<")
        for name, kind in zip(schema.names, schema.types, strict=True)
        if not (pa.types.is_nested(kind) and pa.types.is_floating(leaf_type(kind)))
    ]
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repetitive, write_page_index=True) as writer:
        for group in _row_groups(tables):
            writer.write_table(group, row_group_size=group.num_rows)
        if notes:
            writer.add_key_value_metadata(dict(notes))


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        step = max(1, table.num_rows * GROUP_BYTES // (table.nbytes + 1))
        for start in range(0, table.num_rows, step):
            piece = table.slice(start, step)
            if waiting and size + piece.nbytes > GROUP_BYTES:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
            waiting.append(piece)
            size += piece.nbytes
    if waiting:
        yield pa.concat_tables(waiting)
