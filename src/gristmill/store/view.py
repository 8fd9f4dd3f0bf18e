"""Read access to a finished dataset, or to some of its rows."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Origins
from gristmill.store.manifest import Manifest
from gristmill.store.shard import DamagedShardError, Shard, is_intact, map_table


class View:
    """A *position* counts the rows of the view; a *row* counts those of the whole dataset."""

    def __init__(
        self, folder: Path, manifest: Manifest, selection: NDArray[np.int64] | None = None, owner: object = None
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.selection = selection  # Ascending rows. None is all of them.
        self.owner = owner  # Keeps a temporary folder in being.
        self.schema: pa.Schema = manifest.schema
        self.starts = np.cumsum([0, *(entry.rows for entry in manifest.shards)], dtype=np.int64)

    @classmethod
    def open(cls, path: str | os.PathLike[str], owner: object = None) -> "View":
        folder = Path(path).expanduser().absolute()
        view = cls(folder, Manifest.load(folder), owner=owner)
        # A stream that was cut between two messages reads without error, so its size has to tell.
        for entry in view.manifest.shards:
            try:
                size = (folder / entry.file).stat().st_size
            except FileNotFoundError:
                raise DamagedShardError(folder / entry.file, "it is missing") from None
            if size != entry.size:
                raise DamagedShardError(folder / entry.file, f"it has {size:,} bytes, not {entry.size:,}")
        return view

    def __len__(self) -> int:
        return int(self.starts[-1]) if self.selection is None else len(self.selection)

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self.folder, self.manifest, self.selection)

    @functools.cached_property
    def identity(self) -> str:
        return key_of(self.manifest.identity, None if self.selection is None else self.selection.tobytes())

    def select(self, positions: NDArray[np.int64]) -> "View":
        """The view of these ascending positions."""
        rows = positions if self.selection is None else self.selection[positions]
        return View(self.folder, self.manifest, rows, self.owner)

    def whole(self) -> "View":
        return View(self.folder, self.manifest, None, self.owner)

    def locate(self, position: int) -> tuple[int, int]:
        """A position's shard, and its row there. Negative positions count from the end."""
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no row {position} in a dataset of {len(self):,} rows.")
        row = position % len(self) if self.selection is None else int(self.selection[position])
        shard = int(self.starts.searchsorted(row, "right")) - 1
        return shard, row - int(self.starts[shard])

    def path(self, shard: int) -> Path:
        return self.folder / self.manifest.shards[shard].file

    def shard_table(self, shard: int) -> pa.Table:
        """All of a shard's rows, selected or not, newly mapped. Each chunk is one record batch."""
        return map_table(self.path(shard))

    def shard_origins(self, shard: int) -> Origins:
        return Shard.open(self.path(shard)).origins().shifted(self.manifest.shards[shard].first)

    def selected_in(self, shard: int) -> NDArray[np.int64] | None:
        """Which of a shard's rows are in the view. None is all."""
        if self.selection is None:
            return None
        start, stop = self.selection.searchsorted(self.starts[shard : shard + 2])
        rows: NDArray[np.int64] = self.selection[start:stop] - self.starts[shard]
        return rows

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """The view's rows, a shard at a time."""
        for shard in range(len(self.manifest.shards)):
            table, rows = self.shard_table(shard), self.selected_in(shard)
            table = table if columns is None else table.select(columns)
            yield table if rows is None else table.take(rows)

    def origins(self) -> Iterator[Origins]:
        """In step with `tables`."""
        for shard in range(len(self.manifest.shards)):
            origins, rows = self.shard_origins(shard), self.selected_in(shard)
            yield origins if rows is None else origins.take(rows)

    def attachment(self, name: str) -> str | None:
        if name not in self.manifest.attachments:
            return None
        path = self.folder / self.manifest.attachments[name]
        if not is_intact(path, trust_seal=True):
            raise GristmillError(f"The {name} file {path} is missing or damaged. Run the build again to replace it.")
        return path.read_text("utf-8")


def damaged_files(folder: Path) -> list[Path]:
    """Read every byte of a dataset. The next build replaces the files that this names."""
    from gristmill.native.threads import parallel_map

    manifest = Manifest.load(folder)
    names = dict.fromkeys([*(entry.file for entry in manifest.shards), *manifest.attachments.values()])
    paths = [folder / name for name in names]
    intact = parallel_map(lambda i: is_intact(paths[i], trust_seal=False), len(paths))
    return [path for path, good in zip(paths, intact, strict=True) if not good]
