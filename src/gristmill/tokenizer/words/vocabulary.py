"""A learnt vocabulary, and turning a table's numbers into rows of its ids."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.native.arrow_buffers import read_only
from gristmill.native.indexing import expand
from gristmill.native.jit import kernel
from gristmill.tokenizer.arrays import Ids, Integers, uint64
from gristmill.tokenizer.ragged import RaggedIds, id_type
from gristmill.tokenizer.words.packed import pack
from gristmill.tokenizer.words.table import WordTable

NO_ID = -1


class RowShape(NamedTuple):
    start_id: int | None = None
    room: int | None = None  # The most words in a row.
    overlap: int | None = None  # With it, a long document becomes several rows.


class Vocabulary:
    def __init__(self, words: pa.Array, counts: Integers) -> None:
        """Both by id. The special tokens come first, and count 0."""
        self.words, self.counts = words, counts

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.words, self.counts)

    @functools.cached_property
    def listed(self) -> list[str]:
        return list(self.words.to_pylist())

    @functools.cached_property
    def table(self) -> WordTable:
        """In which a word's number is its id + 1."""
        table = WordTable()
        table.add(pack(self.words), self.counts)
        return table

    def ids_by_number(self, unknown_id: int | None) -> Integers:
        ids = np.arange(-1, len(self.words), dtype=np.int32)
        ids[0] = NO_ID if unknown_id is None else unknown_id
        return ids

    def rows(
        self, numbers: Ids, offsets: Integers, ids: Integers, shape: RowShape
    ) -> tuple[RaggedIds, Integers | None]:
        """Rows of `ids[number]` without NO_ID; and, if they are windows, the document of each."""
        start_id, room, overlap = shape
        if room is not None and NO_ID in ids:
            known = np.flatnonzero(ids[numbers] != NO_ID)
            numbers, offsets = numbers[known], known.searchsorted(offsets)
        starts, stops, documents = offsets[:-1].copy(), offsets[1:].copy(), None
        truncated = np.zeros(len(starts), np.bool_)
        if room is not None and overlap is None:
            truncated, stops = stops - starts > room, np.minimum(stops, starts + room)
        elif room is not None and overlap is not None:
            step = room - overlap
            windows = 1 + np.maximum(stops - starts - room + step - 1, 0) // step
            documents = np.arange(len(starts)).repeat(windows)
            starts = starts[documents] + step * expand(0, windows)
            truncated, stops = truncated[documents], np.minimum(stops[documents], starts + room)
        values = np.empty((stops - starts).sum() + len(starts), id_type(len(self.words)))
        offsets = np.zeros(len(starts) + 1, np.int64)
        _renumber(read_only(numbers), starts, stops, ids, NO_ID if start_id is None else start_id, values, offsets)
        return RaggedIds(values[: offsets[-1]], offsets, truncated), documents


@kernel
def _renumber(
    numbers: Ids, starts: Integers, stops: Integers, ids: Integers, start_id: int, values: Ids, offsets: Integers
) -> None:
    at = 0
    for row in range(len(starts)):
        values[uint64(at)] = start_id
        at += start_id != NO_ID
        given = numbers[starts[row] : stops[row]]
        ids_here, lowest = values[at:], 0
        for i in range(len(given)):
            ids_here[i], lowest = ids[given[i]], min(lowest, ids[given[i]])
        if lowest != NO_ID:
            at += len(given)
        else:  # Much slower, since each word's place depends on the word before.
            for number in given:
                values[uint64(at)] = ids[number]
                at += ids[number] != NO_ID
        offsets[row + 1] = at
