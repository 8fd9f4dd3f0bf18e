"""Publishing a dataset on the Hugging Face Hub.

Each step compares the repository with the shards and makes one commit. Nothing is remembered between steps, so a
step may fail or be killed anywhere, and an answer may be lost.
"""

import itertools
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.native.threads import parallel_map
from gristmill.store import hub_parts
from gristmill.store.card import CARD
from gristmill.store.files import explaining_write_errors
from gristmill.store.hub_card import Card
from gristmill.store.hub_parts import Part, Piece
from gristmill.store.hub_repository import TOO_MANY, Repository, trouble_with
from gristmill.store.view import View

FILES_IN_A_COMMIT = 50  # The Hub advises under 100, or the commit may time out.
BYTES_IN_A_COMMIT = 8 << 30
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
RETRIES = 7
RETRIES_WHEN_LIMITED = 70  # A limit on commits lasts up to an hour.

Say = Callable[[str], None]


class UploadError(GristmillError):
    """The Hub could not be reached, or refused. Local work is unharmed."""


def push(
    view: View,
    repo: str,
    *,
    private: bool = True,
    split: str = "train",
    token: str | None = None,
    say: Say | None = None,
) -> str:
    """Make the split hold exactly these rows, and return the repository's URL."""
    return Upload(Repository(repo, private=private, token=token), split, say).push(view)


class Upload:
    def __init__(self, repository: Repository, split: str, say: Say | None) -> None:
        if not isinstance(split, str) or not re.fullmatch(r"\w+", split, re.ASCII) or split == "all":
            raise GristmillError(f'split must be a word such as "train" or "test", not {split!r}.')
        self.repository, self._split = repository, split
        self.say: Say = say or (lambda _: None)
        self._bars = say is not None
        self._shortened: set[str] = set()
        self._vocabulary: dict[str, bytes] = {}  # Ids of a vocabulary that was learnt mean nothing without it.

    def push(self, view: View) -> str:
        if words := (view.attachment("vocab") or "").encode():
            self._vocabulary = {hub_parts.vocabulary_path(self._split, words): words}
        pieces = []
        for shard, entry in enumerate(view.manifest.shards):
            selected = view.selected_in(shard)
            rows = entry.rows if selected is None else len(selected)
            pieces.append(Piece(view.path(shard), rows, entry.size * rows // (entry.rows or 1), selected))
        try:
            self.sync(pieces, view.schema, threading.Event(), finished=True)
        except UploadError as error:
            raise UploadError(
                f"{error} The dataset in {view.folder} is whole: push it again, and the upload goes on from here."
            ) from None
        repository = self.repository
        self.say(
            f"Uploaded {len(view):,} rows to {repository.url} ({'private' if repository.is_private else 'public'})."
        )
        return repository.url

    def sync(self, pieces: Sequence[Piece | None], schema: pa.Schema, stop: threading.Event, *, finished: bool) -> None:
        failures = 0
        with tempfile.TemporaryDirectory(prefix="gristmill-") as scratch:
            while not stop.is_set():
                try:
                    if self._step(pieces, schema, Path(scratch), stop, finished=finished):
                        return
                    failures = 0
                except GristmillError:
                    raise
                except Exception as error:
                    trouble = trouble_with(error)
                    if not trouble.passing or failures >= (
                        RETRIES_WHEN_LIMITED if trouble.status == TOO_MANY else RETRIES
                    ):
                        raise UploadError(f"The upload to {self.repository.name} failed. {trouble.reason}") from None
                    wait = max(trouble.seconds or 0, min(FIRST_WAIT * 2**failures, LONGEST_WAIT))
                    self.say(f"{trouble.reason} Trying the upload again in {wait:.0f} s.")
                    self._wait(wait, stop)
                    failures += 1

    def _step(
        self, pieces: Sequence[Piece | None], schema: pa.Schema, scratch: Path, stop: threading.Event, *, finished: bool
    ) -> bool:
        """Returns whether nothing is left to do."""
        state = self.repository.state()
        in_split = [path for path in state.paths if path.startswith(f"data/{self._split}/")]
        there = hub_parts.our_files(in_split)
        parts = hub_parts.parts_of(pieces, schema, there) or [hub_parts.empty_part(schema)] * finished
        missing = [part for part in parts if part.name not in there]
        batch = _first_batch(missing, scratch)
        folders = hub_parts.free_folders(self._split, state.paths)
        paths = there | {part.name: f"{next(folders)}/{part.name}" for part in batch}
        written = parallel_map(lambda index: self._written(batch[index], schema, scratch), len(batch))
        added: dict[str, Path | bytes] = {paths[part.name]: file for part, file in zip(batch, written, strict=True)}

        # A whole dataset that is there stays listed until the new one is whole too. Old and new rows never mix.
        card, whole = Card(state.card, self.repository.name), finished and len(batch) == len(missing)
        listed = [part for part in parts if part.name in paths]
        if listed and (whole or not card.is_whole(self._split)):
            rows = sum(part.rows for part in listed)
            text = card.listing(self._split, [paths[part.name] for part in listed], schema, rows, finished=whole)
            added |= {CARD: text.encode()} if text != state.card else {}
        stale = []
        if whole:
            added |= {path: words for path, words in self._vocabulary.items() if path not in in_split}
            ours = {*there.values(), *filter(hub_parts.OUR_VOCABULARY.fullmatch, in_split)}
            stale = sorted(ours - {*(paths[part.name] for part in parts), *self._vocabulary})
        deleted = stale[: FILES_IN_A_COMMIT + 2 - len(added)]
        if added or deleted:
            if wait := self.repository.seconds_to_next_commit():
                self._wait(wait, stop)
                return False
            self.repository.commit(state.commit, added, deleted, bars=self._bars and finished)
        for file in written:
            file.unlink()
        return len(batch) == len(missing) and len(deleted) == len(stale)

    def _wait(self, seconds: float, stop: threading.Event) -> None:
        stop.wait(seconds)

    def _written(self, part: Part, schema: pa.Schema, scratch: Path) -> Path:
        path, draft = scratch / part.name, scratch / f"{part.name}.draft"
        if not path.exists():  # Else an earlier try has left it.
            with explaining_write_errors(scratch):
                columns = hub_parts.write_part(part, schema, draft)
                draft.replace(path)
            for name in sorted(columns - self._shortened):
                self._shortened.add(name)
                self.say(f"The column {name!r} holds absolute paths, which are uploaded without their local folders.")
        return path


def _first_batch(parts: list[Part], scratch: Path) -> list[Part]:
    room = min(BYTES_IN_A_COMMIT, shutil.disk_usage(scratch).free // 4)
    totals = itertools.accumulate(part.size for part in parts[:FILES_IN_A_COMMIT])
    return parts[: max(1, sum(total <= room for total in totals))]
