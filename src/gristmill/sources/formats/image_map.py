"""CNTK's image map: on each line an optional id, a path and a label, apart by tabs."""

import functools
import os
import posixpath
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.flow.rows import Failure, Rows
from gristmill.flow.steps import AnyStep, Call, Identity, Row, RowStep
from gristmill.native.indexing import Bytes
from gristmill.sources import lines
from gristmill.sources.files import Files
from gristmill.sources.records import Parser, RecordFormat

MAP_FOLDER = "..."  # CNTK's name for the folder that the map is in.
SCHEMA = pa.schema(
    [pa.field("path", pa.large_string(), metadata=types.PATH), ("member", pa.large_string()), ("label", pa.int64())]
)


class ImageMap(RecordFormat):
    takes = ("encoding", "skip_rows")

    def check(self, files: Files) -> None:
        if not files.place.local or self.options.columns or self.options.labels:
            raise GristmillError("An image map is read from a local file, and takes neither columns= nor labels=.")

    def parser_for(self, head: Bytes, name: str, line: int) -> tuple[Parser, int]:
        return _MapParser(posixpath.dirname(name)), 0

    def steps(self) -> Sequence[AnyStep]:
        return [_LoadImage()]


class _MapParser(Parser):
    def __init__(self, folder: str) -> None:
        self.key = self._folder = folder

    def parse(self, data: Bytes, name: str) -> Rows:
        rows = lines.text_rows(data, "line", pa.array([name], pa.large_string()))
        found, kept = [], []
        for row, line in enumerate(rows.table["text"].to_pylist()):
            path, label = f"\t{line.strip()}".split("\t")[-2:]
            if path and label.strip().isdecimal():
                path, _, member = path.replace("\\", "/").partition(".zip@/")
                path = posixpath.join(self._folder, path.removeprefix(f"{MAP_FOLDER}/")) + ".zip" * bool(member)
                found.append({"path": path, "member": member, "label": int(label)})
                kept.append(row)
            elif line.strip():
                problem = "Write the image's path, a tab, and its label as a whole number."
                rows.failures.append(Failure(rows.origins[row], "read", problem))
            else:
                rows.counts["blank_lines"] += 1
        return replace(rows.take(np.array(kept, np.int64)), table=pa.Table.from_pylist(found, SCHEMA))


class _LoadImage(RowStep):
    """A step, so that an image which changes or fails is noticed on its own."""

    label = "read image"

    def identify(self) -> Identity:
        return Identity(self.label, "image_map")

    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        path, member = row["path"], row["member"]
        content = _archive(path, path.stat().st_mtime_ns).read(member) if member else path.read_bytes()
        name = os.path.relpath(path, call.root) + (f"/{member}" if member else "")
        return ({"bytes": content, "path": name, "label": row["label"]},)


@functools.lru_cache(maxsize=8)
def _archive(path: os.PathLike[str], _mtime: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)
