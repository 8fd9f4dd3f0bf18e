"""A sweep's order as arithmetic: any position's sample is computed directly, and nothing is stored.

To keep reads local, the samples can be seen as equal *strata* that are all read at once, each from a random start
and round in a circle. A *window* is then the next block of every stratum, and only its samples are permuted. Since
every stratum is in every window, a window mirrors the whole dataset even when that is sorted.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gristmill.errors import check_count
from gristmill.flow.hashing import key_of
from gristmill.native.indexing import Ints
from gristmill.native.jit import inlined, kernel
from gristmill.store.view import View

SHUFFLED_WHOLE_BYTES = 4 * 10**9
LARGE_SAMPLE_BYTES = 4000  # From this size a sample alone is a fair read from a disk.
WINDOW_BYTES = 1 << 30
MAX_STRATA = 4096
MIN_BLOCK = 8  # Samples.
ROUNDS = 4  # Each changes both halves.

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
MIXER = np.uint64(0xD6E8FEB86659FD93)
HALF = np.uint64(32)


def seed_key(seed: int, *purpose: object) -> int:
    return int(key_of(seed, *purpose)[:15], 16)


def stored_bytes(view: View) -> int:
    """Of the view's share of the shards."""
    return sum(entry.size for entry in view.manifest.shards) * len(view) // max(1, int(view.starts[-1]))


def choose_window(view: View, samples: int, asked: int | None) -> int:
    if asked is not None:
        return max(1, min(samples, check_count("shuffle_window", asked)))
    size = stored_bytes(view)
    if size <= SHUFFLED_WHOLE_BYTES or size >= LARGE_SAMPLE_BYTES * samples:
        return max(1, samples)
    return max(1, WINDOW_BYTES * samples // size)


@dataclass(frozen=True)
class Shuffle:
    count: int
    window: int  # The most samples that are permuted among themselves.
    key: int | None  # None leaves the samples in order.

    @functools.cached_property
    def even_window(self) -> int:
        """So that the last window is not a small one."""
        windows = max(1, -(-self.count // self.window))
        return max(1, -(-self.count // windows))

    def __call__(self, timeline: Ints) -> Ints:
        if self.key is None:
            return timeline % self.count
        samples = np.empty_like(timeline)
        strata = max(1, min(MAX_STRATA, self.window // MIN_BLOCK)) if self.window < self.count else 1
        _shuffle(timeline, self.count, self.even_window, strata, self.key, samples)
        return samples


def permutation(count: int, key: int) -> Ints:
    return Shuffle(count, max(1, count), key)(np.arange(count))


@kernel
def _shuffle(timeline: Ints, count: int, window: int, strata: int, key: int, out: Ints) -> None:
    i = 0
    while i < len(timeline):
        sweep, position = divmod(timeline[i], count)
        first = position - position % window
        start, size = sweep * count + first, min(window, count - first)
        stop = i
        while stop < len(timeline) and 0 <= timeline[stop] - start < size:
            out[stop] = timeline[stop] - start
            stop += 1
        sweep_key = _hash(np.uint64(key), np.uint64(sweep))
        _permute(out[i:stop], size, _hash(sweep_key, np.uint64(first)))
        if window < count:
            _spread(out[i:stop], first, count, strata, ~sweep_key)
        i = stop


@inlined
def _permute(values: Ints, count: int, key: Any) -> None:
    """A Feistel network on a nearly square grid, applied again to the few results that fall past `count`."""
    height = np.uint64(np.sqrt(count)) + np.uint64(1)
    width = np.uint64(count) // height + np.uint64(1)
    for i in range(len(values)):  # With no branch in it, this loop is vectorised.
        values[i] = _feistel(values[i], height, width, key)
    for i in range(len(values)):
        while values[i] >= count:
            values[i] = _feistel(values[i], height, width, key)


@inlined
def _feistel(value: int, height: Any, width: Any, key: Any) -> Any:
    row = np.uint64((value + 0.5) / width)  # Exact below 2 ** 51, and unlike integer division it has a vector form.
    column = np.uint64(value) - row * width
    for _ in range(ROUNDS):
        row = _add_hash(row, height, key, column)
        column = _add_hash(column, width, ~key, row)
        key += MIXER
    return np.int64(row * width + column)


@inlined
def _add_hash(value: Any, limit: Any, key: Any, other: Any) -> Any:
    total = value + ((_hash(key, other) >> HALF) * limit >> HALF)
    return min(total, total - limit)  # Unsigned, so this is the remainder.


@inlined
def _spread(values: Ints, first: int, count: int, strata: int, key: Any) -> None:
    size, extra = divmod(count, strata)
    for i in range(len(values)):
        depth, stratum = divmod(first + values[i], strata)
        length = size + (stratum < extra)
        turn = np.int64(_hash(key, np.uint64(stratum)) >> np.uint64(2))
        values[i] = stratum * size + min(stratum, extra) + (depth + turn) % length


@inlined
def _hash(key: Any, value: Any) -> Any:
    mixed = (key ^ value) * GOLDEN
    mixed = (mixed ^ (mixed >> HALF)) * MIXER
    return mixed ^ (mixed >> HALF)
