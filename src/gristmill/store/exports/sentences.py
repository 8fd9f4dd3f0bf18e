"""A row on each line, with its words apart by spaces, as gensim and the original word2vec read them."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.flow.types import type_name
from gristmill.store.exports.job import Job, Piece
from gristmill.store.exports.texts import TEXT, Spellings, bytes_of, joined, offsets_of
from gristmill.store.refusing import refuse_row
from gristmill.store.tokens import IDS

NOT_ONE_WORD = r"[\t-\r\x1c-\x1f\x85\pZ]|^$"  # What `str.split` cuts at.


def write(job: Job, file: BinaryIO) -> None:
    has_words = "words" in job.view.manifest.attachments
    field = job.one_column("text", *[IDS] * has_words, "text", IDS)
    if field.name == IDS and has_words:
        job.write_pieces(file, [IDS], _WordLines(job))
    elif pa.types.is_large_string(field.type):
        job.write_pieces(file, [field.name], _text_lines)
    else:
        raise GristmillError(
            f"A text file is made from text or from the ids of gm.Words, but {field.name!r} holds "
            f"{type_name(field.type)}. Choose a column of text with columns=, which tokenize keeps if keep_text=True."
        )


def _text_lines(piece: Piece) -> Any:
    texts = piece.rows.column(0).fill_null("")
    data = bytes(bytes_of(texts))
    for line_break in "\n\r":
        if line_break.encode() in data:
            texts = pc.replace_substring(texts, line_break, " ")
    return bytes_of(joined(texts, "\n"))


class _WordLines:
    """Without special tokens, like `Dataset.sentences`."""

    def __init__(self, job: Job) -> None:
        tokenizer = job.tokenizer()
        special = len(tokenizer.special_tokens)
        words = tokenizer.vocabulary.words[special:].cast(TEXT)
        if len(odd := words.filter(pc.match_substring_regex(words, NOT_ONE_WORD))):
            raise GristmillError(
                f"The word {odd[0].as_py()!r} would not be read back as one word. Have the split function join its "
                "parts with an underscore, or hand ds.sentences() to gensim."
            )
        self._job, self._size = job, len(tokenizer)
        self._spellings = Spellings(pa.concat_arrays([pa.nulls(special, TEXT), words]), " ")

    def __call__(self, piece: Piece) -> Any:
        lists = piece.rows.column(0)
        ids, offsets = lists.flatten().to_numpy(zero_copy_only=False), offsets_of(lists)
        if not (ids.min(initial=0) >= 0 and ids.max(initial=0) < self._size):
            row = offsets.searchsorted(np.argmin((ids >= 0) & (ids < self._size)), "right") - 1
            refuse_row(self._job.view, piece.first + int(row), "has an id that is no word's", "Correct it with .map.")
        return bytes_of(joined(self._spellings.join(ids, offsets), "\n"))
