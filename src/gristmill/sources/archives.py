"""Files inside tar and zip archives. One reader takes an archive from start to end, and cuts it into splits."""

import bisect
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.rows import Rows
from gristmill.flow.splits import SPLIT_BYTES, Stream, SurveyContext
from gristmill.sources import names
from gristmill.sources.choosing import ARCHIVE, make_format, refuse_mixed_splits, settle_format
from gristmill.sources.cutting import COST_OF_A_FILE, MEAN_RUN_COST, splits_of_big
from gristmill.sources.files import Blobs, File, Files, codec_of
from gristmill.sources.format import DAMAGE, FileSplit, Format
from gristmill.sources.locating import Listing, apply_pattern
from gristmill.sources.members import Member, Tar, Zip, packing_of
from gristmill.sources.options import Options

MEMBERS_AT_ONCE = 1 << 16


class _Contents(NamedTuple):
    """What the next build needs to know, so that it does not have to open archives that are unchanged."""

    format: str
    single: bool
    counts: dict[str, int]
    shallowest: str
    keys: list[str]  # For each archive, a hash of the names to read in it.


class Archives:
    """As if they were unpacked: one alone in place, or each of several into a folder of its name."""

    def __init__(self, outer: Listing, pattern: str | None, options: Options, context: SurveyContext) -> None:
        self._outer, self._pattern, self._options = outer, pattern, options
        self._last: Tar | Zip | None = None  # The one that was listed last, which may still know its members.
        key = key_of(outer.files.key(), outer.single, pattern, options.given())
        known = context.remembered.get(key)
        self._contents = _Contents(*known) if known else self._describe()
        context.remember[key] = list(self._contents)
        self.counts = outer.counts + Counter(self._contents.counts)
        sketch = self._listing([self._contents.shallowest], [0], [0])
        self.format = make_format(self._contents.format, options, replace(sketch, single=self._contents.single))
        if not known:
            self.format.check(self._chosen[0].files)

    def pieces(self) -> Iterator[Stream]:
        for index, key in enumerate(self._contents.keys):
            archive = self._outer.files.file(index)
            yield Stream(key_of(self.format.key, archive.key, key), archive.size, partial(self._splits, archive))

    def _splits(self, archive: File) -> Iterator[FileSplit]:
        wanted, prefix = self._wanted_in(archive), self._prefix(archive)
        packing = self._last if self._last and self._last.archive.name == archive.name else packing_of(archive)
        paths = [name.removeprefix(prefix) for name in wanted.names().to_pylist()]
        return _splits(self.format, prefix, packing.chosen(paths, wanted.sizes.tolist(), wanted.stamps.tolist()))

    def _prefix(self, archive: File) -> str:
        return "" if self._outer.single else f"{archive.name}/"

    def _listing(self, paths: list[str], sizes: list[int], places: list[int]) -> Listing:
        """Members have their places for stamps."""
        packed = names.pack([path.encode() for path in paths])
        files = Files(self._outer.files.place, packed, np.array(sizes, np.int64), np.array(places, np.int64))
        return Listing(files, self._outer.label, single=False, listed=False, counts=Counter())

    @functools.cached_property
    def _chosen(self) -> tuple[Listing, str]:
        """The members to read, by path, and their format."""
        parts = [self._listing([], [], []).files]
        for archive in self._outer.files.each():
            self._last = packing = packing_of(archive)
            members, prefix = packing.members(), self._prefix(archive)
            try:
                while some := [(prefix + m.path, m.size, m.place) for m in islice(members, MEMBERS_AT_ONCE)]:
                    parts.append(self._listing(*map(list, zip(*some, strict=True))).files)
            except DAMAGE as error:
                raise GristmillError(
                    f"The archive {archive.name} is damaged ({error}). Replace it, or move it away."
                ) from None
        paths, sizes = pa.concat_arrays([part.paths for part in parts]), np.concatenate([p.sizes for p in parts])
        places = np.concatenate([part.stamps for part in parts])
        files = Files(parts[0].place, paths, sizes, places).take(names.order_of(paths))
        inside = replace(self._listing([], [], []), files=files)
        inside.keep(~names.is_clutter(files.paths), "hidden_files")
        if not len(inside.files):
            raise GristmillError(f"There are no files inside {inside.label}. Check it.")
        if self._pattern:
            apply_pattern(inside, self._pattern)
        if (format := settle_format(inside, self._options)) == ARCHIVE:
            raise GristmillError(f"{inside.label} holds only other archives. Unpack it, and read those.")
        refuse_mixed_splits(inside)
        return inside, format

    def _describe(self) -> _Contents:
        inside, format = self._chosen
        depths = pc.count_substring(inside.files.paths, "/").to_numpy()
        single = self._outer.single and len(inside.files) == 1
        keys = [self._wanted_in(archive).key() for archive in self._outer.files.each()]
        return _Contents(format, single, dict(inside.counts), inside.files.file(int(depths.argmin())).name, keys)

    def _wanted_in(self, archive: File) -> Files:
        files, prefix = self._chosen[0].files, self._prefix(archive).encode()
        span = (
            bisect.bisect(files.paths, bound, key=lambda path: path.as_py()) for bound in (prefix, prefix + b"\xff")
        )
        return files.take(np.arange(*span))


def _splits(format: Format, prefix: str, members: Iterator[Member]) -> Iterator[FileSplit]:
    run: list[tuple[str, Any]] = []
    cost = 0
    for member in members:
        name = prefix + member.path
        big = format.cuts_files and member.size * (1 + 3 * bool(codec_of(name))) > SPLIT_BYTES
        if run and (big or cost >= MEAN_RUN_COST):
            yield _MemberRun(format, run)
            run, cost = [], 0
        if big:
            yield from splits_of_big(format, File(name, member.size, "", member.open, enterable=False))
            continue
        try:
            run.append((name, member.read()))
        except DAMAGE as error:
            run.append((name, error))
        cost += member.size + COST_OF_A_FILE
    if run:
        yield _MemberRun(format, run)


class _MemberRun(FileSplit):
    retry_failures = False

    def __init__(self, format: Format, run: list[tuple[str, Any]]) -> None:
        self._blobs = blobs = Blobs.gather([name for name, _ in run], lambda index: run[index][1])
        identity = key_of(blobs.names.to_pylist(), blobs.offsets.data, blobs.data.data, blobs.failures)
        super().__init__(format, identity, run[0][0], len(blobs.data))

    def parse(self) -> Rows:
        return self.format.rows_of(self._blobs)
