"""A finished dataset, as users see it."""

import functools
import operator
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gristmill.errors import GristmillError, import_extra
from gristmill.feeding import Feeding
from gristmill.flow.rows import Origin, failures_to_table
from gristmill.flow.steps import Row
from gristmill.flow.types import type_name
from gristmill.flow.values import to_rows
from gristmill.store.shard import Shard
from gristmill.store.tokens import token_count
from gristmill.store.view import View, damaged_files

if TYPE_CHECKING:
    import pandas as pd

    from gristmill.embeddings.stored import Sentences

ROWS_AT_ONCE = 256


def open(path: str | os.PathLike[str]) -> "Dataset":
    """Open the dataset that a build left in this folder."""
    return Dataset(View.open(path))


class Dataset(Feeding):
    """Rows on disk, mapped into memory as they are used. Get one from `Pipeline.build` or `gm.open`."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._shard_table = functools.lru_cache(1024)(view.shard_table)
        self._shard_origins = functools.lru_cache(16)(view.shard_origins)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._view,)

    def __len__(self) -> int:
        return len(self._view)

    def __getitem__(self, index: int) -> Row:
        if not hasattr(index, "__index__"):
            raise TypeError(f"A dataset is indexed by a row number, not by {index!r}. For columns, use to_arrow().")
        shard, row = self._view.locate(operator.index(index))
        return to_rows(self._shard_table(shard).slice(row, 1), self._view.manifest.root)[0]

    def __iter__(self) -> Iterator[Row]:
        for table in self._view.tables():
            for start in range(0, table.num_rows, ROWS_AT_ONCE):
                yield from to_rows(table.slice(start, ROWS_AT_ONCE), self._view.manifest.root)

    def __repr__(self) -> str:
        columns = ", ".join(f"{field.name}: {type_name(field.type)}" for field in self.schema)
        return f"<Dataset of {len(self):,} rows ({columns}) at {self.path}>"

    def _repr_html_(self) -> str:
        from gristmill.report.notebook import dataset_html

        return dataset_html(self._view)

    @property
    def path(self) -> Path:
        return self._view.folder

    @property
    def schema(self) -> pa.Schema:
        return self._view.schema

    @property
    def counts(self) -> dict[str, int]:
        """The figures of the build's summary, such as "empty" and "truncated"."""
        return dict(self._view.manifest.counts)

    @functools.cached_property
    def tokenizer(self) -> Any:
        """The tokenizer that made `input_ids`, restored from the dataset's folder; or None."""
        from gristmill.steps.tokenizing import saved_tokenizer

        return saved_tokenizer(self._view)

    @functools.cached_property
    def num_tokens(self) -> int:
        return token_count(self._view)

    def sentences(self) -> "Sentences":
        """The rows as lists of words, to be read any number of times. Rows of over 10,000 words, of which gensim
        would drop the rest, are divided. Unknown words and special tokens are left out.
        """
        from gristmill.embeddings.stored import Sentences

        return Sentences(self._view)

    def origin(self, index: int) -> Origin:
        """The file, and the line or record, that a row came from."""
        shard, row = self._view.locate(operator.index(index))
        return self._shard_origins(shard)[row]

    @property
    def failures(self) -> pa.Table:
        """The inputs that `on_error="skip"` left out: path, record, step, error and traceback."""
        entries = (entry for entry in self._view.manifest.shards if entry.failures)
        return failures_to_table([f for e in entries for f in Shard.open(self.path / e.file).failures(e.first)])

    def verify(self) -> None:
        """Check every byte against its checksum, and raise an error that names the damaged files."""
        verify(self.path)

    def push_to_hub(
        self, repo: str, *, private: bool = True, split: str = "train", token: str | None = None, quiet: bool = False
    ) -> str:
        """Make a split of a repository on the Hugging Face Hub hold exactly these rows, and return its URL."""
        from gristmill.runner.reporter import Reporter
        from gristmill.store.hub import push

        return push(self._view, repo, private=private, split=split, token=token, say=None if quiet else Reporter().say)

    def export(
        self, path: str | os.PathLike[str], *, format: str | None = None, columns: str | Sequence[str] | None = None
    ) -> Path:
        """Write the rows as one file, which appears only when it is whole.

        The extension, or else `format`, chooses "parquet", "jsonl", "ctf" (CNTK text), "text" (a row on each line)
        or "npy" (flat ids). Add .gz or .zst to compress text.
        """
        from gristmill.store.exports import export

        return export(self._view, path, format, columns, self.classes, lambda: self.tokenizer)

    def to_hf(self) -> Any:
        """A `datasets.Dataset` over the same mapped files. Nothing is copied, even for a split."""
        from gristmill.store.hugging_face import to_hf

        return to_hf(self._view)

    def to_arrow(self) -> pa.Table:
        """The rows as one table. A whole dataset is mapped, not copied."""
        return pa.concat_tables(self._view.tables())

    def to_pandas(self) -> "pd.DataFrame":
        import_extra("pandas")
        return self.to_arrow().to_pandas()


def verify(folder: Path) -> None:
    if damaged := damaged_files(folder):
        files = "".join(f"\n  {path}" for path in damaged)
        raise GristmillError(f"These files are damaged or missing. Run the build again to replace them.{files}")
