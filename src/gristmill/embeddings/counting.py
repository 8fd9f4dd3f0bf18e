"""`gm.count_words`. Unlike a build it keeps no ids, so it needs no disk unless Python steps do."""

import collections
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gristmill.embeddings.corpus import as_pipeline, is_column, plain_words, tokenized, word_ids
from gristmill.embeddings.stored import StoredWords
from gristmill.errors import check_count
from gristmill.flow.splits import GuessFailedError, Split, SurveyContext
from gristmill.flow.steps import CorpusStep, Step
from gristmill.native.strings import LENGTH
from gristmill.native.threads import parallel_map, thread_count, thread_limit
from gristmill.pipeline import Pipeline, read
from gristmill.runner.reporter import Reporter
from gristmill.runner.stages import Stage, plan
from gristmill.steps.tokenizing import TokenizeOptions
from gristmill.steps.words import documents_in, splitting_steps
from gristmill.tokenizer.words import WordCounts, Words
from gristmill.tokenizer.words.documents import LISTS, Documents, refuse_sentences
from gristmill.tokenizer.words.packed import pack
from gristmill.tokenizer.words.table import Task, WordTable, tasks_of

TASK_UNITS = 1 << 21
MOST_WORDS_PER_THREAD = 1 << 22
LISTS_AT_ONCE = 4096


def count_words(
    corpus: Any,
    *,
    tokenizer: Words | None = None,
    column: str = "text",
    workers: int | None = None,
    quiet: bool = False,
) -> WordCounts:
    """How often each word occurs, as a mapping ordered by falling count and then by word.

    `corpus` is a path, documents in memory (texts, lists of words, or batches of such lists), a pipeline or a
    dataset. `tokenizer` sets the splitting, the letter case, and which words are kept.
    """
    words = plain_words(tokenizer)
    workers = None if workers is None else check_count("workers", workers)
    with thread_limit(workers or thread_count()):
        view = word_ids(corpus, tokenizer, workers=workers, quiet=quiet)
        if view is None and words.is_fitted:
            view = tokenized(corpus, words, column, workers=workers, quiet=quiet)
        if view is not None:
            stored = StoredWords(view)
            return WordCounts.of(pack(stored.words), stored.count())
        tally = _Tally(words, column)
        if is_column(corpus) and not callable(words.split):
            tally.add_column(corpus)
        else:
            pipeline = as_pipeline(corpus, column)._then(*splitting_steps(words, TokenizeOptions(column)))
            if not tally.add_pipeline(pipeline, quiet):
                tally = _Tally(words, column)
                tally.add_pipeline(read(pipeline.build(workers=workers, quiet=quiet)), quiet=True)
        table = tally.merged()
        counts = table.counts.copy()
        refuse_sentences(sum(tally.sentences), int(counts.sum()))
        return WordCounts.of(table.words, counts, words.min_count, words.max_size)


class _NeedsBuildError(Exception):
    """Some input has failed, which a build explains best."""


class _Tally:
    """Each thread counts in a table of its own."""

    def __init__(self, words: Words, column: str) -> None:
        self.sentences: list[int] = []
        self._words, self._column = words, column
        self._idle: collections.deque[WordTable] = collections.deque()
        self._overflow, self._lock = WordTable(), threading.Lock()

    def add_column(self, column: Any) -> None:
        if isinstance(column, list | tuple) and column and isinstance(column[0], LISTS):
            starts = range(0, len(column), LISTS_AT_ONCE)
            _on_all_threads(
                starts, lambda start: self._add(self._words.documents(column[start : start + LISTS_AT_ONCE]))
            )
        else:
            self._add(self._words.documents(column))

    def add_pipeline(self, pipeline: Pipeline, quiet: bool) -> bool:
        """False if it takes a build."""
        if not _are_plain(pipeline._steps):
            return False
        survey = pipeline._source.survey(SurveyContext())
        if not (_are_plain(survey.steps) and survey.releases_gil):
            return False
        stage = Stage(tuple(plan([*survey.steps, *pipeline._steps])), survey.root)
        with Reporter(quiet=quiet).bar("count words", survey.weight, survey.unit) as advance:

            def add(split: Split) -> None:
                rows = stage.apply(split.read())
                if rows.failures:
                    raise _NeedsBuildError
                if len(rows):
                    self._add(documents_in(rows.table, self._words, self._column)[1], survey.weight or 0)
                advance(split.weight, False)

            try:
                _on_all_threads(survey.splits(), add)
            except (_NeedsBuildError, GuessFailedError):
                return False
        return True

    def _add(self, documents: Documents, size: int = 0) -> None:
        spans = documents.texts.spans
        size, ends = max(size, int(spans[:, LENGTH].sum())) // 2, np.empty(len(spans), np.int64)
        self.sentences.append(documents.sentences)

        def count(task: Task) -> None:
            try:
                table = self._idle.pop()
            except IndexError:
                table = WordTable(size)
            collections.deque(table.read(documents.rules, spans, task, ends, learn=True), maxlen=0)
            if len(table) < MOST_WORDS_PER_THREAD:
                self._idle.append(table)
            else:
                with self._lock:
                    self._overflow = _joined(self._overflow, table)

        tasks = list(tasks_of(spans, documents.rules, TASK_UNITS))
        parallel_map(lambda i: count(tasks[i]), len(tasks))

    def merged(self) -> WordTable:
        tables = list(self._idle)
        while len(tables) > 1:
            tables = _in_pairs(tables)
        return _joined(self._overflow, *tables)


def _are_plain(steps: Iterable[Any]) -> bool:
    return all(isinstance(step, Step) and not isinstance(step, CorpusStep) for step in steps)


def _in_pairs(tables: list[WordTable]) -> list[WordTable]:
    return parallel_map(lambda i: _joined(*tables[2 * i : 2 * i + 2]), (len(tables) + 1) // 2)


def _joined(*tables: WordTable) -> WordTable:
    largest, *others = sorted(tables, key=len, reverse=True)
    for other in others:
        largest.add(other.words, other.counts)
    return largest


def _on_all_threads(items: Iterable[Any], work: Callable[[Any], None]) -> None:
    """Items are made as threads ask for them."""
    remaining, lock = iter(items), threading.Lock()

    def drain(_: int) -> None:
        nonlocal remaining
        try:
            while True:
                with lock:
                    item = next(remaining, None)
                if item is None:
                    return
                work(item)
        finally:
            remaining = iter(())

    parallel_map(drain, thread_count())
