"""Several batches that are made in one go, so that Python's share of the work is paid once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gristmill.loader.slabs import Slabs
from gristmill.native.indexing import Array, Ints

WIDE = np.dtype(np.int64)  # What ids are in a batch.


@dataclass
class Group:
    samples: Ints
    cuts: Ints  # The edges of the batches among the samples.
    timeline: Ints  # Each sample's position.
    slabs: Slabs
    size: int = 0  # The bytes of the arrays made so far.
    late_size: int = 0  # And of those that are made only as the batches are taken.
    _slices: Sequence[slice] = ()
    _made: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.samples)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        array = self.slabs.empty(shape, np.dtype(dtype))
        self.size += array.nbytes
        return array

    def cut(self, values: Any) -> Iterator[Any]:
        """A value for each sample, into a slice for each batch."""
        if not self._slices:
            cuts = self.cuts.tolist()
            self._slices = list(map(slice, cuts, cuts[1:]))
        return map(values.__getitem__, self._slices)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        """For work that two outputs share."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


class Collator(ABC):
    """Turns samples into batches. Threads share one."""

    names: Sequence[str] | None = None  # A batch's keys. None makes it a tuple.
    class_count: int | None = None
    column_count = 1  # Those that are read for each group.
    gives_arrays: Sequence[bool]  # For each part of a batch, whether it is always a contiguous NumPy array.

    @abstractmethod
    def collate(self, group: Group) -> list[Iterable[Any]]:
        """For each part of a batch, its value in each of the group's batches.

        All reading and checking is done at once. Ids and masks become int64 only as each batch is taken: they are
        then several times the size, and writing them to a buffer that is still in the cache is twice as fast.
        """
