"""Batches for a language model: windows of one long text, made of all the documents.

The text is never stored. Documents are kept in *runs* of neighbours, few enough for each sweep to shuffle them
and add up their lengths. In a small dataset every document is a run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.arrays import form_of
from gristmill.loader.groups import WIDE, Collator, Group
from gristmill.loader.reader import Reader, checked_table
from gristmill.loader.shuffling import permutation, seed_key
from gristmill.loader.slabs import Slabs
from gristmill.native.indexing import Array, Ints, edges_of
from gristmill.native.jit import kernel
from gristmill.store.shard import DamagedShardError
from gristmill.store.tokens import IDS, tokens_of
from gristmill.store.view import View

RUNS = 1 << 15
MANY_SHARDS = 256  # From here a run is a whole record batch, so that starting reads only the ends of each.
NO_SEPARATOR = -1
ROW, COUNT, SKIP, TAKE = range(4)  # What is known of a stretch: its run's first row and rows, and its tokens in it.


class Text(NamedTuple):
    """One sweep's."""

    rows: Ints  # The first of each run.
    counts: Ints
    edges: Ints  # Of the runs, in tokens, counted from the first window.


class TextCollator(Collator):
    gives_arrays = (True, True)

    def __init__(self, view: View, seq_len: int, seed: int | None) -> None:
        """With no seed, the documents stay in order."""
        form = form_of(view.schema.field(IDS)) if IDS in view.schema.names else None
        if form is None or form.shape != (None,) or form.dtype.kind not in "iu":
            raise GristmillError(f"lm_batches needs token ids in a column {IDS!r}. Build the dataset with .tokenize.")
        self._reader, self._dtype, self._seq_len, self._seed = Reader(view, [IDS]), form.dtype, seq_len, seed
        separator = tokens_of(view).separator_id
        self._separator = NO_SEPARATOR if separator is None else separator
        self._runs = np.hstack([np.empty((3, 0), np.int64), *map(self._runs_in, range(len(view.manifest.shards)))])
        self.tokens = int(self._runs[2].sum())
        self.count = max(0, self.tokens - 1) // seq_len  # The windows in a sweep.
        self._texts: dict[int, Text] = {}

    def collate(self, group: Group) -> list[Iterable[Array]]:
        windows = group.empty((len(group), self._seq_len + 1), self._dtype)
        sweeps = group.timeline // self.count
        firsts = [0, *(np.flatnonzero(sweeps[1:] != sweeps[:-1]) + 1).tolist()]
        for first, end in zip(firsts, [*firsts[1:], len(group)], strict=True):
            self._read(self._text(int(sweeps[first])), group.samples[first:end] * self._seq_len, windows[first:end])
        group.late_size += 2 * windows.size * WIDE.itemsize
        batches = list(group.cut(windows))
        return [self._widened(batches, shift, group.slabs) for shift in (0, 1)]

    def _widened(self, batches: list[Array], shift: int, slabs: Slabs) -> Iterator[Array]:
        empty = slabs.maker(max(map(len, batches)) * self._seq_len * WIDE.itemsize)
        for windows in batches:
            out = empty((len(windows), self._seq_len), WIDE)
            _widen(windows, shift, out)
            yield out

    def _read(self, text: Text, starts: Ints, out: Array) -> None:
        stretches = np.empty((4, 4 * len(starts)), np.int64)
        while (count := _find_stretches(*text, starts, out.shape[1], stretches)) > stretches.shape[1]:
            stretches = np.empty((4, count), np.int64)
        rows, counts, skips, takes = (facts[:count] for facts in stretches)
        self._reader.pick(rows).join(IDS, counts, skips, takes, self._separator, out.reshape(-1))

    def _text(self, sweep: int) -> Text:
        if (text := self._texts.get(sweep)) is None:
            runs, start = self._runs, 0
            if self._seed is not None:
                runs = runs.take(permutation(runs.shape[1], seed_key(self._seed, "runs", sweep)), axis=1)
                # Even a single document is cut at other places in each sweep.
                start = seed_key(self._seed, "start", sweep) % (self.tokens - self.count * self._seq_len)
            text = Text(runs[0], runs[1], edges_of(runs[2]) - start)
            self._texts = {near: kept for near, kept in self._texts.items() if abs(near - sweep) == 1} | {sweep: text}
        return text

    def _runs_in(self, shard: int) -> Ints:
        """The first row, the rows and the tokens of each of a shard's runs that has any tokens."""
        view = self._reader.view
        most_runs = RUNS if len(view.manifest.shards) < MANY_SHARDS else 1
        longest, selected, first = -(-len(view) // most_runs) or 1, view.selected_in(shard), 0
        runs = [np.empty((3, 0), np.int64)]
        for chunk in checked_table(view, shard, [IDS])[0].chunks:
            if chunk.null_count or chunk.values.null_count:
                raise GristmillError(
                    f"The column {IDS!r} has missing values. Fill them with .map, or .filter them out."
                )
            if selected is None:
                starts = np.arange(0, len(chunk), longest)
                stops = np.minimum(starts + longest, len(chunk))
            else:
                low, high = selected.searchsorted([first, first + len(chunk)])
                starts, stops = _neighbours(selected[low:high] - first, longest)
            offsets = chunk.offsets.to_numpy()
            tokens = offsets[stops] - offsets[starts] + (stops - starts) * (self._separator != NO_SEPARATOR)
            if tokens.min(initial=0) < 0 or tokens.max(initial=0) > len(chunk.values) + len(chunk):
                raise DamagedShardError(view.path(shard), "its lists point outside it")
            runs.append(np.stack([view.starts[shard] + first + starts, stops - starts, tokens])[:, tokens > 0])
            first += len(chunk)
        return np.ascontiguousarray(np.hstack(runs))


def _neighbours(rows: Ints, longest: int) -> tuple[Ints, Ints]:
    """The starts and ends of the runs among ascending rows."""
    firsts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (rows % longest == 0))
    return rows[firsts], rows[firsts] + np.diff(firsts, append=len(rows))


@dataclass(frozen=True)
class Lanes:
    """The order in which each row of a batch reads on through a part of the text of its own."""

    lanes: int
    steps: int

    def __call__(self, timeline: Ints) -> Ints:
        return timeline % self.lanes * self.steps + timeline // self.lanes % self.steps


@kernel
def _find_stretches(rows: Ints, counts: Ints, edges: Ints, starts: Ints, length: int, out: Ints) -> int:
    """Cut windows where they pass from run to run. Returns the number of stretches, even if `out` cannot hold them."""
    found = 0
    for start in starts:
        run, span = 0, len(rows)
        while span > 1:
            half = span >> 1
            run += half * (edges[run + half] <= start)
            span -= half
        at = start
        while at < start + length:
            take = min(start + length, edges[run + 1]) - at
            if found < out.shape[1]:
                out[ROW, found], out[COUNT, found] = rows[run], counts[run]
                out[SKIP, found], out[TAKE, found] = at - edges[run], take
            found, at, run = found + 1, at + take, run + 1
    return found


@kernel
def _widen(windows: Array, shift: int, out: Ints) -> None:
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = windows[i, np.uint64(k + shift)]
