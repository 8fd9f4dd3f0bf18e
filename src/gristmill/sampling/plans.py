"""`gm.plan` and the `Plan` that it gives."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, check_count, find_column
from gristmill.native.indexing import Ints
from gristmill.pipeline import PathLike, Pipeline
from gristmill.sampling import saving
from gristmill.sampling.balancing import Balance, balanced
from gristmill.sampling.catalogue import Catalogue, catalogue_of, weights_of
from gristmill.sampling.categories import membership
from gristmill.sampling.draws import draw_files
from gristmill.sampling.summary import Summary
from gristmill.steps.python import Function, Paths, Tracking

MOST_DRAWS = 200_000_000
DRAWS_SAVED_AT_ONCE = 1 << 17


def plan(
    files: Any,
    n: int,
    *,
    weights: Any = None,
    balance: str | None = None,
    seed: int = 0,
    pattern: str | None = None,
    root: PathLike | None = None,
) -> "Plan":
    """Draw `n` times, with replacement, from a folder or from a table with a `path` column. No data file is opened.

    `weights` is a column's name, or a number for each file. `balance` names a column whose categories are to be
    drawn as evenly as their overlap allows. `root` is the folder that a table's relative paths start from.
    """
    n, seed = check_count("n", n), check_count("seed", seed, 0)
    if n > MOST_DRAWS:
        raise GristmillError(f"A plan holds up to {MOST_DRAWS:,} draws, not {n:,}. Make several, with other seeds.")
    catalogue = catalogue_of(files, pattern, None if root is None else os.fspath(root))
    chances, report = weights_of(catalogue.table, weights), None
    if balance is not None:
        column = _label_column(catalogue, balance)
        chances, report = balanced(column, membership(catalogue.table, column), chances)
    return Plan(catalogue, chances, draw_files(chances, n, seed), seed, report)


def _label_column(catalogue: Catalogue, name: str) -> str:
    if not isinstance(name, str):
        raise GristmillError(
            f"Give the name of one column, such as {catalogue.table.column_names[-1]!r}, not {name!r}."
        )
    return find_column(name, catalogue.table.column_names)


class Plan:
    """Which file each example will come from. Get one from `gm.plan` or `Plan.load`."""

    def __init__(
        self, catalogue: Catalogue, weights: np.ndarray, chosen: Ints, seed: int, balance: Balance | None
    ) -> None:
        self._catalogue, self._weights, self._chosen = catalogue, weights, chosen
        self.seed, self.balance = seed, balance

    def __len__(self) -> int:
        return len(self._chosen)

    def __repr__(self) -> str:
        text = f"<Plan of {len(self):,} draws from {self.files.num_rows:,} files, seed {self.seed}"
        return f"{text}. {self.balance}>" if self.balance else f"{text}>"

    def _repr_html_(self) -> str:
        from gristmill.report.notebook import plan_html

        return plan_html(self)

    @property
    def root(self) -> Path:
        """The folder that holds all the files."""
        return Path(self._catalogue.root)

    @property
    def files(self) -> pa.Table:
        """A row for each file, drawn or not: `path` and the labels."""
        return self._catalogue.table

    @property
    def weights(self) -> np.ndarray:
        """Each file's chance in one draw."""
        chances: np.ndarray = self._weights / self._weights.sum()
        return chances

    @functools.cached_property
    def table(self) -> pa.Table:
        """A row for each draw: `draw`, `path` and the labels."""
        return self._rows(0, len(self))

    def _rows(self, start: int, count: int) -> pa.Table:
        chosen = self._chosen[start : start + count]
        return self.files.take(chosen).add_column(0, "draw", pa.array(start + np.arange(len(chosen))))

    def summary(self, column: str | None = None, *, separator: str | None = None) -> Summary:
        """The files, draws and share of the examples for each category of a column; by default, the balanced one.

        Text such as "birds;rain" counts as a list. `separator` says what parts it, and "" that nothing does.
        """
        name = _label_column(self._catalogue, column or (self.balance.column if self.balance else "path"))
        members = membership(self.files, name, "" if name == "path" else separator)
        draws = np.bincount(self._chosen, minlength=self.files.num_rows)
        return Summary.of(name, members, draws, self.balance if self.balance and self.balance.column == name else None)

    def windows(self, name: str | Sequence[str], length: int) -> Pipeline:
        """For each draw, `length` rows from a random place in an HDF5 dataset or an .npy file.

        Several names give windows at the same place in each. `draw`, `path`, `offset` and the labels come with them.
        """
        from gristmill.sampling.windows import WindowSource

        return Pipeline(WindowSource(self._catalogue, self._chosen, self.seed, name, length))

    def extract(
        self,
        function: Function,
        *,
        open: Function | None = None,
        version: str | int | None = None,
        depends_on: Paths = (),
    ) -> Pipeline:
        """Call `function(file, rng)` for each draw, and store the dict that it returns with `draw`, `path` and labels.

        `file` is what `open(path)` gave, by default an `h5py.File`. `rng` depends only on the seed and the draw.
        """
        from gristmill.sampling.extracting import Extract, ExtractSource

        step = Extract(function, open, Tracking(version, depends_on, self.seed))
        return Pipeline(ExtractSource(self._catalogue, self._chosen, self.seed), [step])

    def save(self, path: PathLike) -> None:
        """Write `table` as a Parquet file, with all that `load` needs in its metadata."""
        parts = (self._rows(start, DRAWS_SAVED_AT_ONCE) for start in range(0, len(self), DRAWS_SAVED_AT_ONCE))
        facts = {"draws": len(self), "seed": self.seed, "balance": self.balance}
        saving.save(Path(path).expanduser(), parts, self._rows(0, 0).schema, self._catalogue, self._weights, **facts)

    @classmethod
    def load(cls, path: PathLike, *, root: PathLike | None = None) -> Self:
        """`root` is where the folder that was the plan's `root` is now, if it has moved."""
        catalogue, weights, chosen, facts = saving.load(Path(path).expanduser())
        if root is not None:
            catalogue = catalogue._replace(root=os.path.abspath(os.path.expanduser(root)))
        return cls(catalogue, weights, chosen, facts["seed"], facts["balance"] and Balance(*facts["balance"]))
