"""A source and its steps, which nothing runs until it is built."""

import contextlib
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from gristmill.dataset import Dataset
from gristmill.errors import GristmillError, check_choice, check_count
from gristmill.flow.splits import Source
from gristmill.flow.steps import AnyStep, CorpusStep, Row
from gristmill.report.summary import build_summary
from gristmill.runner.build import Settings, build
from gristmill.runner.preview import first_rows
from gristmill.runner.reporter import Reporter
from gristmill.sources.built import BuiltSource
from gristmill.sources.memory import MemorySource
from gristmill.sources.options import Options
from gristmill.steps.python import Filter, FlatMap, Function, Map, MapBatches, Paths, Select, Tracking
from gristmill.store.manifest import MANIFEST, PRIVATE
from gristmill.store.view import View

PathLike = str | os.PathLike[str]


def read(
    paths: PathLike | Iterable[PathLike] | Dataset,
    *,
    format: str | None = None,
    pattern: str | None = None,
    unit: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    skip_rows: int = 0,
    labels: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    quoted: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> "Pipeline":
    """A pipeline over a file, folder, glob, URL or list of these, or over a built dataset.

    The format follows from the extensions. A single text file gives a row per line, and several give a row per
    file; `unit` overrides that. `pattern` chooses among a folder's files, and `format="path"` lists them unread.
    """
    given = dict(locals())
    del given["paths"]
    options = Options(**given)
    if isinstance(paths, Dataset):
        return _over_dataset(paths._view, options)
    try:
        typed = os.fspath(paths) if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]
    except TypeError:
        raise GristmillError("gm.read takes a path, a URL or a list of them. For data, use gm.from_data.") from None
    if isinstance(typed, str) and any(Path(typed, name).expanduser().exists() for name in (MANIFEST, PRIVATE)):
        return _over_dataset(os.path.abspath(os.path.expanduser(typed)), options)
    from gristmill.sources.file_source import FileSource

    return Pipeline(FileSource(typed, options))


def _over_dataset(dataset: View | str, options: Options) -> "Pipeline":
    for option in options.given(but=["columns"]):
        raise GristmillError(f"{option}= does not apply to a built dataset. Leave it out.")
    return Pipeline(BuiltSource(dataset, options.columns))


def from_data(data: Any) -> "Pipeline":
    """A pipeline over a list, array, frame, dict of arrays, Arrow table or any iterable.

    Strings become the column `text`, paths `path`, bytes `bytes`, and other bare values `data`.
    """
    return read(data) if isinstance(data, Dataset) else Pipeline(MemorySource(data))


