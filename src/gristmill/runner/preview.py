"""The first rows of a pipeline, made in this process with as few calls as will do, and nothing written."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gristmill.errors import GristmillError
from gristmill.flow.rows import Rows
from gristmill.flow.splits import GuessFailedError, Source, Split, Survey, SurveyContext
from gristmill.flow.steps import AnyStep, Identity, Row
from gristmill.flow.values import to_rows
from gristmill.runner.failures import describe
from gristmill.runner.slow_work import SlowWork
from gristmill.runner.stages import Stage, plan, take_stage

ROWS_AT_ONCE = 256


def first_rows(source: Source, steps: Sequence[AnyStep], count: int) -> list[Row]:
    try:
        return _first_rows(source.survey(SurveyContext(peeking=True)), steps, count)
    except GuessFailedError:
        return _first_rows(source.survey(SurveyContext(peeking=True, thorough=True)), steps, count)


def _first_rows(survey: Survey, steps: Iterable[AnyStep], count: int) -> list[Row]:
    pending = plan([*survey.steps, *steps], identify=lambda step: Identity(step.label, ""))
    stages = []
    while pending:
        stages.append(Stage(take_stage(pending), survey.root))
    found: list[Row] = []
    for split in survey.splits() if count else ():
        chunks = _checked(_sliced(split.read()), split)
        for stage in stages:
            chunks = _checked(_slow(stage, chunks, split.position) if stage.slow else map(stage.apply, chunks), split)
        for chunk in chunks:
            found += to_rows(chunk.table.slice(0, count - len(found)), survey.root)
            if len(found) == count:
                return found
    return found


def _sliced(rows: Rows) -> Iterator[Rows]:
    return (rows.slice(start, ROWS_AT_ONCE) for start in range(0, len(rows) or 1, ROWS_AT_ONCE))


def _checked(chunks: Iterable[Rows], split: Split) -> Iterator[Rows]:
    for chunk in chunks:
        if chunk.failures:
            failure = chunk.failures[0]
            lines = describe([failure._replace(origin=failure.origin.shifted(split.find_first()))])
            raise GristmillError("\n".join(lines).strip())
        if len(chunk):
            yield chunk


def _slow(stage: Stage, chunks: Iterable[Rows], position: int) -> Iterator[Rows]:
    for chunk in _regrouped(chunks, stage.group_size):
        work = SlowWork(stage, chunk, position)
        for unit in range(len(work.keys)):
            collector, _ = work.process(np.array([unit]), math.inf, [0])
            units, finished = collector.result(work.keys)
            origins = work.origins_of(units, finished.lengths)
            yield Rows(finished.table, origins, failures=work.failures_of(collector.faults))


def _regrouped(chunks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """In multiples of `size` rows, so that the groups are those of a build."""
    waiting: list[Rows] = []
    for chunk in chunks:
        waiting.append(chunk)
        if (count := sum(map(len, waiting))) >= size:
            rows = Rows.concat(waiting)
            yield rows.slice(0, count - count % size)
            waiting = [rows.slice(count - count % size, size)] if count % size else []
    if waiting:
        yield Rows.concat(waiting)
