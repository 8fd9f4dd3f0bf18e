"""Datasets whose shards and record batches are cut just where a test wants them."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from gristmill.dataset import Dataset
from gristmill.flow.rows import Origins, Rows
from gristmill.flow.types import to_stored
from gristmill.store.folder import Folder
from gristmill.store.manifest import Entry, Manifest
from gristmill.store.shard import checksum_in, write_shard
from gristmill.store.view import View


def store(columns, cuts=(), chunk=None, **tokens):
    """`cuts` are the rows at which a new shard starts, and `chunk` is the most rows in a record batch."""
    table = to_stored(pa.table(columns))
    owner = tempfile.TemporaryDirectory()
    with Folder.hold(Path(owner.name)) as folder:
        entries = []
        for start, stop in itertools.pairwise([0, *cuts, len(table)]):
            part = table.slice(start, stop - start)
            rows = Rows(part, Origins.in_memory(len(part)))
            shard = write_shard(folder.work, f"{len(entries):024x}", rows, {}, batches=iter(part.to_batches(chunk)))
            file, checksum = f"shards/{shard.name}", checksum_in(shard.name)
            entries.append(Entry(file, len(part), shard.size, checksum, {}, shard.values, 0, start))
        attachments = {"tokens": folder.attach("tokens", json.dumps(tokens))} if tokens else {}
        folder.commit(Manifest(table.schema, "a test", None, [], {}, attachments, entries, {"work": []}))
    return Dataset(View.open(owner.name, owner))


def numbered(count, **options):
    return store({"n": np.arange(count)}, **options)


def documents(lengths, first=10, dtype=np.uint32):
    """Lists of these lengths in which no id repeats."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.LargeListArray.from_arrays(offsets, np.arange(first, first + offsets[-1]).astype(dtype))


def numbers(batches, name="n"):
    return [batch[name].tolist() for batch in batches]


def flat(batches, name="n"):
    return list(itertools.chain.from_iterable(numbers(batches, name)))


def sparse_table(rows, sequences=False):
    """A column `s` of vectors of five numbers."""
    vector = pa.struct([("indices", pa.large_list(pa.int32())), ("values", pa.large_list(pa.float32()))])
    kind, role = pa.large_list(vector) if sequences else vector, {b"gristmill": b"sparse", b"gristmill.size": b"5"}
    return pa.table([pa.array(rows, kind)], schema=pa.schema([pa.field("s", kind, metadata=role)]))
