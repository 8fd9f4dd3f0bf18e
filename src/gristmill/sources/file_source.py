"""The source behind `gm.read`."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gristmill.flow.hashing import key_of
from gristmill.flow.splits import Source, Split, Stream, Survey, SurveyContext
from gristmill.sources.archives import Archives
from gristmill.sources.choosing import ARCHIVE, is_for_members, make_format, refuse_mixed_splits, settle_format
from gristmill.sources.cutting import pieces_of
from gristmill.sources.locating import apply_pattern, label_of, locate
from gristmill.sources.options import Options
from gristmill.sources.tables import TableFormat


class FileSource(Source):
    def __init__(self, paths: str | Sequence[str], options: Options) -> None:
        self._paths, self._options, self._cwd = paths, options, os.getcwd()

    def describe(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.given().items())
        return f"read({label_of(self._paths)!r}{options})"

    def survey(self, context: SurveyContext) -> Survey:
        options = self._options
        listing = locate(self._paths, self._cwd, options)
        # The pattern chooses among a folder's files. Where archives are all that there is, it chooses inside them.
        inner_pattern = options.pattern if is_for_members(listing, options) else None
        if options.pattern and not inner_pattern:
            apply_pattern(listing, options.pattern)
        name = settle_format(listing, options)
        refuse_mixed_splits(listing)
        files = listing.files
        pieces: Callable[[], Iterable[Split | Stream]]
        if name == ARCHIVE:
            archives = Archives(listing, inner_pattern, options, context)
            format, pieces, counts = archives.format, archives.pieces, archives.counts
        else:
            format = make_format(name, options, listing)
            format.check(files)
            pieces, counts = partial(pieces_of, format, files), listing.counts
        if isinstance(format, TableFormat):
            format.settle(pieces(), key_of(files.key(), inner_pattern), context)
        return Survey(
            pieces(),
            int(files.sizes.sum()),
            root=files.place.root,
            counts=counts,
            steps=format.steps(),
            releases_gil=format.releases_gil,
        )
