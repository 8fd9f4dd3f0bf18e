"""What a worker is asked to do, and how it does it. A task may safely run twice."""

import mmap
import time
from collections.abc import MutableSequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.splits import Split
from gristmill.native.indexing import Ints
from gristmill.native.threads import thread_limit
from gristmill.runner.collector import Fault
from gristmill.runner.finished import Finished, batches_of, find_donors, join, look_up, rows_per_batch
from gristmill.runner.slow_work import SlowWork
from gristmill.runner.stages import Stage
from gristmill.runner.stamps import stamp
from gristmill.store.files import explaining_write_errors
from gristmill.store.shard import DamagedShardError, Shard, is_intact, map_table, write_shard

SLICE_SECONDS = 1.5  # A slow task saves its rows and hands back the rest after this long.
NOT_STARTED = -1


@dataclass(frozen=True)
class Task:
    """For a slow stage it is one of four: start (the default), work on `units`, `merge` parts, or `join`."""

    split: Split
    key: str
    threads: int = 1
    only_plan: bool = False  # Other workers are idle, so find out what there is to do and return at once.
    units: Ints | None = None
    merge: bool = False
    join: bool = False
    parts: list[Path] = field(default_factory=list)  # Saved by this build.
    faults: dict[int, Fault] = field(default_factory=dict)
    distrusted: frozenset[str] = frozenset()  # Shards of input that only looks the same.
    input_digest: str | None = None
    marker: Path | None = None


@dataclass(frozen=True)
class Outcome:
    shard: Shard | None = None  # Set when the split is done.
    part: Path | None = None
    left: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    faults: dict[int, Fault] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)  # The same, with origins.
    unit_count: int = 0
    succeeded: int = 0
    adopted: int = 0  # Units that earlier builds had finished.
    seconds: float = 0.0
    input_digest: str | None = None


class TaskRunner:
    """Runs one stage's tasks in one worker. It keeps its last split, since more units of that usually follow."""

    def __init__(self, stage: Stage) -> None:
        assert stage.work is not None
        self._stage, self._folder = stage, stage.work
        self._last: tuple[str, SlowWork] | None = None

    def run(self, task: Task) -> Outcome:
        with thread_limit(task.threads):
            if self._stage.slow:
                return self._run_slow(task)
            read = _read(task.split)
            rows = self._stage.apply(read)
            notes = self._notes_on(task, read)
            shard = write_shard(self._folder, task.key, rows, notes, cached=not task.split.bulky)
            return Outcome(shard, succeeded=len(read))

    def forget_split(self) -> None:
        """Files that a step has kept open for it are closed."""
        self._last = None

    def _run_slow(self, task: Task) -> Outcome:
        last = self._last
        if last is None or last[0] != task.key:
            self._last = last = None
            self._last = last = task.key, SlowWork(self._stage, _read(task.split), task.split.position)
        work = last[1]
        outcome = Outcome(unit_count=len(work.keys), input_digest=key_of(work.keys.tobytes()))
        if task.input_digest not in (None, outcome.input_digest):
            raise GristmillError(f"{task.split.label} changed during the build. Run it again once the input is still.")
        parts = [Finished.load(Shard.open(path)) for path in task.parts]
        if task.merge:
            return replace(outcome, part=self._save(task, work, *join(work.keys, parts)).path)
        if task.units is not None:
            return self._process(task, work, outcome, task.units, None)
        donors = parts + self._earlier_donors(task, work)
        absent = look_up(work.keys, np.concatenate([work.keys[:0], *(donor.keys for donor in donors)])) < 0
        absent[list(task.faults)] = False
        left = np.flatnonzero(absent)
        outcome = replace(outcome, left=left, adopted=0 if task.join else len(work.keys) - len(left))
        if not len(left):
            return replace(outcome, shard=self._save(task, work, *join(work.keys, donors), faults=task.faults))
        return outcome if task.only_plan or task.join else self._process(task, work, outcome, left, donors)

    def _process(
        self, task: Task, work: SlowWork, outcome: Outcome, units: Ints, donors: list[Finished] | None
    ) -> Outcome:
        """With `donors` for all the other units, a task that gets through its own can finish the split."""
        marker, start = _open_marker(task.marker), time.monotonic()
        collector, left = work.process(units, start + SLICE_SECONDS, marker)
        marker[0] = NOT_STARTED
        done, finished = collector.result(work.keys)
        faults, seconds = collector.faults, time.monotonic() - start
        outcome = replace(outcome, left=left, faults=faults, succeeded=len(done), seconds=seconds)
        if donors is not None and not len(left):
            return replace(outcome, shard=self._save(task, work, *join(work.keys, [finished, *donors]), faults=faults))
        part = self._save(task, work, done, finished).path if len(done) else None
        return replace(outcome, part=part, failures=work.failures_of(faults))

    def _earlier_donors(self, task: Task, work: SlowWork) -> list[Finished]:
        if self._stage.donor_index is None:
            return []
        donors = []
        for file in find_donors(map_table(self._stage.donor_index), work.keys):
            path = self._folder.parents[1] / file
            if path.name not in task.distrusted and is_intact(path, trust_seal=True):
                try:
                    donors.append(Finished.load(Shard.open(path)).without_stale(work.stamps))
                except DamagedShardError:  # It has just been superseded, and removed.
                    continue
        return donors

    def _save(
        self, task: Task, work: SlowWork, units: Ints, finished: Finished, faults: dict[int, Fault] | None = None
    ) -> Shard:
        """A part; or, once the faults of the whole split are known, its shard."""
        rows = Rows(finished.table, work.origins_of(units, finished.lengths))
        notes: dict[str, Any] = {"stage": self._stage.key, "part": True}
        size = rows_per_batch(rows.table)
        if faults is not None:
            read = work.rows
            failures = read.failures + work.failures_of(faults)
            rows = replace(rows, counts=read.counts + finished.counts(), failures=failures, span=read.span)
            notes = {**self._notes_on(task, read, faults), "batch_rows": size}
        finished = replace(finished, notes=finished.notes.combine_chunks())
        return write_shard(self._folder, task.key, rows, notes, finished.sections(), batches_of(rows.table, size))

    def _notes_on(self, task: Task, read: Rows, faults: object = None) -> dict[str, Any]:
        retry = bool(faults or (read.failures and task.split.retry_failures))
        others = {"also_read": {path: stamp(path) for path in sorted(read.also_read)}} if read.also_read else {}
        return {"stage": self._stage.key, "sample": task.split.sample(), "retry": retry, **others}


def _read(split: Split) -> Rows:
    try:
        return split.read()
    except OSError as error:
        raise GristmillError(
            f"Cannot read {split.label}: {error.strerror or error}. "
            "Run the build again when it can be read; finished work is kept."
        ) from error


def _open_marker(path: Path | None) -> MutableSequence[int]:
    """One number in a mapped file: it costs nothing to set, and outlives a crash."""
    if path is None:
        return [NOT_STARTED]
    with explaining_write_errors(path.parent), path.open("w+b", buffering=0) as file:
        file.write(NOT_STARTED.to_bytes(8, signed=True))
        return cast(MutableSequence[int], memoryview(mmap.mmap(file.fileno(), 8)).cast("q"))


def read_marker(path: Path) -> int:
    data = path.read_bytes() if path.exists() else b""
    return int(np.frombuffer(data, np.int64)[0]) if data else NOT_STARTED
