"""Finished units of a slow stage, wherever they are kept, and how they are joined into one shard.

A unit is known by a hash of its input. So any shard of the same stage can *donate* it: the parts that a killed build
saved, a shard with a few failures, or last week's shard from before a file was added.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from gristmill.flow import types
from gristmill.flow.hashing import Hashes
from gristmill.flow.splits import split_bytes
from gristmill.native.indexing import Ints
from gristmill.runner.stamps import Stamps
from gristmill.store.files import replacing
from gristmill.store.shard import Shard

# What a unit left besides rows: an amount for a count, or the stamp of a file that it may have read.
NOTE_SCHEMA = pa.schema(
    [("unit", pa.int64()), ("is_file", pa.bool_()), ("name", pa.large_string()), ("value", pa.int64())]
)
BATCH_BYTES = 16 << 20
KEYS_INDEXED_PER_SHARD = 256


@dataclass(frozen=True)
class Finished:
    table: pa.Table
    keys: Hashes  # One for each unit.
    lengths: Ints  # How many of the table's rows each unit gave.
    notes: pa.Table

    @classmethod
    def load(cls, shard: Shard) -> Self:
        units, notes = shard.section("units"), shard.section("notes")
        assert units is not None
        keys, lengths = (column.to_numpy() for column in units.columns)
        return cls(shard.table(), keys, lengths.astype(np.int64), notes or NOTE_SCHEMA.empty_table())

    def sections(self) -> dict[str, pa.Table]:
        units = pa.table({"key": self.keys, "rows": self.lengths.astype(np.uint32)})
        return {"units": units, **({"notes": self.notes} if self.notes.num_rows else {})}

    def counts(self) -> Counter[str]:
        counts = Counter(dropped=int((self.lengths == 0).sum()))
        amounts = self.notes.filter(~self.notes["is_file"].to_numpy())
        for name, amount in zip(amounts["name"].to_pylist(), amounts["value"].to_pylist(), strict=True):
            counts[name] += amount
        return counts

    def without_stale(self, stamps: Stamps) -> Self:
        keys = self.keys.copy()
        keys[stale_units(self.notes, stamps)] = 0  # Matches no input.
        return replace(self, keys=keys)


def stale_units(notes: pa.Table, stamps: Stamps) -> Ints:
    """The units that may have read a file which has changed since."""
    files = notes.filter(notes["is_file"])
    names = files["name"].combine_chunks().dictionary_encode()
    now = np.array([stamps[name] for name in names.dictionary.to_pylist()], np.int64)
    units: Ints = files["unit"].to_numpy()[now[names.indices.to_numpy()] != files["value"].to_numpy()]
    return units


def look_up(wanted: Hashes, known: Hashes) -> Ints:
    """Where each wanted key first stands among the known ones, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = known.argsort(kind="stable")
    places = order[known[order].searchsorted(wanted).clip(max=len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


def join(keys: Hashes, donors: Sequence[Finished]) -> tuple[Ints, Finished]:
    """Which of these units the donors have, and their results in that order. No rows are copied."""
    if len(donors) == 1 and np.array_equal(donors[0].keys, keys):
        return np.arange(len(keys)), donors[0]
    places = look_up(keys, np.concatenate([keys[:0], *(donor.keys for donor in donors)]))
    units = np.flatnonzero(places >= 0)
    places = places[units]
    firsts = np.cumsum([0, *(len(donor.keys) for donor in donors)])
    owners = firsts.searchsorted(places, "right") - 1
    lengths = np.concatenate([units[:0], *(donor.lengths for donor in donors)])[places]
    offsets = np.concatenate([units[:0], *(donor.lengths.cumsum() - donor.lengths for donor in donors)])[places]
    run_starts = np.flatnonzero((np.diff(places, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0))
    run_lengths = np.add.reduceat(lengths, run_starts) if len(units) else lengths
    runs = zip(owners[run_starts], offsets[run_starts], run_lengths, strict=True)
    table = types.concat([donors[owner].table.slice(offset, length) for owner, offset, length in runs if length])

    renumbered = np.full(firsts[-1], -1)
    renumbered[places] = np.arange(len(places))
    owned = zip(donors, firsts, strict=False)
    noted = np.concatenate([units[:0], *(renumbered[donor.notes["unit"].to_numpy() + first] for donor, first in owned)])
    order = noted.argsort(kind="stable")[(noted < 0).sum() :]
    notes = pa.concat_tables([NOTE_SCHEMA.empty_table(), *(donor.notes for donor in donors)]).take(order)
    return units, Finished(table, keys[units], lengths, notes.set_column(0, "unit", pa.array(noted[order])))


def rows_per_batch(table: pa.Table) -> int:
    """Depends on the values alone, not on how they are chunked, which the clock decided."""
    size = (
        sum(
            table.num_rows * kind.bit_width if types.is_number(kind) else sum(map(_bits, table.column(place).chunks))
            for place, kind in enumerate(table.schema.types)
        )
        // 8
    )
    return max(1, math.ceil(table.num_rows / (1 + size // max(BATCH_BYTES, split_bytes(table.num_columns)))))


def _bits(array: pa.Array) -> int:
    if pa.types.is_large_string(array.type) or pa.types.is_large_binary(array.type):
        offsets = np.frombuffer(array.buffers()[1] or bytes(8), np.int64)[array.offset :]
        return 8 * int(offsets[len(array)] - offsets[0]) + 64 * len(array)
    if types.is_list(array.type):
        return _bits(array.flatten())
    if pa.types.is_struct(array.type):
        return sum(map(_bits, array.flatten()))
    fixed_width = pa.types.is_primitive(array.type) and not pa.types.is_null(array.type)
    return len(array) * int(array.type.bit_width if fixed_width else 64)


def batches_of(table: pa.Table, size: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, table.num_rows, size):
        # Copied even from one chunk: a slice would be written with some of its neighbour's bytes as padding.
        columns = [_canonical(pa.concat_arrays(column.chunks)) for column in table.slice(start, size).columns]
        yield pa.RecordBatch.from_arrays(columns, schema=table.schema)


def _canonical(array: pa.Array) -> pa.Array:
    """What lies beneath a missing struct or array depends on how it was made. This puts nulls there."""
    kind = array.type
    if not kind.num_fields:
        return array
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays([*map(_canonical, array.flatten())], fields=list(kind), mask=array.is_null())
    if pa.types.is_large_list(kind) and pa.types.is_nested(kind.value_type):
        return pa.LargeListArray.from_arrays(array.offsets, _canonical(array.values), kind, mask=array.is_null())
    if pa.types.is_fixed_size_list(kind) and array.null_count:
        return array.take(pa.array(np.arange(len(array)), mask=array.is_null().to_numpy(zero_copy_only=False)))
    return array


def write_donor_index(path: Path, shards: Iterable[Shard], folder: Path) -> None:
    """A sample of each shard's keys: enough to find a donor that shares a stretch of input, in bounded memory."""
    files, samples = [], []
    for shard in shards:
        units = shard.section("units")
        assert units is not None
        files.append(str(shard.path.relative_to(folder)))
        samples.append(units["key"].to_numpy()[:: 1 + units.num_rows // KEYS_INDEXED_PER_SHARD].copy())
    keys = np.concatenate([np.empty(0, np.uint64), *samples])
    owners = np.arange(len(samples), dtype=np.int32).repeat([len(sample) for sample in samples])
    order = keys.argsort()
    column = pa.DictionaryArray.from_arrays(owners[order], pa.array(files, pa.string()))
    table = pa.table({"key": keys[order], "file": column})
    with replacing(path) as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def find_donors(index: pa.Table, keys: Hashes) -> list[str]:
    """The files that hold some of these units."""
    known = index["key"].to_numpy()
    starts, stops = known.searchsorted(keys), known.searchsorted(keys, "right")
    hits = [place for i in np.flatnonzero(stops > starts) for place in range(starts[i], stops[i])]
    return sorted(set(index["file"].take(pa.array(hits, pa.int64())).to_pylist()))
