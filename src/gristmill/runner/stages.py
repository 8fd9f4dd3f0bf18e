"""A *stage* is a run of steps that turns each split into one shard. Later stages read the shards of earlier ones.

Slow steps get stages of their own, so that a change further down never repeats them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import ROW_SHIFT, Split
from gristmill.flow.steps import AnyStep, BatchStep, CorpusStep, Identity, RowStep, SlowStep, Step
from gristmill.flow.types import conform
from gristmill.store.shard import Shard

# Raise it when a fix changes the rows that built-in code gives for the same input, so that old shards are not reused.
BEHAVIOUR_VERSION = 1


class Planned(NamedTuple):
    step: AnyStep
    identity: Identity
    earlier_random: int = 0  # How many steps before it draw random numbers, so that each gets its own.


def plan(steps: Sequence[AnyStep], identify: Callable[[AnyStep], Identity] = methodcaller("identify")) -> list[Planned]:
    planned, random = [], 0
    for step in steps:
        planned.append(Planned(step, identify(step), random if _is_random(step) else 0))
        random += _is_random(step)
    return planned


def _is_random(step: AnyStep) -> bool:
    return isinstance(step, SlowStep) and step.random


@dataclass(frozen=True)
class Stage:
    planned: tuple[Planned, ...]
    root: str | None
    work: Path | None = None  # The folder that shards are written to.
    donor_index: Path | None = None

    @property
    def steps(self) -> list[AnyStep]:
        return [step for step, *_ in self.planned]

    @property
    def label(self) -> str:
        return ", ".join(identity.label for _, identity, _ in self.planned) or "read"

    @property
    def key(self) -> str:
        return key_of(BEHAVIOUR_VERSION, [(identity.key, random) for _, identity, random in self.planned])

    @property
    def slow(self) -> bool:
        return not all(isinstance(step, Step) for step in self.steps)

    @property
    def runs_users_code(self) -> bool:
        return any(identity.version is not None for _, identity, _ in self.planned)

    @property
    def random(self) -> bool:
        return any(map(_is_random, self.steps))

    @property
    def releases_gil(self) -> bool:
        return all(isinstance(step, Step) and step.releases_gil for step in self.steps)

    @property
    def group_size(self) -> int:
        """The rows in a *unit*, the least that a slow stage works on, saves or fails."""
        return self.steps[0].size if isinstance(self.steps[0], BatchStep) else 1

    def key_for(self, split: Split) -> str:
        return key_of(self.key, split.key, split.position if self.random else None)

    def apply(self, rows: Rows) -> Rows:
        for step in self.steps:
            assert isinstance(step, Step)
            if rows.table.num_columns:  # Else an earlier step left no rows, and so no columns.
                rows = step.apply(rows)
        return rows


def take_stage(pending: list[Planned]) -> tuple[Planned, ...]:
    """Remove and return the steps of the next stage."""
    taken = list(takewhile(lambda planned: isinstance(planned.step, RowStep), pending))
    if all(isinstance(step, Step) for step, *_ in taken):
        taken = []
        for planned in takewhile(lambda planned: isinstance(planned.step, Step), pending):
            taken.append(planned)
            if isinstance(planned.step, CorpusStep):
                break
    taken = taken or pending[:1]
    del pending[: len(taken)]
    return tuple(taken)


class Placed(NamedTuple):
    """A shard, with its place in the source."""

    shard: Shard
    first: int
    position: int


class ShardSplit(Split):
    """A shard of the stage before, or one record batch of it, in that stage's common schema."""

    retry_failures = False

    def __init__(self, placed: Placed, schema: pa.Schema, start: int, length: int) -> None:
        self._placed, self._schema, self._start, self._length = placed, schema, start, length
        self.key = key_of(placed.shard.name, schema.serialize().to_pybytes(), start, length)
        self.label = f"the shard {placed.shard.name}"
        self.weight = length
        self.first = placed.first

    def read(self) -> Rows:
        rows = self._placed.shard.read().slice(self._start, self._length)
        return replace(rows, table=conform(rows.table, self._schema))

    @property
    def position(self) -> int:
        return self._placed.position + (self._start << ROW_SHIFT)


def splits_of(placed: Placed, schema: pa.Schema) -> list[ShardSplit]:
    """A slow step may make a shard of any size. Taking it in batches bounds the next stage's memory."""
    rows = placed.shard.rows
    size = placed.shard.build.get("batch_rows") or rows or 1
    return [ShardSplit(placed, schema, start, min(size, rows - start)) for start in range(0, rows or 1, size)]
