"""What a call was given: one sample or a batch, of single texts or pairs, whole or split into words."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gristmill.errors import GristmillError
from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.texts import Texts, as_texts, to_arrow

NESTED = list, tuple, np.ndarray


class Side(NamedTuple):
    """The first text of every sample, or the second."""

    texts: Texts
    firsts: Integers | None = None  # If `texts` are words: where each sample's begin, and where the last end.

    @property
    def size(self) -> int:
        return len(self.texts.spans) if self.firsts is None else len(self.firsts) - 1

    def take(self, samples: Integers) -> Texts:
        """Of whole texts only."""
        return Texts(self.texts.spans[samples], self.texts.owner)

    def strings(self, samples: Integers) -> list[Any]:
        """As `tokenizers` takes them."""
        if self.firsts is None:
            return list(to_arrow(self.take(samples)).to_pylist())
        words = Side(self.texts)
        return [words.strings(np.arange(*self.firsts[sample : sample + 2])) for sample in samples]


def as_sides(text: Any, pair: Any, is_split: bool) -> tuple[list[Side], bool]:
    """The sides, and whether they are a batch."""
    if type(text) is list and pair is None and not is_split and text and type(text[0]) is str:
        return [Side(as_texts(text))], True
    if is_split:
        text, pair = _listed(text), None if pair is None else _listed(pair)
        is_batch = bool(text) and isinstance(text[0], NESTED)
        holds_pairs = is_batch and len(text[0]) > 0 and isinstance(text[0][0], NESTED)
    else:
        is_batch = not isinstance(text, str)
        is_indexed = type(text) in NESTED and getattr(text, "ndim", 1) > 0
        holds_pairs = is_indexed and len(text) > 0 and isinstance(text[0], NESTED)
    if not is_batch:
        if not (is_split or pair is None or isinstance(pair, str)):
            raise GristmillError("text is one str, so text_pair must be one too. Pass two lists for a batch of pairs.")
        text, pair = [text], [pair] if pair else None
    elif isinstance(pair, str):
        raise GristmillError("text is a batch, so text_pair must be one too. Repeat it: [text_pair] * len(text).")
    elif holds_pairs:
        text, pair = _unzipped(text, pair)
    first = _words(text) if is_split else Side(as_texts(text))
    if pair is None:
        return [first], is_batch
    return paired(first, _words(pair) if is_split else Side(as_texts(pair))), is_batch


def paired(first: Side, second: Side) -> list[Side]:
    if first.size != second.size:
        raise GristmillError(f"text has {first.size:,} items and text_pair has {second.size:,}. Pass as many of each.")
    return [first, second]


def _listed(data: Any) -> list[Any]:
    if isinstance(data, str) or not isinstance(data, Iterable):
        raise GristmillError(
            f"With is_split_into_words=True a text is a list of words, not a {type(data).__name__}. Split it first."
        )
    return list(
        data.to_pylist() if hasattr(data, "to_pylist") else data.to_list() if hasattr(data, "to_list") else data
    )


def _unzipped(samples: Any, pair: Any) -> tuple[list[Any], list[Any]]:
    for number, sample in enumerate(samples):
        if pair is not None or not isinstance(sample, NESTED) or len(sample) != 2:
            raise GristmillError(
                f"Sample {number} is not a pair of texts. A batch holds single texts or pairs, not both; "
                "for lists of words, pass is_split_into_words=True."
            )
    return [sample[0] for sample in samples], [sample[1] for sample in samples]


def _words(samples: list[Any]) -> Side:
    samples = [sample if isinstance(sample, list) else _listed(sample) for sample in samples]
    firsts = np.fromiter(itertools.accumulate(map(len, samples), initial=0), np.int64)
    return Side(as_texts(list(itertools.chain.from_iterable(samples))), firsts)
