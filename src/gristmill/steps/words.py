"""`Pipeline.tokenize` with `gm.Words`.

The input is read once. Each shard numbers its own words and counts them; the counts are merged into a vocabulary;
and then each shard's numbers become ids.
"""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.hashing import hash_table, key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import AnyStep, Call, CorpusStep, Identity, Row, RowStep, Step
from gristmill.flow.types import is_list, whole
from gristmill.steps.python import Tracking, UserStep
from gristmill.steps.tokenizing import TokenizeOptions, find_text_column, text_column, token_facts, with_ids
from gristmill.store.tokens import IDS
from gristmill.store.view import View
from gristmill.tokenizer.arrays import Ids, Integers
from gristmill.tokenizer.words import Words
from gristmill.tokenizer.words.documents import Documents, call_split, number_documents, refuse_sentences
from gristmill.tokenizer.words.packed import pack
from gristmill.tokenizer.words.table import WordTable
from gristmill.tokenizer.words.tokenizer import AbsentSplit, Split
from gristmill.tokenizer.words.vocabulary import NO_ID

# Between steps, these columns stand where `input_ids` will.
SPLIT_WORDS, NUMBERS = ".words", ".numbers"

# The split functions that this process has built with, by their step's key, so that `ds.tokenizer` has its own.
_functions: dict[str, Split] = {}


def words_steps(words: Words, options: TokenizeOptions) -> list[AnyStep]:
    if options.pair is not None:
        raise GristmillError("gm.Words takes no pair=. Join the two texts with .map, or use a gm.Tokenizer.")
    words.row_shape(options.max_length, options.overlap, options.add_special_tokens)
    last = EncodeWords(words, options) if words.is_fitted else CountWords(words, options)
    return [*splitting_steps(words, options), last]


def splitting_steps(words: Words, options: TokenizeOptions) -> list[AnyStep]:
    if isinstance(words.split, AbsentSplit):
        words.split()
    return [SplitWords(words.split, words.version, options)] if callable(words.split) else []


def saved_words(view: View) -> Words | None:
    """The fitted tokenizer, if `gm.Words` made the dataset's ids."""
    if not (settings := view.attachment("words")):
        return None
    words = Words.from_texts(view.attachment("vocab") or "[]", settings)
    function = _functions.get(json.loads(view.attachment("split") or '""'))
    return words.with_split(function) if function and callable(words.split) else words


def column_of_documents(columns: list[str], column: str) -> str:
    if column == "text" and columns == ["data"]:  # What `gm.from_data` calls bare lists.
        return "data"
    return find_text_column(column, columns)


def documents_in(table: pa.Table, words: Words, column: str) -> tuple[str, Documents]:
    """The column of texts or of lists of words, and its own name."""
    name = SPLIT_WORDS if callable(words.split) else column_of_documents(table.column_names, column)
    kind = table[name].type
    holds_words = is_list(kind) and kind.value_type in (pa.large_string(), pa.null())
    return name, words.documents(table[name] if holds_words else text_column(table, name)[1])


class SplitWords(UserStep, RowStep):
    name = "split"

    def __init__(self, function: Split, version: str | int | None, options: TokenizeOptions) -> None:
        super().__init__(function, Tracking(version))
        self.random, self._key = False, ""
        self._column, self._keep_text = options.column, options.keep_text

    def options(self) -> tuple[Any, ...]:
        return self._column, self._keep_text

    def identify(self) -> Identity:
        identity = super().identify()
        self._key = identity.key
        _functions[self._key] = self.function
        return identity

    def attachments(self) -> dict[str, str]:
        return {"split": json.dumps(self._key)}

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        name = self._column
        if name not in row:
            name = column_of_documents(list(row), name)
        made = {}
        for column, value in row.items():
            if column != name or self._keep_text:
                made[column] = value
            if column == name:
                made[SPLIT_WORDS] = call_split(self.function, value)
        return (made,)


class _WordStep(Step):
    label = "tokenize(words)"

    def __init__(self, words: Words, options: TokenizeOptions) -> None:
        # The function has its own step, and should not travel with this one.
        self._words = words.with_split(AbsentSplit(str(words.split_name))) if callable(words.split) else words
        self._options = options

    def _reading_key(self) -> str:
        split = "function" if callable(self._words.split) else self._words.split
        options = self._options
        return key_of(split, self._words.lowercase, unicodedata.unidata_version, options.column, options.keep_text)

    def _keeps(self, name: str) -> bool:
        return self._options.keep_text and name not in (SPLIT_WORDS, NUMBERS)


