"""The Parquet files of a published dataset. Each *part* holds a run of shards, and its name says which.

So the repository's own list of files tells what has been uploaded, what is stale, and what is not ours to touch.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.types import conform
from gristmill.store.hub_paths import without_local_paths
from gristmill.store.parquet import write_parquet
from gristmill.store.shard import DamagedShardError, Shard, checksum_in, is_intact

PART_BYTES = 256 << 20
FILES_IN_A_FOLDER = 5000  # The Hub allows 10,000.
MARK_LENGTH = 8
OUR_FILE = re.compile(r"data/\w+/\d+/(?P<name>(?P<mark>[0-9a-f]{8})-(?P<count>\d+)-[0-9a-f]{24}\.gristmill\.parquet)")
OUR_VOCABULARY = re.compile(r"data/\w+/vocab-[0-9a-f]{24}\.gristmill\.json")


@dataclass(frozen=True)
class Piece:
    """A shard, or some rows of one."""

    path: Path
    rows: int
    size: int
    selected: NDArray[np.int64] | None = None

    def key(self) -> str:
        return key_of(checksum_in(self.path.name), None if self.selected is None else self.selected.tobytes())


class Part(NamedTuple):
    name: str
    pieces: Sequence[Piece]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)


def our_files(paths: Iterable[str]) -> dict[str, str]:
    """The paths that hold parts, by the part's name."""
    return {match["name"]: path for path in paths if (match := OUR_FILE.fullmatch(path))}


def parts_of(pieces: Sequence[Piece | None], schema: pa.Schema, uploaded: Iterable[str]) -> list[Part]:
    """In order, with the uploaded parts wherever they fit. None stands for shards that are not finished yet."""
    pieces = [piece for piece in pieces if piece is None or piece.rows]
    keys, seen = [], Counter[str]()
    for piece in pieces:  # Equal shards get parts of their own, since a reader may take a file only once.
        key = piece.key() if piece else ""
        keys.append(key_of(key, seen[key]))
        seen[key] += 1
    columns = schema.serialize().to_pybytes()

    def part(start: int, stop: int) -> Part:
        name = f"{keys[start][:MARK_LENGTH]}-{stop - start}-{key_of(columns, keys[start:stop])}.gristmill.parquet"
        return Part(name, [piece for piece in pieces[start:stop] if piece])

    names, counts = set(uploaded), defaultdict(list)
    for name in sorted(names):
        counts[name[:MARK_LENGTH]].append(int(name.split("-")[1]))
    parts, start, at, size = [], 0, 0, 0
    while at < len(pieces):
        piece, candidates = pieces[at], (part(at, at + count) for count in counts.get(keys[at][:MARK_LENGTH], ()))
        there = next((candidate for candidate in candidates if candidate.name in names), None)
        if start < at and (there or piece is None or size + piece.size > PART_BYTES):
            parts.append(part(start, at))
            start, size = at, 0
        if there or piece is None:
            parts += [there] if there else []
            start = at = at + (len(there.pieces) if there else 1)
        else:
            at, size = at + 1, size + piece.size
    return [*parts, part(start, at)] if start < at else parts


def empty_part(schema: pa.Schema) -> Part:
    return Part(f"{'0' * MARK_LENGTH}-0-{key_of(schema.serialize().to_pybytes())}.gristmill.parquet", [])


def vocabulary_path(split: str, text: bytes) -> str:
    return f"data/{split}/vocab-{key_of(text)}.gristmill.json"


def free_folders(split: str, paths: Iterable[str]) -> Iterator[str]:
    """A folder for each new file."""
    filled = Counter(path.rpartition("/")[0] for path in paths)
    for number in range(1 << 30):
        folder = f"data/{split}/{number}"
        yield from [folder] * (FILES_IN_A_FOLDER - filled[folder])


def write_part(part: Part, schema: pa.Schema, path: Path) -> set[str]:
    """Only rows go in: not failures, origins or the recipe. Returns the columns whose paths were shortened."""
    shortened: set[str] = set()

    def tables() -> Iterator[pa.Table]:
        for piece in part.pieces:
            if not is_intact(piece.path, trust_seal=True):
                raise DamagedShardError(piece.path, "it is missing, or its checksum does not match")
            shard = Shard.open(piece.path)
            table, columns = without_local_paths(conform(shard.table(), schema), shard.origins)
            shortened.update(columns)
            yield table if piece.selected is None else table.take(piece.selected)

    with path.open("wb") as file:
        try:
            write_parquet(tables(), schema, file)
        except pa.ArrowException as error:
            raise GristmillError(f"Parquet cannot hold these rows ({error}). Leave that column out.") from None
    return shortened
