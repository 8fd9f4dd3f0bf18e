"""A dataset's folder, while a build or `clean` holds it.

Shards are made in `.gristmill/work`, and those of a finished dataset move to `shards`. Files that a build no
longer needs are *retired*: they stay until the dataset changes once more, or until `clean`.
"""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import xxhash

from gristmill.errors import GristmillError
from gristmill.store import card
from gristmill.store.files import DRAFT_SUFFIX, explaining_write_errors, replacing, sync_folder
from gristmill.store.manifest import MANIFEST, PRIVATE, SHARDS, Manifest, NewerFormatError
from gristmill.store.shard import NAME, DamagedShardError, Shard, is_intact

ATTACHMENTS = "attachments"
ATTACHMENT_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}\.json")
LEFT_BY_THE_SYSTEM = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".ipynb_checkpoints", ".gitkeep"}
JOURNAL = "unfinished.json"  # The steps of a build that has begun and not ended.
RETIRED = "retired.json"
FAILURES = "failures.jsonl"


def last_manifest(path: Path) -> Manifest | None:
    """None also if it is damaged: a build writes a new one."""
    try:
        return Manifest.load(path)
    except NewerFormatError:
        raise
    except GristmillError:
        return None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.private = path / PRIVATE
        self.work = self.private / "work"
        self.manifest = last_manifest(path)
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for file in self._own_files():
            if match := NAME.fullmatch(file.name):
                self._by_key[match["key"]].append(file)
        self._live = self._names_in(self.manifest)

    @classmethod
    @contextlib.contextmanager
    def hold(cls, path: Path) -> Iterator["Folder"]:
        with explaining_write_errors(path):
            _refuse_other_files(path)
            (path / PRIVATE / "work").mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path / PRIVATE / "lock", blocking=False)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise GristmillError(
                    f"Another build is writing to {path}. Wait for it to end, or choose another folder."
                ) from None
        try:
            folder = cls(path)
            folder._remove_drafts()
            try:
                yield folder
            finally:
                folder._remove_drafts()
        finally:
            lock.release()

    def is_live(self, shard: Shard) -> bool:
        """Whether the last finished build used it."""
        return shard.name in self._live

    def all_shards(self) -> Iterator[Shard]:
        return (shard for key in self._by_key for shard in self.shards(key))

    def shards(self, key: str) -> Iterator[Shard]:
        """The intact shards that earlier builds left under this key, live ones first."""
        for path in sorted(self._by_key.get(key, ()), key=lambda path: (path.name not in self._live, path)):
            if is_intact(path, trust_seal=True):
                with contextlib.suppress(DamagedShardError):
                    yield Shard.open(path)
            elif path.parent == self.work:
                path.unlink(missing_ok=True)

    def recall(self, name: str) -> Any:
        try:
            return json.loads((self.private / name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def note(self, name: str, value: Any) -> None:
        self.write(self.private / name, json.dumps(value))

    def write(self, path: Path, text: str) -> None:
        data = text.encode()
        if not (path.exists() and path.read_bytes() == data):
            with replacing(path, self.work) as file:
                file.write(data)

    def attach(self, name: str, text: str) -> str:
        file = f"{ATTACHMENTS}/{name}-{xxhash.xxh3_64_hexdigest(text.encode())}.json"
        with explaining_write_errors(self.path):
            (self.path / ATTACHMENTS).mkdir(exist_ok=True)
        self.write(self.path / file, text)
        return file

    def commit(self, manifest: Manifest) -> None:
        """Make this the dataset. Its shards may still be in `work`."""
        with explaining_write_errors(self.path):
            (self.path / SHARDS).mkdir(exist_ok=True)
            for entry in manifest.shards:
                with contextlib.suppress(FileNotFoundError):
                    (self.work / Path(entry.file).name).replace(self.path / entry.file)
            sync_folder(self.path / SHARDS)
            self.write(self.path / MANIFEST, manifest.to_json())
            self.write(self.path / card.CARD, card.local_card(manifest, self.path / card.CARD))
            self._retire(manifest)
            for name in (JOURNAL, FAILURES):
                (self.private / name).unlink(missing_ok=True)

    def _retire(self, manifest: Manifest) -> None:
        live = self._names_in(manifest)
        spare = [file for file in self._own_files() if file.name not in live]
        retired = set(self.recall(RETIRED) or ())
        changed = bool(self._live - live)
        _remove(file for file in spare if changed and file.name in retired - self._live)
        self.note(RETIRED, sorted(file.name for file in spare if file.exists()))

    def clean(self, *, everything: bool) -> tuple[int, int]:
        keep = self._names_in(self.manifest, work=not everything)
        unfinished = (self.private / JOURNAL).exists() and not everything
        retired = set(self.recall(RETIRED) or ())
        spare = [f for f in self._own_files() if f.name not in keep and (not unfinished or f.name in retired)]
        size = sum(file.stat().st_size for file in spare)
        with explaining_write_errors(self.path):
            _remove([*spare, self.private / RETIRED])
        return len(spare), size

    @staticmethod
    def _names_in(manifest: Manifest | None, *, work: bool = True) -> set[str]:
        if manifest is None:
            return set()
        files = [*(entry.file for entry in manifest.shards), *manifest.attachments.values()]
        return {Path(file).name for file in files} | set(manifest.build["work"] if work else ())

    def _own_files(self) -> list[Path]:
        places = (self.path / SHARDS, NAME), (self.work, NAME), (self.path / ATTACHMENTS, ATTACHMENT_NAME)
        return [file for place, pattern in places for file in place.glob("*") if pattern.fullmatch(file.name)]

    def _remove_drafts(self) -> None:
        _remove(self.work.glob(f".*{DRAFT_SUFFIX}"))


def clean(path: Path, *, everything: bool) -> tuple[int, int]:
    """Remove retired files, and with `everything` all that only a build needs. Returns their count and bytes."""
    if (path / MANIFEST).exists() or not (everything and (path / PRIVATE).is_dir()):
        Manifest.load(path)  # Without a sound manifest there is no telling which files are spare.
    with Folder.hold(path) as folder:
        return folder.clean(everything=everything)


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)


def _refuse_other_files(path: Path) -> None:
    if path.is_file():
        raise GristmillError(f"{path} is a file, and a dataset is a folder. Choose another output path.")
    names = {file.name for file in path.glob("*")} - LEFT_BY_THE_SYSTEM
    if names and not names & {PRIVATE, MANIFEST}:
        shown = ", ".join(sorted(names)[:3]) + (", ..." if len(names) > 3 else "")
        raise GristmillError(f"{path} holds other files ({shown}). Build into a new or empty folder.")
