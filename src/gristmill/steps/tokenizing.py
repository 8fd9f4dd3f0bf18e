"""`Pipeline.tokenize`: a column of text becomes `input_ids`."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, find_column
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import AnyStep, Identity, Step
from gristmill.flow.types import type_name, whole
from gristmill.store.tokens import IDS
from gristmill.store.view import View
from gristmill.tokenizer import Tokenizer
from gristmill.tokenizer.call import Call, start_call
from gristmill.tokenizer.rows import UnfitSample
from gristmill.tokenizer.samples import Side
from gristmill.tokenizer.template import TYPE_IDS
from gristmill.tokenizer.texts import as_texts


@dataclass(frozen=True)
class TokenizeOptions:
    column: str = "text"
    pair: str | None = None
    max_length: int | None = None
    overlap: int | None = None
    add_special_tokens: bool = True
    keep_text: bool = False


def tokenizing_steps(tokenizer: Any, options: TokenizeOptions) -> list[AnyStep]:
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = Tokenizer.from_pretrained(tokenizer)
    if not isinstance(tokenizer, Tokenizer):
        from gristmill.steps.words import words_steps  # It builds on this module.
        from gristmill.tokenizer.words import Words

        if isinstance(tokenizer, Words):
            return words_steps(tokenizer, options)
    return [Tokenize(Tokenizer(tokenizer), options)]  # A copy, which later changes to the tokenizer do not reach.


def saved_tokenizer(view: View) -> Any:
    if (saved := view.attachment("tokenizer")) is not None:
        return Tokenizer.from_json(saved)
    from gristmill.steps.words import saved_words

    return saved_words(view)


def find_text_column(name: str, columns: Collection[str], option: str = "column") -> str:
    try:
        return find_column(name, columns)
    except GristmillError as error:
        raise GristmillError(f"{error} Name the one to tokenize with {option}= (--{option}).") from None


def text_column(table: pa.Table, name: str, option: str = "column") -> tuple[str, pa.Array]:
    """The column's own name, and its values as one large_string array."""
    name = find_text_column(name, table.column_names, option)
    column = table[name]
    if not pa.types.is_large_string(column.type) and column.null_count < len(column):
        raise GristmillError(
            f"The column {name!r} holds {type_name(column.type)}, not text. "
            f'Name another with {option}=, or read it with types={{"{name}": "string"}}.'
        )
    return name, whole(column.cast(pa.large_string()))


def with_ids(rows: Rows, texts: list[str], columns: dict[str, pa.Array], *, keep_text: bool, **counts: int) -> Rows:
    """Put the new columns where the text was. These counts replace any of the same name."""
    table = rows.table.drop_columns([name for name in columns if name in rows.table.column_names and name not in texts])
    before = table.column_names[: table.column_names.index(texts[0])]
    place = len(before) + 1 if keep_text else sum(name not in texts for name in before)
    table = table if keep_text else table.drop_columns(texts)
    for offset, (name, column) in enumerate(columns.items()):
        table = table.add_column(min(place + offset, table.num_columns), name, column)
    return replace(rows, table=table, counts=Counter({**rows.counts, **{k: int(n) for k, n in counts.items()}}))


def token_facts(
    *,
    pad_id: int | None,
    unknown_id: int | None,
    vocab_size: int,
    separator_id: int | None,
    padding_side: str = "right",
) -> str:
    """What the loader needs to know, so that it does not have to load the tokenizer."""
    facts = {"pad_id": pad_id, "unknown_id": unknown_id, "vocab_size": vocab_size, "separator_id": separator_id}
    return json.dumps({**facts, "padding_side": padding_side})


class Tokenize(Step):
    def __init__(self, tokenizer: Tokenizer, options: TokenizeOptions) -> None:
        self._tokenizer, self._options = tokenizer, options
        self.label = f"tokenize({os.path.basename(tokenizer.name_or_path.rstrip('/'))})"
        self._keywords: dict[str, Any] = {
            "max_length": options.max_length,
            "add_special_tokens": options.add_special_tokens,
        }
        if options.overlap is not None:
            if options.max_length is None:
                raise GristmillError("overlap cuts a text into windows, so it needs their size. Pass max_length too.")
            truncation = "only_second" if options.pair else True
            self._keywords |= {"truncation": truncation, "stride": options.overlap, "return_overflowing_tokens": True}
        self._special_tokens = tokenizer._encoder.plan(2 if options.pair else 1, self._keywords).template.special

    def identify(self) -> Identity:
        return Identity(self.label, key_of("tokenize", self._tokenizer.fingerprint, self._options, self._has_type_ids))

    @property
    def _has_type_ids(self) -> bool:
        return bool(self._options.pair) and TYPE_IDS in self._tokenizer.model_input_names

    def attachments(self) -> dict[str, str]:
        tokenizer = self._tokenizer
        separator = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        facts = token_facts(
            pad_id=tokenizer.pad_token_id,
            unknown_id=tokenizer.unk_token_id,
            vocab_size=len(tokenizer),
            separator_id=None if self._special_tokens else separator,
            padding_side=tokenizer.padding_side,
        )
        return {"tokenizer": tokenizer.to_json(), "tokens": facts, "vocab": "", "words": ""}

    def apply(self, rows: Rows) -> Rows:
        options = self._options
        texts = dict([text_column(rows.table, options.column)])
        if options.pair:
            texts |= [text_column(rows.table, options.pair, "pair")]
            if len(texts) == 1:
                raise GristmillError(f"column and pair both name {options.pair!r}. Name the second text with pair.")
        columns = {}
        if options.pair is None and options.overlap is None:
            ids = self._tokenizer.encode_batch(*texts.values(), **self._keywords)
        else:
            with self._call(rows, texts) as call:
                ids = call.ragged_ids()
                if self._has_type_ids:
                    columns[TYPE_IDS] = pa.LargeListArray.from_arrays(ids.offsets, call.flat(TYPE_IDS, np.uint8))
            if len(ids) > len(rows):
                rows = _repeated(rows, call.samples, [] if options.keep_text else [*texts])
        return with_ids(
            rows,
            [*texts],
            {IDS: pa.LargeListArray.from_arrays(ids.offsets, ids.values), **columns},
            keep_text=options.keep_text,
            empty=int(np.count_nonzero(np.diff(ids.offsets) == self._special_tokens)),
            truncated=ids.truncated.sum(),
        )

    @contextlib.contextmanager
    def _call(self, rows: Rows, texts: dict[str, pa.Array]) -> Iterator[Call]:
        encoder, sides = self._tokenizer._encoder, [Side(as_texts(column)) for column in texts.values()]
        try:
            with start_call(encoder, sides, encoder.plan(len(sides), self._keywords)) as call:
                yield call
        except UnfitSample as error:
            name, column = next(iter(texts.items()))
            path = rows.origins[error.sample].path
            raise GristmillError(
                f"Each window of a pair holds the whole of its {name!r}, and one{f' in {path}' if path else ''} leaves "
                f"room for only {error.room} tokens of the other text, of which {self._options.overlap} must overlap: "
                f"{column[error.sample].as_py()[:80]!r}. Raise max_length, lower overlap, or filter such rows out."
            ) from None


def _repeated(rows: Rows, samples: Any, unwanted: list[str]) -> Rows:
    """A row for each window, without a copy of the whole text in each."""
    table = rows.table
    for name in unwanted:
        table = table.set_column(table.column_names.index(name), name, pa.nulls(len(rows)))
    return replace(rows, table=table).take(np.ascontiguousarray(samples))
