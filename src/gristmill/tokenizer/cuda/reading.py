"""From texts on the host to their ids on the GPU, reading no more of each than truncation needs."""

import functools
import itertools
from typing import Any

import numpy as np

from gristmill.native.indexing import edges_of
from gristmill.native.strings import LENGTH, Spans, slice_spans
from gristmill.tokenizer.added import FIRST, SET
from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.cuda.device import Gpu
from gristmill.tokenizer.cuda.kernels import (
    GROUP_BITS,
    Chunk,
    Model,
    Store,
    Work,
    add_up,
    count_piece,
    encode_tile,
    scatter_tile,
)
from gristmill.tokenizer.cuda.staging import Growing, Slot, chunks_of, cuts_after, most_bytes
from gristmill.tokenizer.cutting import UNITS_PER_TOKEN
from gristmill.tokenizer.loop import Tables

MOST_MODELS = 4


class Reading:
    """How far one side's texts have been read."""

    def __init__(self, gpu: Gpu, spans: Spans, limit: int, dtype: Any) -> None:
        self.spans = spans
        self.positions, self.counts = np.zeros(len(spans), np.int64), np.zeros(len(spans), np.int64)
        self.starts = edges_of(np.minimum(most_bytes(spans), limit))
        self.store = Store(gpu.empty(int(self.starts[-1]), dtype), gpu.upload(self.starts), gpu.upload(self.counts))

    def has_more(self, rows: Integers) -> Any:
        return self.positions[rows] < self.spans[rows, LENGTH]


class Reader:
    """The buffers and the models that stay on a GPU between calls."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.slots = itertools.cycle([Slot(gpu), Slot(gpu)])
        self._work = [Growing(gpu, gpu.empty, np.uint32 if name == "ids" else np.int32) for name in Work._fields]
        self._total = gpu.empty(1, np.int32)
        self._models: dict[int, tuple[Tables, Model]] = {}

    def model(self, tables: Tables) -> Model:
        if id(tables) not in self._models:
            if len(self._models) == MOST_MODELS:
                del self._models[next(iter(self._models))]
            openers, openings = np.zeros(256, np.uint8), tables.added.openings
            np.bitwise_or.at(openers, openings[:, FIRST], (1 << openings[:, SET]).astype(np.uint8))
            self._models[id(tables)] = tables, self._gpu.upload(Model(tables, openers))
        return self._models[id(tables)][1]

    def read(self, tables: Tables, sides: list[Reading], limit: int, finds_longer: bool) -> None:
        """Until each text has ended or passed `limit`; and if `finds_longer`, a pair's longer text is known."""
        samples = np.arange(len(sides[0].spans))
        wanted, read = (limit + 1) * UNITS_PER_TOKEN, 0
        while True:
            needs = [side.has_more(samples) & (side.counts[samples] <= limit) for side in sides]
            if finds_longer:
                in_doubt = _in_doubt(sides[0], sides[1], samples, limit)
                needs = [need | in_doubt & side.has_more(samples) for need, side in zip(needs, sides, strict=True)]
            if not np.any(needs):
                return
            for side, need in zip(sides, needs, strict=True):
                self._read_on(tables, side, samples[need], wanted)
            for side in sides:
                side.counts = self._gpu.download(side.store.counts)
            samples, read = samples[np.any(needs, axis=0)], read + wanted
            wanted = read

    def _read_on(self, tables: Tables, side: Reading, rows: Integers, units: int) -> None:
        spans, starts = side.spans[rows], side.positions[rows]
        side.positions[rows] = stops = cuts_after(spans, starts + units, tables.cuts)
        for pieces, owners in chunks_of(slice_spans(spans, starts, stops), rows, tables.cuts):
            slot = next(self.slots)
            self.encode(self.model(tables), *slot.upload(pieces, owners, tables.growth), side.store)
            slot.release()

    def encode(self, model: Model, chunk: Chunk, size: int, tiles: int, store: Store) -> None:
        """Queue the kernels that append a chunk's ids to their rows."""
        groups = (tiles >> GROUP_BITS) + 1
        tops = (tiles >> 2 * GROUP_BITS) + 1
        sizes = size, size * model.tables.growth, tiles + 1, tiles + 1, tiles + 1, groups, tops
        work = Work(*map(Growing.at_least, self._work, sizes))
        launch = self._gpu.launch
        launch(encode_tile, tiles + 1, model, chunk, work)
        launch(add_up, groups, work.counts, tiles + 1, 1 << GROUP_BITS, work.group_counts)
        launch(add_up, tops, work.group_counts, groups, 1 << GROUP_BITS, work.top_counts)
        launch(add_up, 1, work.top_counts, tops, tops, self._total)
        launch(count_piece, chunk.piece_count, chunk, work, store)
        launch(scatter_tile, tiles, chunk, work, store)


def _in_doubt(first: Reading, second: Reading, samples: Integers, limit: int) -> Any:
    """Both texts are too long, and the one that is behind may yet catch up. A tie counts for the second."""
    first_count, second_count = first.counts[samples], second.counts[samples]
    may_catch_up = np.where(first_count > second_count, second.has_more(samples), first.has_more(samples))
    return may_catch_up & (np.minimum(first_count, second_count) > limit)


reader_of = functools.cache(Reader)
