"""A dataset as one of the `datasets` library, over the same mapped shards."""

from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import import_extra
from gristmill.store.view import View


def to_hf(view: View) -> Any:
    datasets, tables = import_extra("datasets"), import_extra("datasets.table")
    shards = [shard for shard, entry in enumerate(view.manifest.shards) if entry.rows]
    if view.owner is not None or not shards:
        # A mapping outlives its file, which for a temporary dataset may be gone before `datasets` looks for it again.
        rows = tables.InMemoryTable(pa.concat_tables(view.whole().tables()))
    else:  # These are pickled as their paths, and what `map` makes of them goes to the disk.
        blocks = [tables.MemoryMappedTable(view.shard_table(shard), str(view.path(shard))) for shard in shards]
        rows = tables.ConcatenationTable.from_blocks(blocks)
    indices = None
    if view.selection is not None:
        indices = tables.InMemoryTable(pa.table({"indices": view.selection.view(np.uint64)}))
    return datasets.Dataset(rows, indices_table=indices, fingerprint=view.identity)
