"""`Pipeline.tokenize`: a column of text becomes `input_ids`."""

import functools
import json
import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, find_column
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import AnyStep, Identity, Step
from gristmill.flow.types import type_name
from gristmill.store.view import View
from gristmill.tokenizer import Tokenizer

IDS = "input_ids"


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
        raise GristmillError(f"tokenize takes a gm.Tokenizer or its name, not a {type(tokenizer).__name__}.")
    return [Tokenize(tokenizer, options)]


def saved_tokenizer(view: View) -> Any:
    saved = view.attachment("tokenizer")
    return None if saved is None else Tokenizer.from_json(saved)


def text_column(table: pa.Table, name: str) -> tuple[str, pa.Array]:
    """The column's own name, and its values as one large_string array."""
    try:
        name = find_column(name, table.column_names)
    except GristmillError as error:
        raise GristmillError(f"{error} Name the one to tokenize with column= (--column).") from None
    column = table[name]
    if not pa.types.is_large_string(column.type) and column.null_count < len(column):
        raise GristmillError(
            f"The column {name!r} holds {type_name(column.type)}, not text. "
            f'Name another with column=, or read it with types={{"{name}": "string"}}.'
        )
    texts = column.cast(pa.large_string())
    return name, texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()


def with_ids(rows: Rows, texts: list[str], columns: dict[str, pa.Array], *, keep_text: bool, **counts: int) -> Rows:
    """Put the new columns where the text was. These counts replace any of the same name."""
    table = rows.table.drop_columns([name for name in columns if name in rows.table.column_names and name not in texts])
    place = table.column_names.index(texts[0]) + keep_text
    table = table if keep_text else table.drop_columns(texts)
    for offset, (name, column) in enumerate(columns.items()):
        table = table.add_column(min(place + offset, table.num_columns), name, column)
    return replace(rows, table=table, counts=Counter({**rows.counts, **{k: int(n) for k, n in counts.items()}}))


def token_facts(*, pad_id: int | None, unknown_id: int | None, vocab_size: int, separator_id: int | None) -> str:
    """What the loader needs to know, so that it does not have to load the tokenizer."""
    facts = {"pad_id": pad_id, "unknown_id": unknown_id, "vocab_size": vocab_size, "separator_id": separator_id}
    return json.dumps({**facts, "padding_side": "right"})


class Tokenize(Step):
    def __init__(self, tokenizer: Tokenizer, options: TokenizeOptions) -> None:
        self._tokenizer, self._options = tokenizer, options
        self.label = f"tokenize({os.path.basename(tokenizer.name_or_path.rstrip('/'))})"

    @functools.cached_property
    def _special_tokens(self) -> int:
        return len(self._encode([""]).values)

    def _encode(self, texts: Any) -> Any:
        options = self._options
        return self._tokenizer.encode_batch(
            texts, max_length=options.max_length, add_special_tokens=options.add_special_tokens
        )

    def identify(self) -> Identity:
        return Identity(self.label, key_of("tokenize", self._tokenizer.fingerprint, self._options))

    def attachments(self) -> dict[str, str]:
        tokenizer = self._tokenizer
        separator = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        facts = token_facts(
            pad_id=tokenizer.pad_token_id,
            unknown_id=tokenizer.unk_token_id,
            vocab_size=len(tokenizer),
            separator_id=None if self._special_tokens else separator,
        )
        return {"tokenizer": tokenizer.to_json(), "tokens": facts}

    def apply(self, rows: Rows) -> Rows:
        name, texts = text_column(rows.table, self._options.column)
        ids = self._encode(texts)
        return with_ids(
            rows,
            [name],
            {IDS: pa.LargeListArray.from_arrays(ids.offsets, ids.values)},
            keep_text=self._options.keep_text,
            empty=int(np.count_nonzero(np.diff(ids.offsets) == self._special_tokens)),
            truncated=ids.truncated.sum(),
        )
