"""What a source must provide for the runner to build it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gristmill.flow.hashing import hash_table, key_of
from gristmill.flow.rows import Rows
from gristmill.flow.steps import AnyStep

SPLIT_BYTES = 8 << 20
COLUMN_BYTES = 24 << 10
ROW_SHIFT = 36  # Pieces of one shard may repeat a record, so each adds its first row to `position`, above any record.


def split_bytes(columns: int) -> int:
    """A wide table has larger splits, since each column of each split costs some Python."""
    return min(max(SPLIT_BYTES, columns * COLUMN_BYTES), 6 * SPLIT_BYTES)


class Split(ABC):
    """A piece of the input that becomes one shard. It is pickled to reach a worker, so keep it small."""

    key: str  # Changes whenever `read` would give other rows, but not when the source is moved.
    label: str  # For messages.
    weight: int  # Its share of `Survey.weight`.
    first: int | None = 0  # Added to its rows' record numbers. None: go on from where the split before ended.
    retry_failures = True  # A file that could not be read may be readable next time, and look no different.
    fails_by_file = False  # One bad file fails many of its rows, which says nothing about the other files.
    bulky = False  # Its rows cost little more than copying, so its shard is written past the page cache.

    @abstractmethod
    def read(self) -> Rows:
        """Record bad input in `Rows.failures`. An exception stops the build."""

    def sample(self) -> str:
        """A hash of a little of the content, where `key` trusts sizes and times."""
        return ""

    def find_first(self) -> int:
        """What `first` would be if it were known, however slow that is to find."""
        return self.first or 0

    @property
    def position(self) -> int:
        """Added to record numbers, it makes them unique within their file, without reading earlier splits."""
        return self.first or 0


def content_key(rows: Rows) -> str:
    origins = rows.origins
    provenance = origins.names.to_pylist(), origins.file.tobytes(), origins.record.tobytes()
    return key_of(hash_table(rows.table), *provenance, sorted(rows.counts.items()), rows.failures)


@dataclass(frozen=True)
class Stream:
    """Input that only one reader can cut into splits. While `key` is unchanged, a rebuild does not read it."""

    key: str
    weight: int
    splits: Callable[[], Iterator[Split]]


@dataclass
class Survey:
    """What a source holds now."""

    pieces: Iterable[Split | Stream]
    weight: int | None  # In `unit`s. None if it is not known beforehand.
    unit: str = "bytes"
    root: str | None = None  # The folder that paths in rows and origins are relative to.
    counts: Counter[str] = field(default_factory=Counter)
    steps: Sequence[AnyStep] = ()  # Run before the user's. Slow reading belongs here, where it can resume.
    releases_gil: bool = True
    attachments: dict[str, str] = field(default_factory=dict)

    def splits(self) -> Iterator[Split]:
        for piece in self.pieces:
            yield from piece.splits() if isinstance(piece, Stream) else [piece]


@dataclass
class SurveyContext:
    output: str | None = None  # The dataset's folder, which is never input.
    peeking: bool = False  # Only the first rows are wanted, and a one-shot source must still have them afterwards.
    thorough: bool = False  # Starting again would be costly, so look at everything rather than guess.
    # JSON that the last finished build left, and that this one will leave: findings that were slow to make.
    remembered: dict[str, Any] = field(default_factory=dict)
    remember: dict[str, Any] = field(default_factory=dict)


class GuessFailedError(Exception):
    """A split does not fit what the survey guessed from the first rows. The build starts again, thoroughly."""


class Source(ABC):
    @abstractmethod
    def describe(self) -> str:
        """The call that made this source, for people."""

    @abstractmethod
    def survey(self, context: SurveyContext) -> Survey: ...
