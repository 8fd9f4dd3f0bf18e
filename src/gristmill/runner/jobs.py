"""The driver's record of one split: what is done, what is left, and which task comes next."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.rows import Failure
from gristmill.flow.splits import Split
from gristmill.native.indexing import Ints
from gristmill.runner.collector import Fault
from gristmill.runner.tasks import NOT_STARTED, SLICE_SECONDS, Outcome, Task
from gristmill.store.shard import Shard

# A worker may die through no fault of its input, so an input has to kill this many before it is blamed.
CRASHES_TO_BLAME = 3
PARTS_PER_MERGE = 200
LEAST_TASK_SECONDS = 0.05


class Job:
    def __init__(self, split: Split, key: str, distrusted: frozenset[str] = frozenset()) -> None:
        self.split = split
        self.shard: Shard | None = None
        self.failures: list[Failure] = []
        self.parts: list[Path] = []
        self._merged_parts = 0  # The first so many of `parts` are not merged again.
        self._merging = False
        self._task = Task(split, key, distrusted=distrusted)
        self._left: Ints | None = None  # None until a worker has looked at the split.
        self._suspects: list[int] = []  # Units that were under way at a crash. They run alone.
        self._crashes: Counter[int] = Counter()
        self._faults: dict[int, Fault] = {}
        self._running = 0
        self._unit_count = self._settled = 0
        self._unit_seconds = 0.0

    @property
    def untouched(self) -> bool:
        return self._left is None and not self._running

    @property
    def fraction_done(self) -> float:
        return 1.0 if self.shard else min(1.0, self._settled / max(1, self._unit_count))

    def next_task(self, sharers: int, takers: int) -> Task | None:
        """`sharers` is how many workers have nothing but this job to work on, and `takers` how many may help."""
        task = self._choose(sharers, takers)
        self._running += task is not None
        return task

    def _choose(self, sharers: int, takers: int) -> Task | None:
        if self._left is None:
            cautious = sharers > 1 or bool(self._crashes)
            return None if self._running else replace(self._task, only_plan=cautious, threads=sharers)
        if self._suspects:
            return replace(self._task, units=np.array([self._suspects.pop()]))
        if len(self.parts) - self._merged_parts >= PARTS_PER_MERGE and not self._merging:
            self._merging = True
            return replace(self._task, merge=True, parts=self.parts[self._merged_parts :])
        if len(self._left):
            count = math.ceil(len(self._left) / takers)
            if self._unit_seconds:
                count = max(count, int(LEAST_TASK_SECONDS / self._unit_seconds))
                count = min(count, math.ceil(SLICE_SECONDS / self._unit_seconds))
            units, self._left = self._left[:count], self._left[count:]
            return replace(self._task, units=units)
        return None if self._running else replace(self._task, join=True, parts=[*self.parts], faults=self._faults)

    def record(self, task: Task, outcome: Outcome) -> None:
        self._running -= 1
        self.shard = outcome.shard
        self._task = replace(self._task, input_digest=outcome.input_digest)
        self._unit_count = outcome.unit_count
        self._settled += outcome.adopted + outcome.succeeded + len(outcome.faults)
        self._faults.update(outcome.faults)
        self.failures += outcome.failures
        self._give_back(outcome.left)
        if outcome.seconds:
            self._unit_seconds = outcome.seconds / (outcome.succeeded + len(outcome.faults))
        if task.merge:
            assert outcome.part is not None
            self.parts[self._merged_parts : self._merged_parts + len(task.parts)] = [outcome.part]
            self._merged_parts += 1
            self._merging = False
            for part in set(task.parts) - {outcome.part}:
                part.unlink(missing_ok=True)
        elif outcome.part:
            self.parts.append(outcome.part)

    def record_crash(self, task: Task, unit: int, fault: Fault) -> bool:
        """Returns whether `unit`, which was under way, is now a failure."""
        self._running -= 1
        self._merging &= not task.merge
        self._crashes[unit] += 1
        guilty = self._crashes[unit] >= CRASHES_TO_BLAME
        if unit == NOT_STARTED and self._crashes[unit] > CRASHES_TO_BLAME:
            raise GristmillError(
                f"Workers keep dying on {self.split.label}, outside any step of yours. {fault.error} "
                "If memory ran out, build with fewer workers; finished work is kept."
            )
        if task.units is not None:
            self._give_back(task.units[task.units != unit])
            if unit != NOT_STARTED and guilty:
                self._faults[unit] = fault
                self._settled += 1
                return True
            self._suspects += [unit] * (unit != NOT_STARTED)
        return False

    def _give_back(self, units: Ints) -> None:
        self._left = units if self._left is None else np.sort(np.concatenate([units, self._left]), kind="stable")
