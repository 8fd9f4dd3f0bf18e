"""The word ids of a dataset, read where they are mapped."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.loader.reader import checked_table
from gristmill.native.indexing import edges_of
from gristmill.native.threads import parallel_map, thread_count
from gristmill.steps.words import saved_words
from gristmill.store.shard import DamagedShardError
from gristmill.store.tokens import IDS
from gristmill.store.view import View
from gristmill.tokenizer.arrays import Ids, Integers

MOST_MAPPED_SHARDS = 4096
IDS_AT_ONCE = 1 << 22
LONGEST_SENTENCE = 10_000  # gensim trains on no more of one.


class Batch(NamedTuple):
    """The documents of a record batch that are in the view. A *position* counts their ids alone."""

    values: Ids
    starts: Integers  # Of each document among `values`.
    edges: Integers  # The position of each document's start, and of the last one's end.

    def ids(self, first: int, stop: int) -> Ids:
        """From one position to another."""
        row, last = (self.edges.searchsorted([first, stop - 1], "right") - 1).tolist()
        shifts = self.starts[row : last + 1] - self.edges[row : last + 1]
        if shifts[0] == shifts[-1]:
            return self.values[first + shifts[0] : stop + shifts[0]]
        lengths = np.diff(self.edges[row : last + 2].clip(first, stop))
        ids: Ids = self.values[np.arange(first, stop) + shifts.repeat(lengths)]
        return ids


class StoredWords:
    def __init__(self, view: View) -> None:
        tokenizer = saved_words(view) if IDS in view.schema.names or not len(view) else None
        if tokenizer is None:
            raise GristmillError("This dataset has no word ids. Build it with .tokenize(gm.Words()).")
        self.view, self.tokenizer = view, tokenizer
        self.words: pa.Array = tokenizer.vocabulary.words
        self.shards = len(view.manifest.shards)
        self.batches = functools.lru_cache(MOST_MAPPED_SHARDS)(functools.partial(_batches_in, view))

    def count(self) -> Integers:
        """How often each id occurs in the view. Special tokens count 0."""
        threads, size = min(thread_count(), self.shards), len(self.words)

        def count_share(thread: int) -> Integers:
            counts = np.zeros(size, np.int64)
            for shard in range(thread, self.shards, threads):
                for batch in self.batches(shard):
                    for first in range(0, batch.edges[-1], IDS_AT_ONCE):
                        ids = batch.ids(first, min(first + IDS_AT_ONCE, batch.edges[-1]))
                        if ids.min() < 0 or ids.max() >= size:
                            raise DamagedShardError(self.view.path(shard), "it has ids that its vocabulary has not")
                        found = np.bincount(ids)
                        counts[: len(found)] += found
            return counts

        counts = sum(parallel_map(count_share, threads), np.zeros(size, np.int64))
        counts[: len(self.tokenizer.special_tokens)] = 0
        return counts


def _batches_in(view: View, shard: int) -> list[Batch]:
    batches, selected, first = [], view.selected_in(shard), 0
    for chunk in checked_table(view, shard, [IDS])[0].chunks if len(view) else ():
        offsets = chunk.offsets.to_numpy()
        if offsets[0] < 0 or offsets[-1] > len(chunk.values) or (offsets[1:] < offsets[:-1]).any():
            raise DamagedShardError(view.path(shard), "its lists point outside it")
        starts, edges = offsets[:-1], offsets - offsets[0] if offsets[0] else offsets
        if selected is not None:
            rows = selected[slice(*selected.searchsorted([first, first + len(chunk)]))] - first
            starts, edges = offsets[rows], edges_of(offsets[rows + 1] - offsets[rows])
        batches.append(Batch(chunk.values.to_numpy(), starts, edges))
        first += len(chunk)
    return batches


class Sentences:
    """Lists of words that can be read again and again, as gensim wants them. Special tokens are left out."""

    def __init__(self, view: View) -> None:
        self._stored = StoredWords(view)

    def __reduce__(self) -> tuple[type, tuple[View]]:
        return Sentences, (self._stored.view,)

    def _spans(self) -> Iterator[tuple[Ids, list[int]]]:
        """Ids, and the bounds of the sentences among them."""
        stored = self._stored
        special = len(stored.tokenizer.special_tokens)
        for batch in (batch for shard in range(stored.shards) for batch in stored.batches(shard)):
            edges = batch.edges
            cuts = np.unique([0, *edges.searchsorted(np.arange(0, edges[-1], IDS_AT_ONCE >> 4)), len(edges) - 1])
            for row, stop in itertools.pairwise(cuts):
                ids = batch.ids(edges[row], edges[stop]) if edges[stop] > edges[row] else batch.values[:0]
                kept = np.flatnonzero(ids >= special)
                bounds = kept.searchsorted(edges[row : stop + 1] - edges[row])
                long = np.flatnonzero(np.diff(bounds) > LONGEST_SENTENCE)
                more = [np.arange(bounds[i], bounds[i + 1], LONGEST_SENTENCE)[1:] for i in long]
                yield ids[kept], np.sort(np.concatenate([bounds, *more])).tolist()

    def __iter__(self) -> Iterator[list[str]]:
        vocab = np.array(self._stored.tokenizer.vocab, object)
        for ids, bounds in self._spans():
            for start, stop in itertools.pairwise(bounds):
                yield vocab[ids[start:stop]].tolist()

    @functools.cached_property
    def _length(self) -> int:
        return sum(len(bounds) - 1 for _, bounds in self._spans())

    def __len__(self) -> int:
        return self._length
