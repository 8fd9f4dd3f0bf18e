"""The files that a plan draws from: their paths and labels, from a table or a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError, find_column
from gristmill.flow import types
from gristmill.flow.splits import SurveyContext
from gristmill.flow.values import Converter
from gristmill.runner.failures import describe
from gristmill.sampling.categories import with_lists_parsed
from gristmill.sources.choosing import PAPERWORK
from gristmill.sources.file_source import FileSource
from gristmill.sources.locating import apply_pattern, contents, locate
from gristmill.sources.names import facts_of, matching
from gristmill.sources.options import Options

TABLE_SUFFIXES = re.compile(r"(?i)\.(csv|tsv|tab|txt|jsonl?|ndjson|parquet|pq|xlsx?|ods)(\.(gz|bz2|xz|zst))?$")
SAME_KIND = re.compile(r"\.(hdf5?|he5|npy)$")  # All of these have windows.
PATHS_TRIED = 20


class Catalogue(NamedTuple):
    table: pa.Table  # `path` as the user wrote it, then the labels.
    root: str
    names: list[str]  # Relative to `root`.

    def describe(self, draws: int, seed: int) -> str:
        return f"plan({len(self.names):,} files, n={draws}, seed={seed})"


def catalogue_of(files: Any, pattern: str | None, root: str | None) -> Catalogue:
    if isinstance(files, str | os.PathLike):
        typed = os.path.expanduser(files)
        if "://" in typed:
            raise GristmillError("A plan draws from files on a disk or a mounted share, not from a URL. Mount it.")
        if not TABLE_SUFFIXES.search(typed) or os.path.isdir(typed) or "*" in typed:
            if root is not None:
                raise GristmillError("root= is for the relative paths of a table. With a folder, leave it out.")
            return _of_folder(typed, pattern)
        table, bases = _read_table(typed), [os.path.dirname(typed), "."]
    else:
        table, bases = _as_table(files), ["."]
    if pattern is not None:
        raise GristmillError("pattern= chooses among a folder's files. With a table, leave out the rows instead.")
    return _of_table(table, bases if root is None else [root])


def _of_folder(folder: str, pattern: str | None) -> Catalogue:
    listing = locate(folder, os.getcwd(), Options(pattern=pattern))
    if pattern is not None:
        apply_pattern(listing, pattern)
    elif len(set(facts_of(listing.files.paths).suffix)) > 1:
        listing.keep(~matching(listing.files.paths, PAPERWORK), "other_files")
        kinds = {SAME_KIND.sub(".h5", os.path.splitext(name)[1].lower()) for name in listing.files.names().to_pylist()}
        if len(kinds) != 1:
            raise GristmillError(
                f"{folder} mixes kinds of file: {contents(listing.files.paths)}. "
                'Choose the ones to draw from with a pattern, such as pattern="*.h5".'
            )
    names = listing.files.names()
    table = pa.table({"path": names})
    if pc.any(pc.match_substring(names, "/")).as_py():
        table = table.append_column("folder", pc.replace_substring_regex(names, "/?[^/]*$", ""))
    return Catalogue(table, listing.files.place.root, names.to_pylist())


def _read_table(path: str) -> pa.Table:
    options = Options(format="csv" if path.lower().endswith(".txt") else None)
    tables = []
    for split in FileSource(path, options).survey(SurveyContext(thorough=True)).splits():
        rows = split.read()
        if rows.failures:
            raise GristmillError("\n".join(describe(rows.shifted(split.find_first()).failures[:3])).strip())
        tables.append(rows.table)
    return types.concat(tables)


def _as_table(files: Any) -> pa.Table:
    converter = Converter()
    if (table := converter.from_frame(files)) is not None:
        return table
    items = list(files) if isinstance(files, Iterable) else [files]
    if all(isinstance(item, Mapping) for item in items):
        return converter.from_rows(items)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return converter.from_columns({"path": [os.fspath(item) for item in items]})
    raise GristmillError("gm.plan takes a folder, a CSV file, a frame with a `path` column, or a list of paths.")


def _of_table(table: pa.Table, bases: list[str]) -> Catalogue:
    if not table.num_rows:
        raise GristmillError("The table of files has no rows. Give it one for each file, with a `path` column.")
    try:
        column = find_column("path", table.column_names)
    except GristmillError:
        raise GristmillError(
            f"The table of files has no column `path`, only {', '.join(map(repr, table.column_names))}. Rename one."
        ) from None
    if "draw" in table.column_names:
        raise GristmillError("The table of files has a column `draw`, which a plan needs for itself. Rename it.")
    paths = [path.strip() if isinstance(path, str) else path for path in table[column].to_pylist()]
    for number, path in enumerate(paths, 1):
        if not isinstance(path, str) or not path or "://" in path or "\0" in path:
            raise GristmillError(f"File {number} of the table has the path {path!r}. Give a path on a mounted disk.")
    root, names = _located(paths, bases)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise GristmillError(
            f"The table lists {name} {count} times. Give each file one row, with a list where it has several "
            "categories, and use weights= to draw it more often."
        )
    labels = with_lists_parsed(table.drop_columns(column))
    table = pa.table([pa.array(paths, pa.large_string()), *labels.columns], ["path", *labels.column_names])
    return Catalogue(table.combine_chunks(), root, names)


def _located(paths: list[str], bases: list[str]) -> tuple[str, list[str]]:
    """Relative paths start from the first base that holds some of them. A plan can be made where none does."""
    paths = [os.path.expanduser(path.replace("\\", "/")) for path in paths]
    bases = [os.path.abspath(os.path.expanduser(base)) for base in bases]
    holding = (base for base in bases if any(Path(base, path).exists() for path in paths[:PATHS_TRIED]))
    base = bases[0] if len(set(bases)) == 1 else next(holding, bases[0])
    full = [os.path.normpath(os.path.join(base, path)) for path in paths]
    folders = {os.path.dirname(path) for path in full} | {base for path in paths if not os.path.isabs(path)}
    root = os.path.commonpath(list(folders))
    skip = len(os.path.join(root, ""))
    return root, [path[skip:] for path in full]


def weights_of(table: pa.Table, weights: Any) -> np.ndarray:
    """From the name of a column, or a number for each file."""
    if weights is None:
        return np.ones(table.num_rows)
    paths = table["path"].to_pylist()
    if isinstance(weights, str):
        values = table[find_column(weights, table.column_names)].to_pylist()
    elif isinstance(weights, Mapping):
        by_path = {os.fspath(path): weight for path, weight in weights.items()}
        values = [by_path.get(path) for path in paths]
    else:
        values = np.atleast_1d(weights).tolist()
    if len(values) != len(paths):
        raise GristmillError(f"There are {len(values):,} weights for {len(paths):,} files. Give one for each.")
    numbers = np.array([_as_number(value) for value in values])
    for place in np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0))):
        raise GristmillError(f"The weight of {paths[place]} is {values[place]!r}. Give it a number, 0 or more.")
    if not numbers.any():
        raise GristmillError("Every weight is 0, so there is nothing to draw. Give some files a positive weight.")
    return numbers


def _as_number(value: Any) -> float:
    try:
        return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else float(value)
    except (TypeError, ValueError):
        return np.nan
