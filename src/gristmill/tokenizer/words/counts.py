"""Words with their counts."""

import functools
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gristmill.tokenizer.arrays import Integers
from gristmill.tokenizer.words.ordering import ranked
from gristmill.tokenizer.words.packed import Packed


class WordCounts(Mapping[str, int]):
    """A read-only mapping from word to count, by falling count and then by word. It is kept as two arrays, and
    makes a Python object for each word only once it is used as a dict.
    """

    def __init__(self, words: pa.Array, counts: Integers) -> None:
        self._words, self._counts = words, counts

    @classmethod
    def of(cls, words: Packed, counts: Integers, min_count: int = 1, max_size: int | None = None) -> Self:
        """From distinct words in any order."""
        ordered, counts = ranked(words, np.require(counts, np.int64, ["C", "W"]), max(min_count, 1))
        return cls(ordered[:max_size], counts[:max_size])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._words, self._counts)

    @functools.cached_property
    def _dict(self) -> dict[str, int]:
        return dict(self.most_common())

    def __getitem__(self, word: str) -> int:
        return self._dict[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._words)

    def items(self) -> ItemsView[str, int]:
        return self._dict.items()

    def values(self) -> ValuesView[int]:
        return self._dict.values()

    def __repr__(self) -> str:
        first = ", ".join(f"{word!r}: {count}" for word, count in self.most_common(5))
        return f"<WordCounts of {len(self):,} words, {self.total():,} in all: {first}{', ...' * (len(self) > 5)}>"

    def most_common(self, n: int | None = None) -> list[tuple[str, int]]:
        return list(zip(self._words[:n].to_pylist(), self._counts[:n].tolist(), strict=True))

    def total(self) -> int:
        return int(self._counts.sum())

    def to_arrow(self) -> pa.Table:
        """The columns `word` and `count`."""
        return pa.table({"word": self._words, "count": self._counts})
