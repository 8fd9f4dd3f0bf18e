"""The source behind `gm.read`."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gristmill.errors import GristmillError
from gristmill.flow.splits import Source, Split, Stream, Survey, SurveyContext
from gristmill.sources.archives import archive_pieces, list_members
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
        outer = listing = locate(self._paths, self._cwd, options)
        # The pattern chooses among a folder's files. Where archives are all that there is, it chooses inside them.
        inner_pattern = options.pattern if is_for_members(listing, options) else None
        if options.pattern and not inner_pattern:
            apply_pattern(listing, options.pattern)
        if (name := settle_format(listing, options)) == ARCHIVE:
            refuse_mixed_splits(outer)
            listing = list_members(outer)
            if inner_pattern:
                apply_pattern(listing, inner_pattern)
            listing.single = outer.single and len(listing.files) == 1
            if (name := settle_format(listing, options)) == ARCHIVE:
                raise GristmillError(f"{listing.label} holds only other archives. Unpack it, and read those.")
        refuse_mixed_splits(listing)
        format = make_format(name, options, listing)
        format.check(listing.files)
        pieces: Callable[[], Iterable[Split | Stream]] = partial(pieces_of, format, listing.files)
        if listing is not outer:
            pieces = partial(archive_pieces, format, outer, listing.files)
        if isinstance(format, TableFormat):
            format.settle(pieces(), outer.files.key() + listing.files.key(), context)
        return Survey(
            pieces(),
            int(outer.files.sizes.sum()),
            root=outer.files.place.root,
            counts=listing.counts,
            steps=format.steps(),
            releases_gil=format.releases_gil,
        )
