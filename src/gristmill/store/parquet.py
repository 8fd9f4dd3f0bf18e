"""Rows as a Parquet file, in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gristmill.flow.types import leaf_type

GROUP_BYTES = 32 << 20  # A reader has to hold a whole row group to show one row.
VALUES_SAMPLED = 1024


def write_parquet(
    tables: Iterable[pa.Table], schema: pa.Schema, file: BinaryIO, notes: Mapping[str, str] | None = None
) -> None:
    """The tables must have this schema. `notes` become the file's key-value metadata."""
    groups = _row_groups(tables)
    first = list(islice(groups, 1))
    repetitive = [
        name + ".list.element" * str(kind).count("list<")
        for place, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True))
        if not pa.types.is_floating(leaf_type(kind)) or (first and _repeats(first[0].column(place)))
    ]
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repetitive, write_page_index=True) as writer:
        for group in chain(first, groups):
            writer.write_table(group, row_group_size=group.num_rows)
        if notes:
            writer.add_key_value_metadata(dict(notes))


def _repeats(floats: pa.ChunkedArray) -> bool:
    """Most floats do not, and trying a dictionary on them takes longer than all the rest."""
    if pa.types.is_nested(floats.type):
        return False
    sample = floats.slice(0, VALUES_SAMPLED).to_numpy()
    return len(np.unique(sample)) < 0.9 * len(sample)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        step = max(1, table.num_rows * GROUP_BYTES // ((whole := table.nbytes) + 1))
        for start in range(0, table.num_rows, step):
            piece = table.slice(start, step)
            more = whole if step >= table.num_rows else piece.nbytes
            if waiting and size + more > GROUP_BYTES:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
            waiting.append(piece)
            size += more
    if waiting:
        yield pa.concat_tables(waiting)
