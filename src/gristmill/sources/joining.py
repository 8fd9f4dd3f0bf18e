"""Parsing many small files in one call, which costs far less than a call for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.flow.rows import Origins, Rows
from gristmill.native.bytes import LF
from gristmill.native.indexing import Bytes
from gristmill.sources import lines

LINE_END = np.array([LF], np.uint8)


class Body(NamedTuple):
    """All the records of one file."""

    name: str
    data: Bytes
    first: int  # The lines above them.


def joined(bodies: Sequence[Body]) -> tuple[Bytes, np.ndarray]:
    """Their data end to end, and how many lines come before each in it. None may be empty."""
    parts = [body.data if body.data[-1] == LF else np.concatenate([body.data, LINE_END]) for body in bodies]
    return np.concatenate(parts), np.cumsum([0, *map(lines.count_lines, parts[:-1])])


def apart(rows: Rows, bodies: Sequence[Body], lines_before: np.ndarray) -> Rows | None:
    """Give the rows back to their files. None if a record is bad, or may run on from one file into the next."""
    records = rows.origins.record
    if rows.failures or not np.isin(lines_before + 1, records).all():
        return None
    files = (np.searchsorted(lines_before, records) - 1).astype(np.int32)
    shifts = np.array([body.first for body in bodies]) - lines_before
    names = pa.array([body.name for body in bodies], pa.large_string())
    return replace(rows, origins=Origins(names, files, records + shifts[files]))
