"""From ids back to text."""

import functools
from typing import Any

import tokenizers

from gristmill.errors import GristmillError
from gristmill.tokenizer.encoder import Encoder

# What `clean_up_tokenization_spaces` joins to the word before, in order. A lone apostrophe joins both sides.
JOINED = (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re")


def listed(ids: Any) -> list[Any]:
    """An id, a row or rows, from lists, arrays or tensors, as a list of ids or of lists."""
    ids = ids["input_ids"] if isinstance(ids, dict) else ids
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(ids, int):
        return [ids]
    if type(ids) is list and {int}.issuperset(map(type, ids)):
        return ids
    return [item if type(item) is int else item.tolist() if hasattr(item, "tolist") else _row(item) for item in ids]


def _row(item: Any) -> Any:
    return listed(item) if isinstance(item, list | tuple) else item


def decode_rows(encoder: Encoder, rows: list[Any], skip_special_tokens: bool, cleans_up: bool | None) -> list[str]:
    if cleans_up is None:
        cleans_up = encoder.definition.config.get("clean_up_tokenization_spaces")
    with encoder.library() as library:
        try:
            if len(rows) == 1:  # A batch would start the library's threads, which a later fork does not survive.
                texts = [library.decode(rows[0], skip_special_tokens=skip_special_tokens)]
            else:
                texts = library.decode_batch(rows, skip_special_tokens=skip_special_tokens)
        except (OverflowError, TypeError) as error:
            raise GristmillError(
                f"Only whole numbers from 0 up can be decoded ({error}). In labels, replace -100 with pad_token_id."
            ) from None
        # Spaces that BPE gives back were in the text.
        if cleans_up and not isinstance(library.model, tokenizers.models.BPE):
            return [functools.reduce(_join, JOINED, text) for text in texts]
    return list(texts)


def _join(text: str, ending: str) -> str:
    return text.replace(" " + ending, ending.rstrip())
