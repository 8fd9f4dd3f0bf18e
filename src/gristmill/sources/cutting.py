"""Cutting a list of files into splits, at places that depend only on the files near them."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from gristmill.flow.hashing import key_of, mix
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES, Split, Stream
from gristmill.sources.files import File, Files
from gristmill.sources.format import DAMAGE, FileSplit, Format, LoadedSplit
from gristmill.sources.names import facts_of

COST_OF_A_FILE = 512  # Opening one takes about as long as reading and tokenizing this many bytes.
USUAL_COMPRESSION = 4
MEAN_RUN_COST = SPLIT_BYTES // 2
MOST_RUN_COST = SPLIT_BYTES
FILES_SAMPLED = 3


class FileRun(FileSplit):
    """Small files that follow one another."""

    def __init__(self, format: Format, files: Files) -> None:
        label = files.path(0).decode(errors="backslashreplace") + (
            f" and the next {len(files) - 1:,} files" if len(files) > 1 else ""
        )
        super().__init__(format, files.key(), label, int(files.sizes.sum()))
        self._files = files

    def parse(self) -> Rows:
        return self.format.read_small(self._files)

    def sample(self) -> str:
        files = self._files
        chosen = np.unique(np.linspace(0, len(files) - 1, FILES_SAMPLED).astype(int))
        return key_of(*(files.place.sample(files.path(index), 0) for index in chosen))


def pieces_of(format: Format, files: Files) -> Iterator[Split | Stream]:
    facts = facts_of(files.paths)
    costs = files.sizes * np.where(facts.compressed, USUAL_COMPRESSION, format.expansion) + COST_OF_A_FILE
    # A store that tells no size may hold anything.
    unknown = ((files.sizes == 0) & (not files.place.local)) | format.hides_size
    big = ((costs > SPLIT_BYTES) | unknown) & format.cuts_files
    # A run ends where a hash of the path says so. Then a new file disturbs one run, and not all that follow.
    ends_run = (mix(facts.hash, 0) >> np.uint64(32)).astype(np.int64) % MEAN_RUN_COST < costs
    ends_run[:-1] |= big[1:]
    ends_run[-1] = True
    del facts
    for start, stop in pairwise([0, *(np.flatnonzero(ends_run) + 1)]):
        if big[start]:
            file = files.file(start)
            yield Stream(key_of(format.key, file.key), file.size, partial(splits_of_big, format, file))
            continue
        total = costs[start:stop].cumsum() - costs[start:stop]
        for indices in np.split(np.arange(start, stop), np.flatnonzero(np.diff(total // MOST_RUN_COST)) + 1):
            run = files.take(indices)
            yield format.split_for(FileRun(format, run), run)


def splits_of_big(format: Format, file: File) -> Iterator[FileSplit]:
    try:
        yield from format.splits(file)
    except DAMAGE as error:
        yield LoadedSplit(format, format.damaged(file.name, error), file.name)
