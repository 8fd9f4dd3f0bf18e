"""The engine for tokenizers that our kernels do not cover: `tokenizers` itself."""

import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.native.indexing import edges_of
from gristmill.native.strings import LENGTH
from gristmill.tokenizer.definition import Definition
from gristmill.tokenizer.ragged import RaggedIds
from gristmill.tokenizer.texts import Texts, to_arrow

# The library holds about a hundred bytes for each token of a batch.
BATCH_UNITS = 1 << 19

_announced: set[str] = set()


class LibraryEngine:
    def __init__(self, definition: Definition, dtype: np.dtype[Any], reason: str) -> None:
        self._tokenizer = definition.library_tokenizer()
        self._name, self._dtype = definition.name_or_path, dtype
        self._notice = f"{definition.name_or_path} runs on the slower `tokenizers` library, because of {reason}."

    def encode(self, texts: Texts, limit: int, frame: tuple[NDArray[np.uint32], NDArray[np.uint32]]) -> RaggedIds:
        """As `Engine.encode`."""
        if self._notice not in _announced:
            _announced.add(self._notice)
            print(self._notice, file=sys.stderr)
        before, after = (ids.tolist() for ids in frame)
        batch_numbers = np.cumsum(texts.spans[:, LENGTH] + 1) // BATCH_UNITS
        values = []
        lengths: list[int] = []
        for spans in np.split(texts.spans, np.flatnonzero(np.diff(batch_numbers)) + 1):
            strings = to_arrow(texts._replace(spans=spans)).to_pylist()
            rows = self._encode_strings(strings)
            framed = itertools.chain.from_iterable(before + row[:limit] + after for row in rows)
            values.append(np.fromiter(framed, self._dtype))
            lengths += map(len, rows)
        counts = np.array(lengths, np.int64)
        offsets = edges_of(np.minimum(counts, limit) + len(before + after))
        return RaggedIds(np.concatenate(values), offsets, counts > limit)

    def _encode_strings(self, strings: list[str]) -> list[list[int]]:
        try:
            return [row.ids for row in self._tokenizer.encode_batch_fast(strings, add_special_tokens=False)]
        except Exception as error:  # The library raises nothing narrower.
            raise GristmillError(
                f"{self._name} cannot encode these texts ({error}). Use a tokenizer that has a token for any text."
            ) from error
