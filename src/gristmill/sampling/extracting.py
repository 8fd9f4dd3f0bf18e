"""The source and the step behind `plan.extract`."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, import_extra
from gristmill.flow import types
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES, Source, Survey, SurveyContext
from gristmill.flow.steps import Call, Row, RowStep
from gristmill.native.indexing import Ints
from gristmill.sampling.arrays import is_npy
from gristmill.sampling.catalogue import Catalogue
from gristmill.sampling.cutting import DrawSplit, failures_of, runs_of, shares_of, survey_of, why_absent
from gristmill.sampling.draws import generator
from gristmill.sources.formats import hdf5_arrays
from gristmill.sources.kept_open import KeptOpen
from gristmill.steps.python import Function, Tracking, UserStep

DRAWS_IN_A_SPLIT = 4000
DATASETS_KEPT = 16
# As a column of paths, it makes the runner notice when the file changes.
FILE = pa.field("\0file", pa.large_string(), metadata=types.PATH)


class ExtractSource(Source):
    """The draws themselves, grouped by file."""

    def __init__(self, catalogue: Catalogue, chosen: Ints, seed: int) -> None:
        self._catalogue, self._chosen, self._seed = catalogue, chosen, seed

    def describe(self) -> str:
        return self._catalogue.describe(len(self._chosen), self._seed)

    def survey(self, context: SurveyContext) -> Survey:
        shares = shares_of(self._catalogue, self._chosen)
        runs = runs_of(shares, lambda share: len(share.draws) * SPLIT_BYTES // DRAWS_IN_A_SPLIT, lambda draws: draws)
        splits = (_ExtractSplit("extract", self._catalogue, run) for run in runs)
        return survey_of(splits, self._catalogue, len(self._chosen))


class _ExtractSplit(DrawSplit):
    def read(self) -> Rows:
        problems = [why_absent(os.path.join(self.root, share.name)) for share in self.shares]
        absent = zip(self.shares, problems, strict=True)
        failures = [failure for share, problem in absent if problem for failure in failures_of(share, "read", problem)]
        if all(problems):
            return Rows.failed(failures)
        table, origins = self.described([place for place, problem in enumerate(problems) if not problem])
        return Rows(table.append_column(FILE, origins.names.take(origins.file)), origins, failures=failures)


class Extract(UserStep, RowStep):
    name = "extract"

    def __init__(self, function: Function, open: Function | None, tracking: Tracking) -> None:
        super().__init__(function, tracking)
        if open is not None and not callable(open):
            raise GristmillError(f"open= takes a function from a path to an open file, not {open!r}.")
        try:
            inspect.signature(function).bind("file", "rng")
        except TypeError:
            raise GristmillError(f"{self.label} must take two arguments: the open file, and a generator.") from None
        except ValueError:  # Some built-in functions have no signature.
            pass
        is_default = (getattr(open, "__module__", "").partition(".")[0], getattr(open, "__name__", "")) == (
            "h5py",
            "File",
        )
        self._open, self._kept = None if is_default else open, KeptOpen()
        self.random = False  # Its generator is keyed by the draw, whatever rows the runner puts beside it.

    def options(self) -> tuple[Any, ...]:
        return (self._seed,)

    def code(self) -> Any:
        return self.function, self._open

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        path = row.pop(FILE.name)
        file = self._kept.get(path, lambda: (self._open or _open_by_suffix)(path), call)
        made = self.function(file, generator(self._seed, row["draw"]))
        if self._open is None:
            call.watch(sorted(getattr(file, "other_files", ())))
        if made is None:
            raise GristmillError('The function returned None. Return a dict of columns, like {"signal": ...}.')
        made = made if isinstance(made, Mapping) else {"data": made}
        return ({**made, **{name: value for name, value in row.items() if name not in made}},)


def _open_by_suffix(path: Path) -> Any:
    return np.load(path, mmap_mode="r") if is_npy(path) else hdf5_arrays.open_file(path, _remembering_file())


@functools.cache
def _remembering_file() -> Any:
    hdf5_arrays.load_plugins()

    class File(import_extra("h5py", "hdf5").File):  # type: ignore[misc]
        """Looking a dataset up again takes longer than reading a window, and drops its cache of decoded chunks."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._found: dict[str, Any] = {}
            self.other_files: set[Path] = set()  # Those that its links have led to so far.

        def __getitem__(self, name: Any) -> Any:
            if not isinstance(name, str):
                return super().__getitem__(name)
            if name not in self._found:
                if len(self._found) == DATASETS_KEPT:
                    self._found.clear()
                self._found[name] = found = super().__getitem__(name)
                self.other_files.update(map(Path, hdf5_arrays.other_files([found], self.filename)))
            return self._found[name]

        def close(self) -> None:
            self._found.clear()  # h5py would leave open those that lie in other files.
            super().close()

    return File
