"""The source behind `gm.read`."""

import os
from collections.abc import Sequence

from gristmill.flow.splits import Source, Survey, SurveyContext
from gristmill.sources.choosing import make_format, refuse_mixed_splits, settle_format
from gristmill.sources.cutting import pieces_of
from gristmill.sources.locating import apply_pattern, label_of, locate
from gristmill.sources.options import Options


class FileSource(Source):
    def __init__(self, paths: str | Sequence[str], options: Options) -> None:
        self._paths, self._options, self._cwd = paths, options, os.getcwd()

    def describe(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.given().items())
        return f"read({label_of(self._paths)!r}{options})"

    def survey(self, context: SurveyContext) -> Survey:
        options = self._options
        listing = locate(self._paths, self._cwd, options)
        if options.pattern:
            apply_pattern(listing, options.pattern)
        name = settle_format(listing, options.format)
        refuse_mixed_splits(listing)
        format, files = make_format(name, options, listing), listing.files
        format.check(files)
        return Survey(
            pieces_of(format, files),
            int(files.sizes.sum()),
            root=files.place.root,
            counts=listing.counts,
            steps=format.steps(),
            releases_gil=format.releases_gil,
        )
