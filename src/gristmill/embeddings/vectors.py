"""Trained word vectors."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gristmill.embeddings import formats
from gristmill.errors import GristmillError, check_count, import_extra

Vectors = NDArray[np.float32]


class UnknownWordError(GristmillError, KeyError):
    def __str__(self) -> str:  # KeyError would put it in quotes.
        return str(self.args[0])


class WordVectors:
    """`vectors[i]` is the vector of `words[i]`. After training the commonest come first, and `losses` has each
    epoch's mean loss for a prediction.
    """

    def __init__(self, words: Sequence[str], vectors: Any, *, counts: Any = None, losses: Sequence[float] = ()) -> None:
        self.words = list(words)
        self.vectors: Vectors = np.asarray(vectors, np.float32)
        self.counts: NDArray[np.int64] | None = None if counts is None else np.asarray(counts, np.int64)
        self.losses = list(losses)
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.words):
            raise GristmillError(f"{len(self.words):,} words need as many rows, not an array of {self.vectors.shape}.")

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._rows

    def __repr__(self) -> str:
        return f"<WordVectors: {len(self):,} words, {self.vectors.shape[1]} dimensions>"

    def _row(self, word: str) -> int:
        if word not in self._rows:
            raise UnknownWordError(
                f"{word!r} has no vector. It may be rarer than min_count, or in another case. Test it with `in`."
            )
        return self._rows[word]

    def __getitem__(self, word: str | Iterable[str]) -> Vectors:
        """A copy of a word's vector, or a row for each of several words."""
        rows = [self._row(each) for each in word] if isinstance(word, list | tuple | np.ndarray) else self._row(word)  # type: ignore[arg-type]
        return self.vectors.take(rows, axis=0)

    def similarity(self, word: str, other: str) -> float:
        """The cosine."""
        return float(_unit(self[word]) @ _unit(self[other]))

    def most_similar(self, positive: Any = (), negative: Any = (), topn: int = 10) -> list[tuple[str, float]]:
        """The other words that are nearest by cosine to the `positive` less the `negative`.

        Each is a word, a vector, or a list of them.
        """
        terms = [(sign, term) for sign, side in ((1, positive), (-1, negative)) for term in _listed(side)]
        if not terms:
            raise GristmillError("most_similar needs a word, such as most_similar('king').")
        query = _unit(sum(sign * _unit(self[term] if isinstance(term, str) else term) for sign, term in terms))
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
        cosines = self.vectors @ query / np.where(lengths, lengths, 1)
        given = [self._row(term) for _, term in terms if isinstance(term, str)]
        cosines[given] = -np.inf
        count = min(check_count("topn", topn, 0), len(self) - len(set(given)))
        best = np.sort(np.argpartition(-cosines, count - 1)[:count])
        return [(self.words[row], float(cosines[row])) for row in best[np.argsort(-cosines[best], kind="stable")]]

    def save(self, path: str | os.PathLike[str], *, binary: bool | None = None) -> None:
        """In word2vec's binary format if the name ends in .bin, and else in its text format; .gz and .bz2 compress."""
        formats.write(Path(path).expanduser(), self.words, self.vectors, binary)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, binary: bool | None = None) -> Self:
        """From either of word2vec's formats. The file's content tells which."""
        return cls(*formats.read(Path(path).expanduser(), binary))

    def to_gensim(self) -> Any:
        """A copy as gensim's KeyedVectors."""
        keyed = import_extra("gensim.models", "gensim").KeyedVectors(self.vectors.shape[1])
        keyed.add_vectors(self.words, self.vectors)
        if self.counts is not None:
            keyed.expandos["count"] = self.counts.copy()
        return keyed


def _listed(terms: Any) -> list[Any]:
    return [terms] if isinstance(terms, str) or getattr(terms, "ndim", 0) == 1 else list(() if terms is None else terms)


def _unit(vector: Any) -> Vectors:
    vector = np.asarray(vector, np.float32)
    unit: Vectors = vector / (np.linalg.norm(vector) or np.float32(1))
    return unit
