"""Batches by token budget.

Rows are sorted by length within *pools*. A pool is a sample from all over the dataset, and always the same one, so
its number of batches is too. Each sweep shuffles rows of like length among themselves, then the batches.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.loader.plans import Plan
from gristmill.loader.reader import Reader
from gristmill.loader.shuffling import Shuffle, permutation, seed_key
from gristmill.native.indexing import Ints, edges_of, expand, share_out

POOL_ROWS = 1 << 18
LIKE_LENGTH = 1.03  # Lengths within this ratio share a bucket.


class Pool(NamedTuple):
    samples: Ints
    edges: Ints


class BudgetPlan(Plan):
    def __init__(
        self, reader: Reader, max_tokens: int, max_rows: int | None, window: int, seed: int | None, drop_last: bool
    ) -> None:
        """The reader's columns are the sequences that count. With no seed, nothing is shuffled."""
        self._arguments = reader, max_tokens, max_rows, window, seed, drop_last
        self._reader, self._max_tokens, self._max_rows = reader, max_tokens, max_rows or max_tokens
        self._seed, self._drop_last = seed, drop_last
        self.count = len(reader.view)
        key = None if seed is None else seed_key(seed, "pools")
        self._members = Shuffle(self.count, min(window, POOL_ROWS), key)
        self._bounds = np.append(np.arange(0, self.count, self._members.even_window), self.count)
        self._batch_counts: dict[int, int] = {}
        self._sorted = functools.lru_cache(1)(self._sort)
        self._pool = functools.lru_cache(4)(self._arrange)

    def __reduce__(self) -> tuple[Any, ...]:
        return BudgetPlan, self._arguments

    def samples(self, timeline: Ints) -> Ints:
        samples = np.empty_like(timeline)
        for sweep, pool, first, end in self._pools(int(timeline.min()), int(timeline.max()) + 1):
            inside = (first <= timeline) & (timeline < end)
            if inside.any():
                samples[inside] = self._pool(sweep, pool).samples[timeline[inside] - first]
        return samples

    def steps(self, start: int, stop: int, world: int) -> int:
        batches = 0
        for sweep, pool, first, end in self._pools(start, stop):
            if first < start or end > stop:
                batches += len(self._inner_edges(sweep, pool, first, start, stop))
            else:
                batches += self._batch_counts.get(pool) or len(self._sorted(pool)[2]) - 1
        return batches // world if self._drop_last else -(-batches // world)

    def edges(self, start: int, stop: int, world: int) -> Iterator[Ints]:
        held = np.array([start])
        for sweep, pool, first, end in self._pools(start, stop):
            held = np.append(held, self._inner_edges(sweep, pool, first, start, stop))
            # The last steps wait, since their batches may have to be divided among the ranks.
            if end < stop and (ready := ((len(held) - 1) // world - world) * world) > 0:
                yield held[: ready + 1]
                held = held[ready:]
        extra = (len(held) - 1) % world
        held = held[: len(held) - extra] if self._drop_last else _divide_last(held, -extra % world)
        if len(held) > 1:
            yield held

    def _inner_edges(self, sweep: int, pool: int, first: int, start: int, stop: int) -> Ints:
        """The ends of a pool's batches, as far as they lie between `start` and `stop`."""
        edges = self._pool(sweep, pool).edges + first
        ends: Ints = np.minimum(edges[1:][(edges[1:] > start) & (edges[:-1] < stop)], stop)
        return ends

    def _pools(self, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
        """The sweep, number, first position and end of each pool that this stretch of the timeline touches."""
        sizes = np.diff(self._bounds)
        for sweep in range(start // self.count, (stop - 1) // self.count + 1) if stop > start else ():
            # Pools keep their circular order, in which each one's rows lie on disk next to the last one's.
            turn = 0 if self._seed is None else seed_key(self._seed, "first pool", sweep) % len(sizes)
            edges = edges_of(np.roll(sizes, -turn)) + sweep * self.count
            for place in np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop)).tolist():
                yield sweep, (place + turn) % len(sizes), int(edges[place]), int(edges[place + 1])

    def _arrange(self, sweep: int, pool: int) -> Pool:
        samples, buckets, edges = self._sorted(pool)
        if self._seed is None:
            return Pool(samples, edges)
        mixed = permutation(len(samples), seed_key(self._seed, "rows", sweep, pool))
        samples = samples[mixed[buckets[mixed].argsort(kind="stable")]]
        batches = permutation(len(edges) - 1, seed_key(self._seed, "batches", sweep, pool))
        sizes = np.diff(edges)[batches]
        return Pool(samples[expand(edges[batches], sizes)], edges_of(sizes))

    def _sort(self, pool: int) -> tuple[Ints, Any, Ints]:
        """A pool's samples, longest first; their buckets; and the edges of their batches."""
        samples, view = np.sort(self._members(np.arange(*self._bounds[pool : pool + 2]))), self._reader.view
        picked = self._reader.pick(samples if view.selection is None else view.selection[samples])
        lengths = np.maximum.reduce([picked.lengths(name) for name in self._reader.columns]).clip(1)
        if (longest := int(lengths.max())) > self._max_tokens:
            raise GristmillError(
                f"Row {samples[lengths.argmax()]:,} has {longest:,} tokens, more than max_tokens={self._max_tokens}. "
                "Raise max_tokens, or tokenize with max_length= (and overlap=, to keep all of the text)."
            )
        buckets = -(np.log(np.arange(longest + 1).clip(1)) / np.log(LIKE_LENGTH)).astype(np.int16)[lengths]
        order = buckets.argsort(kind="stable")
        buckets = buckets[order]
        firsts = np.flatnonzero(np.diff(buckets, prepend=1))
        widths = np.maximum.reduceat(lengths[order], firsts)
        starts, at = [], 0
        for width, end in zip(widths.tolist(), [*firsts[1:].tolist(), len(samples)], strict=True):
            rows = min(self._max_rows, self._max_tokens // width)
            starts.append(np.arange(at, end, rows))  # A bucket's last batch is filled from the next.
            at += rows * len(starts[-1])
        edges = np.concatenate([*starts, [len(samples)]])
        self._batch_counts[pool] = len(edges) - 1
        return samples[order], buckets, edges


def _divide_last(edges: Ints, more: int) -> Ints:
    """Make `more` batches by dividing the last ones. If they run out of rows, go past the end."""
    added = []
    for stop, start in itertools.pairwise(map(int, edges[::-1])):
        if not more:
            break
        parts = min(more + 1, stop - start)
        added.append(share_out(start, stop, parts)[1:-1])
        more -= parts - 1
    return np.sort(np.concatenate([edges, *added, edges[-1] + 1 + np.arange(more)]))
