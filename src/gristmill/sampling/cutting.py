"""A plan's draws as splits: grouped by file, and cut at places that depend only on the files near them."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.flow.hashing import hash_each, hash_table, key_of
from gristmill.flow.rows import Failure, Origin, Origins
from gristmill.flow.splits import SPLIT_BYTES, Split, Survey
from gristmill.native.indexing import Ints
from gristmill.sampling.catalogue import Catalogue
from gristmill.sources import names
from gristmill.sources.local import Local

COST_OF_A_FILE = 64 << 10  # On a share, opening one takes as long as storing this many bytes.
FILES_SAMPLED = 3


class Share(NamedTuple):
    """Some or all of one file's draws."""

    file: int
    name: str
    size: int
    mtime: int
    draws: Ints


def shares_of(catalogue: Catalogue, chosen: Ints) -> list[Share]:
    """All the draws of each file that has any, in the order of the table."""
    counts = np.bincount(chosen)
    files = np.flatnonzero(counts).tolist()
    drawn = [catalogue.names[file] for file in files]
    _, sizes, mtimes = Local(catalogue.root).stat(names.pack([os.fsencode(name) for name in drawn]))
    order = chosen.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # Narrow keys sort by radix.
    groups = np.split(order, counts[files].cumsum()[:-1])
    return list(map(Share, files, drawn, sizes.tolist(), mtimes.tolist(), groups))


def runs_of(
    shares: Sequence[Share], cost_of: Callable[[Share], int], ordered: Callable[[Ints], Ints]
) -> Iterator[list[Share]]:
    run: list[Share] = []
    total = 0
    for share, digest in zip(shares, hash_each(os.fsencode(share.name) for share in shares).tolist(), strict=True):
        cost, draws = cost_of(share) + COST_OF_A_FILE, ordered(share.draws)
        if run and total + cost > SPLIT_BYTES:
            yield run
            run, total = [], 0
        if cost > SPLIT_BYTES:
            parts = np.array_split(draws, min(len(draws), -(-cost // SPLIT_BYTES)))
            yield from ([share._replace(draws=part)] for part in parts)
            continue
        run.append(share._replace(draws=draws))
        total += cost
        if digest % (2 * SPLIT_BYTES) < cost:  # After a file has changed size, the cuts fall in step again here.
            yield run
            run, total = [], 0
    if run:
        yield run


class DrawSplit(Split):
    """The origin of a row is its file and its draw."""

    fails_by_file = True

    def __init__(self, recipe: str, catalogue: Catalogue, shares: list[Share]) -> None:
        self.root, self.shares = catalogue.root, shares
        self._labels = catalogue.table.take([share.file for share in shares])
        facts = [(share.name, share.size, share.mtime, len(share.draws)) for share in shares]
        self.key = key_of(recipe, hash_table(self._labels), facts, *(share.draws.tobytes() for share in shares))
        self.label = shares[0].name + (f" and the next {len(shares) - 1:,} files" if len(shares) > 1 else "")
        self.weight = sum(len(share.draws) for share in shares)

    def sample(self) -> str:
        place, chosen = Local(self.root), self.shares[:: 1 + len(self.shares) // FILES_SAMPLED]
        return key_of(*(place.sample(os.fsencode(share.name), share.size // 2) for share in chosen))

    def described(self, places: list[int]) -> tuple[pa.Table, Origins]:
        """`draw`, `path` and the labels, for the shares at these places."""
        draws = [self.shares[place].draws for place in places]
        owners = np.array(places, np.int32).repeat([len(each) for each in draws])
        files = pa.array([share.name for share in self.shares], pa.large_string())
        origins = Origins(files, owners, np.concatenate(draws))
        return self._labels.take(owners).add_column(0, "draw", pa.array(origins.record)), origins


def survey_of(splits: Iterator[DrawSplit], catalogue: Catalogue, draws: int, *, releases_gil: bool = True) -> Survey:
    together = {"documents": '"files"'}  # Examples from one file may overlap, so `ds.split` must not part them.
    return Survey(splits, draws, "draws", catalogue.root, releases_gil=releases_gil, attachments=together)


def failures_of(share: Share, step: str, problem: str) -> list[Failure]:
    return [Failure(Origin(share.name, draw), step, problem) for draw in share.draws.tolist()]


def why_absent(path: str) -> str | None:
    try:
        os.stat(path)
    except OSError as error:
        return f"{error.strerror}: {path}. Mend the path, or say with root= where the files are."
    return None
