"""The methods of a dataset that feed a trainer. They import the loader late, since it loads Numba."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from gristmill.store.view import View

if TYPE_CHECKING:
    import numpy as np

    from gristmill.loader import Loader


class LoaderOptions(TypedDict, total=False):
    shuffle: bool
    shuffle_window: int | None
    seed: int
    format: Literal["numpy", "torch", "jax"]
    device: Any
    drop_last: bool
    epoch_size: int | None
    transform: "Callable[[Any, np.random.Generator], Any] | None"
    transform_threads: int
    distributed: bool | None
    rank: int | None
    world_size: int | None


class Feeding:
    def __init__(self, view: View) -> None:
        self._view = view

    if TYPE_CHECKING:

        @property
        def tokenizer(self) -> Any: ...

    def batches(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        columns: Any = None,
        sparse: bool = False,
        **options: Unpack[LoaderOptions],
    ) -> "Loader":
        """Shuffled batches of rows, made in the background.

        Args:
            batch_size: The rows in a batch, on each rank.
            max_tokens: Batch rows of like length, as many as fit in this many tokens, padding included.
            columns: Names, or `gm.stack` and its kin. A tuple gives tuples; a list or a dict gives dicts. By
                default all the columns, or for a tokenized dataset what a `transformers` model takes.
            sparse: Keep sparse columns sparse.
            shuffle: True by default. The order depends only on the dataset, the options and the epoch.
            shuffle_window: The rows that are mixed at a time. By default all of them, up to 4 GB.
            seed: 0 by default.
            format: "numpy" (the default), "torch" or "jax".
            device: Where torch or JAX should put the arrays.
            drop_last: Leave out an epoch's last step if it is short.
            epoch_size: The rows in an epoch, over all ranks. The next epoch carries on from there.
            transform: A function of (batch, rng) that returns the batch to yield. It is given NumPy arrays.
            transform_threads: Above 1, the default, the transform is called on several batches at once.
            distributed: Whether to give this process only its share, as the launcher's ranks say.
            rank: With `world_size`, the share to give, whatever the launcher says.
        """
        from gristmill.loader.making import Options, row_loader

        return row_loader(self._view, batch_size, max_tokens, columns, sparse, Options(**options), self._vocab)

    def lm_batches(
        self, batch_size: int, seq_len: int, *, stateful: bool = False, **options: Unpack[LoaderOptions]
    ) -> "Loader":
        """Pairs (x, y) of int64 [batch_size, seq_len] from the joined documents, with y one token ahead of x.

        With `stateful`, each row goes on from the same row of the batch before. The other options are those of
        `batches`, and count windows of `seq_len` tokens where those count rows.
        """
        from gristmill.loader.making import Options, text_loader

        return text_loader(self._view, batch_size, seq_len, stateful, Options(**options), self._vocab)

    def split(
        self, test: float = 0.2, *, stratify: str | None = None, by: str | None = None, seed: int = 0
    ) -> tuple[Self, Self]:
        """A training set and a test set, which share this dataset's files.

        `test` is a share or a number of rows. Rows with one origin stay on the same side, as do the pages of a PDF
        and a plan's draws from one file; or else those with one value in the column `by`. `stratify` names a
        column whose classes are each split in that proportion.
        """
        from gristmill.loader.splitting import split_view

        train, held_out = split_view(self._view, test, stratify, by, seed)
        return type(self)(train), type(self)(held_out)

    def classes(self, column: str) -> list[Any]:
        """A column's distinct values, sorted. For a split they are those of the whole dataset."""
        from gristmill.loader.classes import classes_of

        return classes_of(self._view, column)

    def _vocab(self) -> list[str] | None:
        if (words := self._view.attachment("vocab")) is not None:
            return list(json.loads(words))
        tokenizer = self.tokenizer
        return None if tokenizer is None else list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
