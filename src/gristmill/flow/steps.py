"""The kinds of step that the runner can run. Steps are pickled to reach a worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from gristmill.flow.rows import Rows

Row = dict[str, Any]


@dataclass(frozen=True)
class Identity:
    """What a step is, taken when a build starts."""

    label: str
    key: str  # Changes whenever the step would give other rows.
    version: str | None = None  # For the user's code: the `version=` that stands for it as it is now.
    reaches: dict[str, str] = field(default_factory=dict)  # A hash for each function or file, to say which changed.
    modules: frozenset[str] = frozenset()  # The user's modules among them.


class AnyStep(ABC):
    label: str  # For people, such as "map(clean)".

    @abstractmethod
    def identify(self) -> Identity: ...

    def attachments(self) -> dict[str, str]:
        """JSON texts to keep with the dataset, by name. A later step's replace them, and "" removes one."""
        return {}


class Step(AnyStep):
    """Fast built-in work on a whole split at once."""

    releases_gil = True

    @abstractmethod
    def apply(self, rows: Rows) -> Rows:
        """Leave `rows` as it is, and pass on its counts and failures. An exception stops the build."""


class CorpusStep(Step):
    """Needs the whole corpus: `apply` gives a provisional shard and sets `Rows.summary`."""

    @abstractmethod
    def merge(self, summaries: Iterator[pa.Table]) -> Step:
        """The step that finishes each provisional shard. It finds that shard's summary in `Rows.summary`."""


class Call(Protocol):
    """What the runner offers a slow step while it works on one input."""

    root: str | None

    def rng(self, seed: int) -> np.random.Generator:
        """A generator keyed by the input's origin. Only for steps that set `random`."""

    @property
    def split_work(self) -> object:
        """It lives until the worker turns to another split or stops, whereas a call ends every second or so."""

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a figure in the build's summary."""

    def watch(self, values: Iterable[Any]) -> None:
        """Have this input done again when a file changes whose `Path` is among these values."""


class SlowStep(AnyStep):
    """Python work that may take days. It is timed, saved as it goes, and its failures are pinned on their input."""

    random = False


class RowStep(SlowStep):
    only_filters = False  # `expand` gives a tuple of the row as it came, or an empty one.

    @abstractmethod
    def expand(self, row: Row, call: Call) -> Iterable[Row]:
        """The rows that one row becomes."""


class BatchStep(SlowStep):
    size: int

    @abstractmethod
    def transform(self, table: pa.Table, call: Call) -> pa.Table:
        """The rows that a group of up to `size` rows becomes."""
