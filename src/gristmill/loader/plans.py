"""Where the timeline is cut into batches, and which sample stands at each of its positions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gristmill.native.indexing import Ints, share_out

STEPS_AT_ONCE = 4096


class Plan(ABC):
    count: int  # The samples in a sweep.

    @abstractmethod
    def samples(self, timeline: Ints) -> Ints: ...

    @abstractmethod
    def edges(self, start: int, stop: int, world: int) -> Iterator[Ints]:
        """The edges of the batches of all ranks, some whole steps at a time.

        They pass `stop` only when there are too few samples to give every rank one. Asking again from the edge of
        any step gives the same batches from there on.
        """

    @abstractmethod
    def steps(self, start: int, stop: int, world: int) -> int: ...


@dataclass(frozen=True)
class FixedPlan(Plan):
    count: int
    order: Callable[[Ints], Ints]
    batch_size: int
    drop_last: bool

    def samples(self, timeline: Ints) -> Ints:
        return self.order(timeline)

    def steps(self, start: int, stop: int, world: int) -> int:
        full, rest = divmod(stop - start, self.batch_size * world)
        return full + (rest > 0 and not self.drop_last)

    def edges(self, start: int, stop: int, world: int) -> Iterator[Ints]:
        step = self.batch_size * world
        if world == 1 and not self.drop_last and start < stop < start + step * STEPS_AT_ONCE:  # Short epochs feel this.
            edges = np.arange(start, stop + step, step)
            edges[-1] = stop
            yield edges
            return
        rest = (stop - start) % step
        end, tail = stop - rest, []
        if rest and not self.drop_last:
            if rest < world and end > start and self.batch_size > 1:  # The step before gives up what this one lacks.
                end -= step
                tail = [share_out(end, stop - world, world)[1:], share_out(stop - world, stop, world)[1:]]
            else:
                tail = [share_out(end, max(stop, end + world), world)[1:]]
        while end - start > step * STEPS_AT_ONCE:
            yield np.arange(start, (start := start + step * STEPS_AT_ONCE) + 1, self.batch_size)
        if end > start or tail:
            yield np.concatenate([np.arange(start, end + 1, self.batch_size), *tail])
