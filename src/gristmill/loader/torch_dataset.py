"""Batches as a map-style PyTorch dataset.

Its items are whole batches, those of all ranks in turn. DataLoader's workers and a distributed sampler each take
some of the items, so nothing is repeated by the first or sharded twice by the second.
"""

import operator
import sys
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler, get_worker_info

from gristmill.errors import check_count
from gristmill.loader.feed import Feed, Point, Task
from gristmill.loader.ranks import Place, launched_place
from gristmill.native.indexing import Ints

EPOCH, WORLD, SERVED, USED = range(4)  # What the main process and the workers share.
PREFETCHED = 2  # By each of DataLoader's workers.


class BatchDataset(Dataset):  # type: ignore[misc]
    def __init__(self, feed: Feed, epoch: int) -> None:
        self._feed = feed
        self._shared = torch.tensor([epoch, launched_place().world, 0, 0]).share_memory_()
        self._counts_epochs = True
        self._cut: tuple[int, int, Ints] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Use this epoch's order, in workers that are running too, until it is set again."""
        self._counts_epochs = False
        self._shared[EPOCH] = check_count("epoch", epoch, 0)

    def __len__(self) -> int:
        shared = self._shared.numpy()
        if get_worker_info() is None:
            shared[WORLD] = launched_place().world
            # A map-style dataset is never told that a pass begins, but PyTorch's samplers then ask for its length.
            caller = sys._getframe(1)
            if caller.f_code.co_name == "__iter__" and isinstance(caller.f_locals.get("self"), Sampler):
                shared[EPOCH] += shared[USED] * self._counts_epochs
                shared[SERVED] = shared[USED] = 0
        epoch, world = shared[:SERVED].tolist()
        return int(self._feed.steps(epoch, world) * world)

    def __getitem__(self, index: int) -> Any:
        shared = self._shared.numpy()
        epoch, world = shared[:SERVED].tolist()
        edges = self._edges(epoch, world)
        step, rank = divmod(range(len(edges) - 1)[operator.index(index)], world)
        worker = get_worker_info()
        if worker is None or worker.id == 0:
            shared[SERVED] += 1
            peek, share = (1 + PREFETCHED, world * worker.num_workers) if worker else (1, world)
            shared[USED] = shared[SERVED] > peek or shared[SERVED] >= (len(edges) - 1) // share
        return self._feed.one(Task(epoch, edges[step * world : (step + 1) * world + 1], Place(rank, world)))

    def _edges(self, epoch: int, world: int) -> Ints:
        if self._cut is None or self._cut[:2] != (epoch, world):
            ends = (edges[1:] for edges in self._feed.edges(Point(epoch, 0), world))
            self._cut = epoch, world, np.concatenate([self._feed.span(epoch, world)[:1], *ends])
        return self._cut[2]