class CountWords(_WordStep, CorpusStep):
    label = "count words"

    def identify(self) -> Identity:
        return Identity(self.label, key_of("count words", self._reading_key()))

    def apply(self, rows: Rows) -> Rows:
        name, documents = documents_in(rows.table, self._words, self._options.column)
        table = WordTable(rows.table.nbytes)
        numbers, offsets = number_documents(table, documents, learn=True)
        summary = pa.table(
            {"word": table.words.to_arrow(), "count": table.counts}, metadata={"sentences": str(documents.sentences)}
        )
        column = pa.LargeListArray.from_arrays(offsets, numbers)
        return replace(with_ids(rows, [name], {NUMBERS: column}, keep_text=self._keeps(name)), summary=summary)

    def merge(self, summaries: Iterator[pa.Table]) -> Step:
        table, sentences = WordTable(), 0
        for summary in summaries:
            table.add(pack(summary["word"]), summary["count"].to_numpy())
            sentences += int(summary.schema.metadata[b"sentences"])
        counts = table.counts.copy()
        refuse_sentences(sentences, int(counts.sum()))
        special = table.find(pack(pa.array(self._words.special_tokens, pa.large_string())))
        counts[special[special > 0] - 1] = 0
        return FinishWords(self._words.fitted_to(table.words, counts), self._options)


class EncodeWords(_WordStep):
    def identify(self) -> Identity:
        words = self._words
        vocabulary = hash_table(pa.table({"word": words.vocabulary.words}))
        roles = words.unk_token_id, words.bos_token_id
        return Identity(self.label, key_of(type(self).__name__, self._reading_key(), vocabulary, roles, self._options))

    def attachments(self) -> dict[str, str]:
        words = self._words
        facts = token_facts(
            pad_id=words.pad_token_id,
            unknown_id=words.unk_token_id,
            vocab_size=len(words),
            separator_id=None if self._options.add_special_tokens else words.bos_token_id,
        )
        return {**words.to_texts(), "tokens": facts, "tokenizer": ""}

    def apply(self, rows: Rows) -> Rows:
        name, documents = documents_in(rows.table, self._words, self._options.column)
        vocabulary = self._words.vocabulary
        numbers, offsets = number_documents(vocabulary.table, documents, learn=False)
        ids = vocabulary.ids_by_number(self._words.unk_token_id)
        return self._finished(rows, name, numbers, offsets, ids, len(numbers) - int(np.count_nonzero(numbers)))

    def _finished(self, rows: Rows, name: str, numbers: Ids, offsets: Integers, ids: Integers, unknown: int) -> Rows:
        options = self._options
        shape = self._words.row_shape(options.max_length, options.overlap, options.add_special_tokens)
        made, documents = self._words.vocabulary.rows(numbers, offsets, ids, shape)
        if documents is not None:  # The numbers are not worth copying for each window.
            emptied = rows.table.set_column(rows.table.column_names.index(name), name, pa.nulls(len(rows)))
            rows = (rows if self._keeps(name) else replace(rows, table=emptied)).take(documents)
        return with_ids(
            replace(rows, summary=None),
            [name],
            {IDS: pa.LargeListArray.from_arrays(made.offsets, made.values)},
            keep_text=self._keeps(name),
            empty=int(np.count_nonzero(offsets[1:] == offsets[:-1])),
            truncated=int(made.truncated.sum()),
            unknown_words=unknown,
        )


class FinishWords(EncodeWords):
    def apply(self, rows: Rows) -> Rows:
        assert rows.summary is not None
        found = self._words.vocabulary.table.find(pack(rows.summary["word"])).astype(np.int32)
        unknown_id = self._words.unk_token_id
        ids = np.insert(np.where(found, found - 1, NO_ID if unknown_id is None else unknown_id), 0, 0)
        lists = whole(rows.table[NUMBERS])
        unknown = int(rows.summary["count"].to_numpy()[found == 0].sum())
        return self._finished(rows, NUMBERS, lists.values.to_numpy(), lists.offsets.to_numpy(), ids, unknown)
