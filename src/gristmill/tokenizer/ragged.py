"""Rows of ids of different lengths, in one flat array."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True, eq=False, repr=False)
class RaggedIds:
    """Row i is `values[offsets[i] : offsets[i + 1]]`, and `truncated[i]` says whether it lost tokens."""

    values: NDArray[np.unsignedinteger[Any]]
    offsets: NDArray[np.int64]
    truncated: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.truncated)

    def __getitem__(self, row: int) -> NDArray[np.unsignedinteger[Any]]:
        return self.values[self.offsets[:-1][row] : self.offsets[1:][row]]

    def __iter__(self) -> Iterator[NDArray[np.unsignedinteger[Any]]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<RaggedIds: {len(self):,} rows, {len(self.values):,} ids of {self.values.dtype}>"

    def tolist(self) -> list[list[int]]:
        return [row.tolist() for row in self]


def id_type(vocabulary_size: int) -> np.dtype[Any]:
    """The narrowest unsigned type that holds every id."""
    return np.min_scalar_type(max(vocabulary_size - 1, 0))
