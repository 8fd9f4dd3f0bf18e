"""The source behind `plan.windows`."""

import contextlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, check_count, import_extra
from gristmill.flow import types
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import Source, Survey, SurveyContext
from gristmill.native.indexing import Ints
from gristmill.sampling import arrays
from gristmill.sampling.catalogue import Catalogue
from gristmill.sampling.cutting import DrawSplit, Share, failures_of, runs_of, shares_of, survey_of, why_absent
from gristmill.sampling.draws import positions
from gristmill.sources.format import LARGEST_RECORD, TOO_LARGE
from gristmill.sources.formats import hdf5_arrays
from gristmill.sources.typed_files import listed

FILES_TRIED = 100
SMALLEST_BATCH = 512 << 10  # The windows of a file are a record batch of their own, unless they are this few bytes.
# Splits are cut by these guesses, and not by what each file says, so that mending one file moves no other's cuts.
VALUE_BYTES = 4
LABEL_BYTES = 64
READ_FOR_A_DRAW, READ_FOR_A_DRAW_IN_CHUNKS = 8 << 10, 32 << 10
LARGEST_USUAL_CHUNK = 1 << 20  # Up to this size, h5py chooses for each file by its length.
MOST_STORED, MOST_READ = 2, 4  # In one split, as multiples of the usual size.
PROBLEMS = (GristmillError, *hdf5_arrays.DAMAGE)


@dataclass(frozen=True)
class Windows:
    names: list[str]
    length: int
    seed: int

    def cut(self, path: str, draws: Ints) -> tuple[Ints, pa.Table, frozenset[str]]:
        """The offsets of these draws, their windows, and the other files that they came from."""
        with arrays.opened(path, self.names) as found:
            shapes = {name: array.shape for name, array in found.items()}
            lengths = {shape[0] if shape else 0 for shape in shapes.values()}
            if len(lengths) > 1:
                raise GristmillError(
                    f"Its datasets differ in length: {listed(shapes)}. "
                    "Use plan.extract to say which of their rows belong together."
                )
            if (rows := lengths.pop()) < self.length:
                raise GristmillError(
                    f"It is too short for a window of {self.length:,} along the first axis: "
                    f"{listed(shapes)}. Leave it out of the plan, or use shorter windows."
                )
            if self.length * _values_in_a_row(found) * VALUE_BYTES > LARGEST_RECORD:
                raise GristmillError(f"{TOO_LARGE} Use shorter windows.")
            offsets = (positions(self.seed, draws) * (rows - self.length + 1)).astype(np.int64)
            columns: dict[str, np.ndarray] = {}
            for name, array in found.items():
                columns |= hdf5_arrays.leaves(name, array.read(offsets, self.length))
            others = (
                frozenset()
                if arrays.is_npy(path)
                else hdf5_arrays.other_files([a.dataset for a in found.values()], path)
            )
        return offsets, hdf5_arrays.to_table(columns), others


def _values_in_a_row(found: dict[str, arrays.Array]) -> int:
    return sum(math.prod(array.shape[1:]) for array in found.values())


class WindowSource(Source):
    def __init__(self, catalogue: Catalogue, chosen: Ints, seed: int, name: str | Sequence[str], length: int) -> None:
        names = list(name) if isinstance(name, list | tuple) else [name]
        if not names or not all(isinstance(each, str) and each.strip("/") for each in names):
            raise GristmillError(f"windows takes the name of a dataset, or a list of names, not {name!r}.")
        self._windows = Windows([str(each).strip("/") for each in names], check_count("length", length), seed)
        types.check_distinct(["draw", "offset", *catalogue.table.column_names, *self._windows.names])
        self._catalogue, self._chosen = catalogue, chosen

    def describe(self) -> str:
        names, length, seed = self._windows.names, self._windows.length, self._windows.seed
        shown = names[0] if len(names) == 1 else names
        return f"{self._catalogue.describe(len(self._chosen), seed)}.windows({shown!r}, length={length})"

    def survey(self, context: SurveyContext) -> Survey:
        windows, shares = self._windows, shares_of(self._catalogue, self._chosen)
        if not all(arrays.is_npy(share.name) for share in shares):
            import_extra("h5py", "hdf5")
        row_values, chunk_bytes, needs_gil = self._look_into(shares[:FILES_TRIED])
        read = READ_FOR_A_DRAW_IN_CHUNKS if chunk_bytes else READ_FOR_A_DRAW
        read = chunk_bytes if chunk_bytes > LARGEST_USUAL_CHUNK else read

        def cost_of(share: Share) -> int:
            stored = len(share.draws) * (windows.length * row_values * VALUE_BYTES + LABEL_BYTES)
            return max(stored // MOST_STORED, min(share.size, len(share.draws) * read) // MOST_READ)

        runs = runs_of(shares, cost_of, lambda draws: draws[positions(windows.seed, draws).argsort()])
        splits = (_WindowSplit(windows, self._catalogue, run) for run in runs)
        return survey_of(splits, self._catalogue, len(self._chosen), releases_gil=not needs_gil)

    def _look_into(self, shares: list[Share]) -> tuple[int, int, bool]:
        """Of the first file that opens: the values in a row, the size of a chunk, and whether it needs processes."""
        for share in shares:
            path = os.path.join(self._catalogue.root, share.name)
            with contextlib.suppress(*PROBLEMS), arrays.opened(path, self._windows.names) as found:
                chunk_bytes = max(array.chunk_bytes for array in found.values())
                return _values_in_a_row(found), chunk_bytes, any(array.needs_gil for array in found.values())
        return 1, 0, False


class _WindowSplit(DrawSplit):
    bulky = True

    def __init__(self, windows: Windows, catalogue: Catalogue, shares: list[Share]) -> None:
        super().__init__(key_of(windows), catalogue, shares)
        self._windows = windows

    def read(self) -> Rows:
        done, failures = {}, []
        for place, share in enumerate(self.shares):
            path = os.path.join(self.root, share.name)
            try:
                done[place] = self._windows.cut(path, share.draws)
            except PROBLEMS as error:
                failures += failures_of(share, "windows", why_absent(path) or _explained(error))
        if not done:
            return Rows.failed(failures)
        offsets, tables, others = zip(*done.values(), strict=True)
        windows = tables[0] if len(tables) == 1 else types.concat(tables)
        if windows.nbytes < len(tables) * SMALLEST_BATCH:
            windows = windows.combine_chunks()
        table, origins = self.described(list(done))
        table = table.add_column(2, "offset", pa.array(np.concatenate(offsets)))
        schema = pa.schema([*windows.schema, *table.schema])
        table = pa.Table.from_arrays([*windows.columns, *table.columns], schema=schema)
        return Rows(table, origins, failures=failures, also_read=frozenset().union(*others))


def _explained(error: BaseException) -> str:
    if isinstance(error, GristmillError):
        return str(error)
    return f"It cannot be read as HDF5 or .npy ({error}). Replace it, or use plan.extract for another format."
