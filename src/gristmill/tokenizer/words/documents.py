"""Documents, as texts or as lists of words, on their way through a word table."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.native.indexing import edges_of
from gristmill.native.strings import ADDRESS
from gristmill.native.threads import parallel_map
from gristmill.tokenizer.arrays import Ids, Integers
from gristmill.tokenizer.texts import Texts, as_texts, is_missing
from gristmill.tokenizer.words.splitting import Rules, rules_for
from gristmill.tokenizer.words.table import WordTable, tasks_of

TASK_UNITS = 1 << 20
SENTENCE = re.compile(r"\S\s+\S|\w[。，！？]")
WORDS_SAMPLED = 200
LISTS = list, tuple, np.ndarray


class Documents(NamedTuple):
    texts: Texts
    rules: Rules
    lists: Integers | None = None  # If each text is a word: the offsets of the documents among them.
    sentences: int = 0  # About how many of those words look like whole sentences.


def as_documents(data: Any, split: str | None, lowercase: bool) -> Documents:
    """From what `as_texts` takes, or from lists of words, which are not split again."""
    if isinstance(data, list | tuple) and (kinds := set(map(type, data))) and any(issubclass(k, LISTS) for k in kinds):
        if not all(isinstance(item, LISTS) or is_missing(item) for item in data):
            raise GristmillError("Some documents are lists of words, and some are not. Make them all alike.")
        lists = [item if isinstance(item, LISTS) else () for item in data]
        offsets = np.cumsum([0, *map(len, lists)], dtype=np.int64)
        return _listed(list(itertools.chain.from_iterable(lists)), offsets, lowercase)
    if getattr(data, "ndim", 1) == 1 and str(getattr(data, "dtype", "")) == "object":
        return as_documents(data.tolist(), split, lowercase)
    if (column := _arrow_lists(data)) is not None:
        flat = column.combine_chunks()
        return _listed(flat.flatten(), edges_of(flat.value_lengths().fill_null(0).to_numpy()), lowercase)
    texts = as_texts(data)
    if split is None and texts.spans.any():
        raise GristmillError("gm.Words(split=None) takes lists of words, but these are texts. Leave split= out.")
    return Documents(texts, rules_for(split or "whitespace", lowercase))


def _arrow_lists(data: Any) -> pa.ChunkedArray | None:
    kind = getattr(data, "type", None) or getattr(data, "dtype", "")
    if not str(kind).lower().startswith(("list", "large_list", "fixed_size_list", "array")):
        return None
    return pa.chunked_array([data] if isinstance(data, pa.Array) else data)


def _listed(words: Any, offsets: Integers, lowercase: bool) -> Documents:
    texts = as_texts(words)
    if not texts.spans[:, ADDRESS].all() if isinstance(words, list) else words.null_count:
        raise GristmillError("A list of words holds None or NaN. Make every word a str.")
    sample = words[:: len(words) // WORDS_SAMPLED + 1]
    found = sum(bool(SENTENCE.search(word)) for word in (sample if isinstance(sample, list) else sample.to_pylist()))
    return Documents(texts, rules_for(None, lowercase), offsets, found * len(words) // max(1, len(sample)))


def refuse_sentences(sentences: int, words: int) -> None:
    if 2 * sentences > words:
        raise GristmillError(
            'Most of the "words" in these lists are whole sentences. Pass the texts as one flat list, or split each '
            "into a list of words. If they really are words, say so with the tokenizer gm.Words(split=None)."
        )


def call_split(split: Callable[[str], Any], text: Any) -> list[str]:
    """The words that a user's function finds. A token such as spaCy's stands for its `text`."""
    if not isinstance(text, str):
        if isinstance(text, LISTS):
            return list(text)
        if not is_missing(text):
            raise GristmillError(f"Words are split from text, not from {type(text).__name__}. Name another column=.")
        return []
    found = split(text)
    if isinstance(found, str | bytes) or not isinstance(found, Iterable):
        raise GristmillError(f"The split function returned {type(found).__name__}. Return a list of words.")
    words: list[Any] = [word if type(word) is str else getattr(word, "text", word) for word in found]
    for kind in set(map(type, words)):
        if not issubclass(kind, str):
            raise GristmillError(f"The split function gave a {kind.__name__} as a word. Return a flat list of str.")
    return words


def number_documents(table: WordTable, documents: Documents, *, learn: bool) -> tuple[Ids, Integers]:
    """The numbers of all the words, and the documents' offsets among them. Only learning is confined to one core."""
    spans, rules = documents.texts.spans, documents.rules
    offsets = np.zeros(len(spans) + 1, np.int64)
    tasks = [(0, 0, len(spans), 0)] if learn or not len(spans) else list(tasks_of(spans, rules, TASK_UNITS))
    parts = parallel_map(lambda i: table.numbers(rules, spans, tasks[i], offsets[1:], learn=learn), len(tasks))
    done = 0
    for (first_row, _, last_row, _), part in zip(tasks, parts, strict=True):
        offsets[first_row + 1 : last_row + 1] += done
        done += len(part)
    numbers = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return numbers, offsets if documents.lists is None else documents.lists
