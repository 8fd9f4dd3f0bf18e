"""Whatever users hold as a corpus, as a pipeline or as a dataset of word ids."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from gristmill.dataset import Dataset
from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import Identity, Step
from gristmill.flow.values import is_frame
from gristmill.pipeline import Pipeline, from_data, read
from gristmill.sources.built import BuiltSource
from gristmill.steps.words import CountWords, EncodeWords, column_of_documents
from gristmill.store.manifest import MANIFEST
from gristmill.store.tokens import IDS
from gristmill.store.view import View
from gristmill.tokenizer.words import Words
from gristmill.tokenizer.words.documents import LISTS


def plain_words(tokenizer: Words | None, min_count: int = 1) -> Words:
    """Without special tokens, so that every word is just a word, and rare ones are left out."""
    if tokenizer is None:
        tokenizer = Words()
    if not isinstance(tokenizer, Words):
        hint = "gm.Words(split=function)" if callable(tokenizer) else 'gm.Words("punctuation", lowercase=True)'
        raise GristmillError(f"tokenizer= takes a gm.Words, such as {hint}, not a {type(tokenizer).__name__}.")
    if tokenizer.is_fitted:
        return tokenizer
    return replace(tokenizer, min_count=max(tokenizer.min_count, min_count), unknown=None, padding=None, start=None)


def as_pipeline(corpus: Any, column: str) -> Pipeline:
    """Documents that have no column's name get `column`."""
    if isinstance(corpus, Pipeline):
        return corpus
    if isinstance(corpus, str) and ("\n" in corpus or len(corpus) > 4096):
        raise GristmillError("A str is taken for a path. Pass texts in a list, such as text.splitlines().")
    if isinstance(corpus, str | os.PathLike | Dataset) or _is_paths(corpus):
        return read(corpus)
    if is_frame(corpus) or isinstance(corpus, Mapping) or hasattr(corpus, "with_format"):
        return from_data(corpus)
    if is_column(corpus):
        return from_data({column: corpus})
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        hint = " Call it, to get its generator." if callable(corpus) else ""
        raise GristmillError(
            f"A corpus is a path, documents, a pipeline or a dataset, not {type(corpus).__name__}.{hint}"
        )
    return from_data(_rows(sorted(corpus) if isinstance(corpus, set | frozenset) else corpus, column))


def _is_paths(corpus: Any) -> bool:
    return isinstance(corpus, list | tuple) and bool(corpus) and all(isinstance(item, PurePath) for item in corpus)


def is_column(corpus: Any) -> bool:
    """Whether it is documents in memory that can be sliced, and not batches, rows or paths."""
    if not isinstance(corpus, list | tuple):
        return hasattr(corpus, "__array__") and getattr(corpus, "ndim", 1) == 1 and not is_frame(corpus)
    if set(map(type, corpus)) <= {str, type(None), float}:
        return True
    return not any(
        isinstance(item, Mapping | np.ndarray | PurePath) or is_frame(item) or _is_batch(item) for item in corpus
    )


def _is_batch(item: Any) -> bool:
    return isinstance(item, LISTS) and len(item) > 0 and isinstance(item[0], LISTS)


def _rows(items: Iterable[Any], column: str) -> Iterator[Any]:
    for item in items:
        if isinstance(item, Mapping) or is_frame(item):
            yield item
        else:
            for document in item if _is_batch(item) else (item,):
                yield {column: document.tolist() if isinstance(document, np.ndarray) else document}


class OnlyColumn(Step):
    """Drops the other columns before they are stored."""

    label = "read"

    def __init__(self, column: str) -> None:
        self._column = column

    def identify(self) -> Identity:
        return Identity(self.label, key_of("only", self._column))

    def apply(self, rows: Rows) -> Rows:
        return replace(rows, table=rows.table.select([column_of_documents(rows.table.column_names, self._column)]))


def tokenized(corpus: Any, words: Words, column: str, **build: Any) -> View:
    pipeline = as_pipeline(corpus, column)
    if not callable(words.split):
        pipeline = pipeline._then(OnlyColumn(column))
    return pipeline.tokenize(words, column, add_special_tokens=False).select(IDS).build(**build)._view


def word_ids(corpus: Any, tokenizer: Words | None, **build: Any) -> View | None:
    """The corpus as it is, if it has been through `gm.Words` already, and no other tokenizer is asked for."""
    if isinstance(corpus, str | os.PathLike) and os.path.isfile(Path(corpus, MANIFEST)):
        corpus = Dataset(View.open(corpus))
    if isinstance(corpus, Pipeline) and tokenizer is None:
        steps: Sequence[Any] = corpus._steps
        if isinstance(corpus._source, BuiltSource) or any(isinstance(step, CountWords | EncodeWords) for step in steps):
            corpus = corpus.build(**build)
    if tokenizer is None and isinstance(corpus, Dataset) and has_word_ids(corpus._view):
        return corpus._view
    return None


def has_word_ids(view: View) -> bool:
    return IDS in view.schema.names and "words" in view.manifest.attachments