class Pipeline:
    """Lazy and immutable: each step gives a new pipeline.

    A function with an `rng` parameter gets a NumPy generator keyed by its row's origin and by `seed`. A step is
    run again when its code changes, or a file in `depends_on`; `version` stands in for the code.
    """

    def __init__(self, source: Source, steps: Sequence[AnyStep] = ()) -> None:
        self._source, self._steps = source, tuple(steps)

    def __repr__(self) -> str:
        return f"<Pipeline {'.'.join([self._source.describe(), *(step.label for step in self._steps)])}>"

    def _then(self, *steps: AnyStep) -> "Pipeline":
        return Pipeline(self._source, self._steps + steps)

    def map(
        self, function: Function, *, version: str | int | None = None, depends_on: Paths = (), seed: int = 0
    ) -> "Pipeline":
        """Call `function(row)`, and merge the dict that it returns into the row."""
        return self._then(Map(function, Tracking(version, depends_on, seed)))

    def flat_map(
        self, function: Function, *, version: str | int | None = None, depends_on: Paths = (), seed: int = 0
    ) -> "Pipeline":
        """Replace each row with the whole rows that `function(row)` yields."""
        return self._then(FlatMap(function, Tracking(version, depends_on, seed)))

    def filter(
        self, function: Function, *, version: str | int | None = None, depends_on: Paths = (), seed: int = 0
    ) -> "Pipeline":
        """Keep the rows for which `function(row)` is true."""
        return self._then(Filter(function, Tracking(version, depends_on, seed)))

    def map_batches(
        self,
        function: Function,
        batch_size: int = 1000,
        *,
        format: Literal["dict", "arrow", "pandas"] = "dict",
        version: str | int | None = None,
        depends_on: Paths = (),
        seed: int = 0,
    ) -> "Pipeline":
        """Call `function` on groups of up to `batch_size` rows.

        A dict of columns with as many rows as the group is merged into it. Any other result replaces the group.
        """
        return self._then(MapBatches(function, Tracking(version, depends_on, seed), batch_size, format))

    def select(self, *columns: str | Sequence[str]) -> "Pipeline":
        """Keep these columns, in this order."""
        names: Iterable[Any] = (
            name for each in columns for name in (each if isinstance(each, list | tuple) else [each])
        )
        return self._then(Select(tuple(names)))

    def tokenize(
        self,
        tokenizer: Any,
        column: str = "text",
        *,
        pair: str | None = None,
        max_length: int | None = None,
        overlap: int | None = None,
        add_special_tokens: bool = True,
        keep_text: bool = False,
    ) -> "Pipeline":
        """Replace a column of text with `input_ids`. `max_length` truncates, or with `overlap` cuts windows."""
        from gristmill.steps.tokenizing import TokenizeOptions, tokenizing_steps

        max_length = None if max_length is None else check_count("max_length", max_length)
        overlap = None if overlap is None else check_count("overlap", overlap, 0)
        options = TokenizeOptions(column, pair, max_length, overlap, bool(add_special_tokens), bool(keep_text))
        return self._then(*tokenizing_steps(tokenizer, options))

    def head(self, n: int = 5) -> list[Row]:
        """The first rows, made in this process. A vocabulary needs the whole corpus, so that takes a whole build."""
        count = check_count("n", n, 0)
        if any(isinstance(step, CorpusStep) for step in self._steps):
            dataset = self.build(quiet=True)
            return [dataset[i] for i in range(min(count, len(dataset)))]
        return first_rows(self._source, self._steps, count)

    def build(
        self,
        path: PathLike | None = None,
        *,
        workers: int | None = None,
        executor: Any = None,
        on_error: str = "raise",
        quiet: bool = False,
        push_to: str | None = None,
        push_every: float = 600,
        private: bool = True,
    ) -> Dataset:
        """Write the dataset to a folder, reusing all that earlier builds finished there.

        Without a path it goes to a temporary folder that lasts as long as the dataset. `workers=0` runs everything
        in this process. `executor` is a `concurrent.futures.Executor` or a Dask client. `push_to` names a repository
        on the Hugging Face Hub, which gets the finished rows every `push_every` seconds and at the end.
        """
        check_choice("on_error", on_error, ("raise", "skip"))
        workers = None if workers is None else check_count("workers", workers, 0)
        if executor is not None and (path is None or workers == 0 or not hasattr(executor, "submit")):
            raise GristmillError(
                "executor= takes a concurrent.futures.Executor or a Dask client. It needs a path that all its "
                "workers can see, and does not go with workers=0."
            )
        if "://" in str(path):
            raise GristmillError(f"A dataset is built in a folder, not at a URL ({path}). Build it, then copy it.")
        owner = _TemporaryFolder() if path is None else None
        folder = owner.path if owner else Path(path or ".").expanduser().absolute()
        reporter, start = Reporter(quiet=quiet, plain=workers == 0), time.monotonic()
        follower = None
        if push_to is not None:
            from gristmill.store.hub_following import Follower

            follower = Follower(push_to, every=push_every, private=private, say=None if quiet else reporter.say)
        settings = Settings(reporter, workers, executor, on_error == "skip", follower.add if follower else None)
        with follower or contextlib.nullcontext():
            tally = build(self._source, self._steps, folder, settings)
        view = View.open(folder, owner)
        reporter.say(
            build_summary(view, "a temporary dataset" if owner else str(path), tally, time.monotonic() - start)
        )
        if follower:
            with owner.kept_on_error() if owner else contextlib.nullcontext():
                follower.finish(view)
        return Dataset(view)


class _TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gristmill-"))
        self._removal = weakref.finalize(self, _remove_if_mine, self.path, os.getpid())

    @contextlib.contextmanager
    def kept_on_error(self) -> Iterator[None]:
        """The error names the folder, so that a failed upload costs no work."""
        try:
            yield
        except GristmillError:
            self._removal.detach()
            raise


def _remove_if_mine(path: Path, creator: int) -> None:
    if os.getpid() == creator:  # A forked child has only borrowed it.
        shutil.rmtree(path, ignore_errors=True)
