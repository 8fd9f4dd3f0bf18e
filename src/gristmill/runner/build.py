"""A whole build: run the stages in turn, reusing what is there, and commit the result."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gristmill.flow.rows import Failure
from gristmill.flow.splits import GuessFailedError, Source, Split, Stream, Survey, SurveyContext
from gristmill.flow.steps import AnyStep, CorpusStep, Step
from gristmill.flow.types import common_schema
from gristmill.native.threads import cpu_count
from gristmill.runner import changes
from gristmill.runner.failures import build_error
from gristmill.runner.reporter import Reporter
from gristmill.runner.stage_run import StageRun, Tally
from gristmill.runner.stages import Placed, Planned, Stage, plan, splits_of, take_stage
from gristmill.runner.workers import hire
from gristmill.store.folder import Folder, last_manifest
from gristmill.store.manifest import SHARDS, Entry, Manifest
from gristmill.store.shard import Shard, checksum_in

MOST_READERS = 16  # Each holds a split or two in memory.


@dataclass(frozen=True)
class Settings:
    reporter: Reporter
    workers: int | None = None
    executor: Any = None
    skip_failures: bool = False
    # Told of each shard of the last stage as it is finished or reused, with its index. It must return quickly.
    on_shard: Callable[[int, Shard], None] | None = None


def build(source: Source, steps: Sequence[AnyStep], path: Path, settings: Settings) -> Tally:
    try:
        return _attempt(source, steps, path, settings, again=False)
    except GuessFailedError:
        return _attempt(source, steps, path, settings, again=True)


def _attempt(source: Source, steps: Sequence[AnyStep], path: Path, settings: Settings, *, again: bool) -> Tally:
    before, thorough = last_manifest(path), again or not all(isinstance(step, Step) for step in steps)
    remembered = before.build["source"] if before and not again else {}
    context = SurveyContext(str(path), thorough=thorough, remembered=remembered)
    survey = source.survey(context)
    planned = plan([*survey.steps, *steps])
    with Folder.hold(path) as folder:
        for message in changes.begin(folder, planned):
            settings.reporter.say(message)
        run = _Build(folder, survey, settings)
        placed, schema = run.through(planned)
        if not len(schema):
            settings.reporter.say("No rows were left, so the dataset is empty and has no columns.")
        attachments = {name: folder.attach(name, text) for name, text in run.attachments.items() if text}
        if before and before.attachments.get("vocab", attachments.get("vocab")) != attachments.get("vocab"):
            settings.reporter.say("The vocabulary has changed, so models trained on the old ids no longer fit.")
        counts = sum((Counter(shard.counts) for shard, *_ in placed), survey.counts)
        counts["failed"] = sum(shard.failure_count for shard, *_ in placed)
        work = sorted(run.made - {shard.name for shard, *_ in placed})
        folder.commit(
            Manifest(
                schema=schema,
                source=source.describe(),
                root=survey.root,
                steps=changes.records(planned),
                counts=dict(sorted((+counts).items())),
                attachments=attachments,
                shards=[_entry(*each[:2]) for each in placed],
                build={"work": work, "streams": run.streams, "source": context.remember},
            )
        )
    return run.tally


def _entry(shard: Shard, first: int) -> Entry:
    file, checksum = f"{SHARDS}/{shard.name}", checksum_in(shard.name)
    return Entry(file, shard.rows, shard.size, checksum, shard.counts, shard.values, shard.failure_count, first)


class _Build:
    def __init__(self, folder: Folder, survey: Survey, settings: Settings) -> None:
        self.tally = Tally()
        self.made: set[str] = set()
        self.streams: dict[str, Any] = {}
        self.attachments = dict(survey.attachments)
        self._folder, self._survey, self._settings = folder, survey, settings

    def through(self, planned: list[Planned]) -> tuple[list[Placed], pa.Schema]:
        pending = list(planned)
        pieces = self._survey.pieces
        while True:
            steps = take_stage(pending)
            last = steps[-1].step if steps else None
            placed = self._run(steps, pieces, final=not pending and not isinstance(last, CorpusStep))
            schemas = [shard.schema() for shard, *_ in placed]
            schema = common_schema(schemas)
            if isinstance(last, CorpusStep) or not pending:
                self._check_failures(placed)
            if isinstance(last, CorpusStep):
                summaries = (shard.section("summary") for shard, *_ in placed)
                pending[:0] = plan([last.merge(summary for summary in summaries if summary is not None)])
            if not pending:
                return self._conformed(placed, schemas, schema), schema
            pieces = [split for each in placed for split in splits_of(each, schema)]

    def _run(
        self, steps: tuple[Planned, ...], pieces: Iterable[Split | Stream], *, final: bool = False
    ) -> list[Placed]:
        survey, settings = self._survey, self._settings
        stage = Stage(steps, survey.root, self._folder.work)
        for step in stage.steps:
            self.attachments |= step.attachments()
        from_source = pieces is survey.pieces
        weight, unit = (survey.weight, survey.unit) if from_source else (sum(p.weight for p in pieces), "rows")
        releases_gil = stage.releases_gil and (survey.releases_gil or not from_source)
        with settings.reporter.bar(stage.label, weight, unit) as advance:
            run = StageRun(
                stage,
                self._folder,
                lambda stage: hire(stage, settings.workers, settings.executor, releases_gil=releases_gil),
                advance,
                settings.on_shard if final else None,
                may_stop_early=not settings.skip_failures,
            )
            readers = cpu_count() if settings.workers is None else settings.workers
            placed = run.over(pieces, min(max(1, readers), MOST_READERS))
        self.tally += run.tally
        self.streams |= run.streams
        self.made |= {shard.name for shard, *_ in placed}
        return placed

    def _conformed(self, placed: list[Placed], schemas: list[pa.Schema], schema: pa.Schema) -> list[Placed]:
        """Rewrite the shards whose columns or types fall short of the whole dataset's."""
        odd = [not own.equals(schema, check_metadata=True) for own in schemas]
        splits = [splits_of(each, schema) if differs else [] for each, differs in zip(placed, odd, strict=True)]
        if not any(odd):
            return placed
        rewritten = iter(self._run((), [split for group in splits for split in group]))
        groups = ([next(rewritten) for _ in group] or [each] for each, group in zip(placed, splits, strict=True))
        return [each for group in groups for each in group]

    def _check_failures(self, placed: list[Placed]) -> None:
        failing = [each for each in placed if each.shard.failure_count]
        if failing and not (self._settings.skip_failures and any(shard.rows for shard, *_ in placed)):
            failures: Iterable[Failure] = (f for shard, first, _ in failing for f in shard.failures(first))
            raise build_error(self._folder, failures, stopped_early=False, any_rows=any(p.shard.rows for p in placed))
