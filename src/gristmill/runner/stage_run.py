"""One stage over all its splits: find the shards that are already there, and have the others made."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from gristmill.flow.rows import Failure, Rows
from gristmill.flow.splits import Split, Stream
from gristmill.runner.failures import build_error
from gristmill.runner.finished import stale_units, write_donor_index
from gristmill.runner.interleaving import interleaved
from gristmill.runner.jobs import Job
from gristmill.runner.scheduler import EverythingFailsError, Scheduler
from gristmill.runner.stages import Placed, Stage
from gristmill.runner.stamps import Stamps
from gristmill.runner.workers import Crew
from gristmill.store.files import DRAFT_SUFFIX
from gristmill.store.folder import Folder
from gristmill.store.shard import Shard


@dataclass
class Tally:
    shards_made: int = 0
    shards_reused: int = 0
    units_adopted: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


class _Slot(NamedTuple):
    """What is kept of a split once its rows can go."""

    piece: int
    key: str
    first: int | None
    position: int


class _RecalledSplit(Split):
    """A split of a stream, as the last build saw it. It serves only to find its shard."""

    def __init__(self, key: str, first: int | None) -> None:
        self.key, self.first = key, first

    def read(self) -> Rows:
        raise AssertionError("A recalled split is never read.")


class StageRun:
    def __init__(
        self,
        stage: Stage,
        folder: Folder,
        hire: Callable[[Stage], Crew],
        advance: Callable[[float, bool], None],
        on_shard: Callable[[int, Shard], None] | None,
        *,
        may_stop_early: bool,
    ) -> None:
        self.tally = Tally()
        self.streams: dict[str, list[tuple[str, int | None]]] = {}
        self._stage, self._folder, self._hire, self._advance, self._on_shard = stage, folder, hire, advance, on_shard
        self._may_stop_early = may_stop_early
        self._same_root = folder.manifest is not None and folder.manifest.root == stage.root
        self._slots: list[_Slot] = []
        self._shards: dict[str, Shard | None] = {}  # None while it is being made.
        self._indices: dict[str, int] = {}
        self._superseded: dict[str, list[Shard]] = {}
        self._failing_splits: list[tuple[Split, Shard]] = []
        self._scheduler: Scheduler | None = None

    def over(self, pieces: Iterable[Split | Stream], readers: int) -> list[Placed]:
        # Whoever is told of shards needs their final places, which are known only if streams are read in turn.
        readers = 1 if self._on_shard else readers
        try:
            for number, split in interleaved(self._unrecalled(pieces), readers):
                self._add(number, split)
            if self._scheduler:
                self._scheduler.drain()
                self.tally.units_adopted = self._scheduler.adopted
        except EverythingFailsError:
            raise build_error(self._folder, self._failures_so_far(), stopped_early=True, any_rows=False) from None
        finally:
            if self._scheduler:
                self._scheduler.close()
        placed: list[Placed] = []
        for _, key, first, position in sorted(self._slots, key=lambda slot: slot.piece):
            shard = self._shards[key]
            assert shard is not None
            placed.append(Placed(shard, placed[-1].first + placed[-1].shard.span if first is None else first, position))
        return placed

    def _unrecalled(self, pieces: Iterable[Split | Stream]) -> Iterator[tuple[int, Split | Iterator[Split]]]:
        for number, piece in enumerate(pieces):
            if isinstance(piece, Split):
                yield number, piece
            elif not self._recall(number, piece):
                self.streams[piece.key] = []
                yield number, _noting(piece, self.streams[piece.key])

    def _recall(self, number: int, stream: Stream) -> bool:
        """Place the stream's shards without reading it, if the last build left them all."""
        manifest = self._folder.manifest
        known: Any = manifest.build["streams"].get(stream.key) if manifest and self._same_root else None
        recalled = [_RecalledSplit(*split) for split in known or ()]
        shards = [self._finished_shard(split, self._stage.key_for(split), confirm=False) for split in recalled]
        if not (known and all(shards)):
            return False
        self.streams[stream.key] = known
        for split, shard in zip(recalled, shards, strict=True):
            self._place(number, split, self._stage.key_for(split), shard)
        self._advance(stream.weight, True)
        return True

    def _add(self, number: int, split: Split) -> None:
        key = self._stage.key_for(split)
        repeated = key in self._shards
        shard = None if repeated else self._finished_shard(split, key, confirm=True)
        self._place(number, split, key, shard)
        if repeated or shard:
            self._advance(split.weight, True)
            return
        self._superseded[key] = earlier = list(self._folder.shards(key))
        sample = split.sample() if earlier else ""
        distrusted = frozenset(shard.name for shard in earlier if shard.build.get("sample", sample) != sample)
        scheduler = self._scheduler = self._scheduler or self._new_scheduler()
        scheduler.any_success |= self.tally.shards_reused > 0
        scheduler.submit(Job(split, key, distrusted))

    def _place(self, number: int, split: Split, key: str, shard: Shard | None) -> None:
        self._indices.setdefault(key, len(self._slots))
        self._slots.append(_Slot(number, key, split.first, split.position))
        if shard:
            self.tally.shards_reused += 1
            self._announce(key, shard)
        else:
            self._shards.setdefault(key, None)

    def _finished_shard(self, split: Split, key: str, *, confirm: bool) -> Shard | None:
        earlier = list(self._folder.shards(key))
        for shard in earlier:
            if shard.build.get("part") or shard.build.get("retry"):
                continue
            trusted = not confirm or (self._same_root and self._folder.is_live(shard))
            if (trusted or shard.build["sample"] == split.sample()) and not self._read_changed_files(shard):
                for part in earlier:  # Left by a build that was killed just after it had joined them.
                    if part.build.get("part"):
                        part.path.unlink(missing_ok=True)
                return shard
        return None

    def _read_changed_files(self, shard: Shard) -> bool:
        notes, stamps = shard.section("notes"), Stamps(self._stage.root)
        if any(stamps[path] != then for path, then in shard.build.get("also_read", {}).items()):
            return True
        return notes is not None and len(stale_units(notes, stamps)) > 0

    def _new_scheduler(self) -> Scheduler:
        stage, folder = self._stage, self._folder
        if stage.slow:
            index = folder.work / f".{os.urandom(8).hex()}{DRAFT_SUFFIX}"
            write_donor_index(index, (s for s in folder.all_shards() if s.build["stage"] == stage.key), folder.path)
            stage = replace(stage, donor_index=index)
        return Scheduler(
            stage,
            self._hire(stage),
            lambda weight: self._advance(weight, False),
            self._done,
            may_stop_early=self._may_stop_early,
        )

    def _done(self, job: Job) -> None:
        shard, key = job.shard, self._stage.key_for(job.split)
        assert shard is not None
        self.tally.shards_made += 1
        self._announce(key, shard)
        if shard.failure_count and not shard.rows:
            self._failing_splits.append((job.split, shard))
        unfinished = [old for old in self._superseded.pop(key) if old.build.get("part") or old.build.get("retry")]
        for path in {*job.parts, *(old.path for old in unfinished if not self._folder.is_live(old))} - {shard.path}:
            path.unlink(missing_ok=True)

    def _announce(self, key: str, shard: Shard) -> None:
        self._shards[key] = shard
        if self._on_shard:
            self._on_shard(self._indices[key], shard)

    def _failures_so_far(self) -> Iterator[Failure]:
        assert self._scheduler is not None
        for split, shard in self._failing_splits:
            yield from shard.failures(split.find_first())
        for job, failures in self._scheduler.unfinished_failures():
            first = job.split.find_first()
            yield from (failure._replace(origin=failure.origin.shifted(first)) for failure in failures)


def _noting(stream: Stream, seen: list[tuple[str, int | None]]) -> Iterator[Split]:
    for split in stream.splits():
        seen.append((split.key, split.first))
        yield split
