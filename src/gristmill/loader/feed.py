"""Makes the batches at any place on the timeline. It does not know how far training has come: the `Loader` does."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.loader.formats import Format, map_parts
from gristmill.loader.groups import Collator, Group
from gristmill.loader.plans import Plan
from gristmill.loader.ranks import Place
from gristmill.loader.slabs import Slabs
from gristmill.native.indexing import Ints, edges_of, expand
from gristmill.native.prefetch import ahead
from gristmill.native.threads import thread_count

# A group grows until it reaches one of these. Its size never shows in the batches.
GROUP_BYTES = 6 << 20
GROUP_SECONDS = 0.005
COLUMN_SECONDS = 0.0002  # A group of a wide table gets this for each column, or Python's share would be all of it.
GROUP_GROWTH = 4
SAMPLE_BYTES = 64  # What it takes to find one.
MAX_THREADS = 8
BYTES_AHEAD = 512 << 20

Transform = Callable[[Any, np.random.Generator], Any]


class Point(NamedTuple):
    epoch: int
    position: int  # The samples of the epoch that all ranks together have consumed.


class Task(NamedTuple):
    """Some steps of one epoch, and one rank's part in them."""

    epoch: int
    edges: Ints  # Of the batches of all ranks.
    place: Place


class Made(NamedTuple):
    task: Task
    batches: Iterable[Any]


@dataclass
class Feed:
    plan_for: Callable[[int], Plan]  # By the number of ranks.
    collator: Collator
    format: Format
    epoch_size: int | None
    seed: int
    transform: Transform | None
    transform_threads: int
    _slabs: Slabs = field(default_factory=Slabs)
    _group_steps: int = 1
    _batch_bytes: int = 0

    def span(self, epoch: int, world: int) -> tuple[int, int]:
        """An epoch's start and end on the timeline."""
        count = self.plan_for(world).count
        size = (self.epoch_size or count) if count else 0
        return epoch * size, (epoch + 1) * size

    def steps(self, epoch: int, world: int) -> int:
        return self.plan_for(world).steps(*self.span(epoch, world), world)

    def edges(self, point: Point, world: int) -> Iterator[Ints]:
        start, stop = self.span(point.epoch, world)
        return self.plan_for(world).edges(start + point.position, stop, world)

    def stream(self, points: Iterable[Point], place: Place) -> Generator[Made, None, None]:
        """From each of these points to the end of its epoch."""
        groups = self._groups(self._tasks(points, place))
        return groups if self.transform is None else self._transforming(groups)

    def _transforming(self, groups: Generator[Made, None, None]) -> Generator[Made, None, None]:
        with contextlib.closing(groups):
            yield from ahead(self._transformed, _singly(groups), self.transform_threads)

    def one(self, task: Task) -> Any:
        """The batch of a single step, made here and now."""
        made = self._make(task)
        return next(iter((made if self.transform is None else self._transformed(made)).batches))

    def _tasks(self, points: Iterable[Point], place: Place) -> Iterator[Task]:
        for point in points:
            for edges in self.edges(point, place.world):
                while len(edges) > 1:
                    batches = self._group_steps * place.world
                    yield Task(point.epoch, edges[: batches + 1], place)
                    edges = edges[batches:]

    def _groups(self, tasks: Iterator[Task]) -> Generator[Made, None, None]:
        # A short epoch is over before a thread could start, and the very first group tells how many threads fit.
        first, second = next(tasks, None), next(tasks, None) if self._batch_bytes else None
        if first and not second:
            yield self._make(first)
            first = next(tasks, None)
        if first:
            threads = min(thread_count(), MAX_THREADS, BYTES_AHEAD // (2 * self._batch_bytes + 1) or 1)
            yield from ahead(self._make, itertools.chain(filter(None, [first, second]), tasks), threads)

    def _make(self, task: Task) -> Made:
        began = time.thread_time()
        group = self._group(task)
        parts = self.collator.collate(group)
        size = group.size + SAMPLE_BYTES * len(group)
        if self.transform is None:
            parts = [
                self.format.convert_arrays(part) if arrays else map(self.format.convert, part)
                for part, arrays in zip(parts, self.collator.gives_arrays, strict=True)
            ]
        batches: Iterable[Any] = zip(*parts, strict=True)
        if (names := self.collator.names) is not None:
            batches = map(dict, map(zip, itertools.repeat(names), batches))
        if self.transform is None and self.format.is_slow:
            batches, size = list(batches), size + group.late_size
        seconds = max(GROUP_SECONDS, COLUMN_SECONDS * self.collator.column_count)
        steps, load = len(group.cuts) - 1, max(size / GROUP_BYTES, (time.thread_time() - began) / seconds)
        self._batch_bytes = size // steps
        self._group_steps = max(1, min(int(steps / load), max(self._group_steps, GROUP_GROWTH * steps)))
        return Made(task, batches)

    def _group(self, task: Task) -> Group:
        edges, (rank, world) = task.edges, task.place
        if world == 1:
            timeline, cuts = np.arange(edges[0], edges[-1]), edges - edges[0]
        else:
            starts, lengths = edges[rank:-1:world], np.diff(edges)[rank::world]
            first, end = self.span(task.epoch, world)
            # A rank for which nothing is left takes a sample from the epoch's start again.
            timeline, cuts = first + (expand(starts, lengths) - first) % (end - first), edges_of(lengths)
        return Group(self.plan_for(world).samples(timeline), cuts, timeline, self._slabs)

    def _transformed(self, made: Made) -> Made:
        assert self.transform is not None
        task, (batch,) = made
        rng = np.random.default_rng([self.seed, task.epoch, int(task.edges[task.place.rank])])
        result = self.transform(batch, rng)
        if result is None:
            raise GristmillError("The transform returned None. Make it return the batch.")
        return Made(task, [map_parts(self.format.convert, result)])


def _singly(groups: Iterable[Made]) -> Iterator[Made]:
    for (epoch, edges, place), batches in groups:
        for step, batch in enumerate(batches):
            yield Made(Task(epoch, edges[step * place.world : (step + 1) * place.world + 1], place), [batch])
