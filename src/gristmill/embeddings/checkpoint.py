"""A folder in which training keeps its word ids and its last finished epoch."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from gristmill.embeddings.model import Model, Settings
from gristmill.errors import GristmillError
from gristmill.flow.hashing import hash_values, key_of
from gristmill.store.files import DRAFT_SUFFIX, explaining_write_errors, replacing
from gristmill.store.view import View

START_AGAIN = "To start again, delete it or name another checkpoint."


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = Path(path).expanduser().absolute()
        self._file = self._folder / "word2vec.npz"
        self.dataset = self._folder / "word-ids"
        self._recipe: dict[str, Any] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        lock = filelock.FileLock(self._folder / "word2vec.lock", timeout=0)
        with explaining_write_errors(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise GristmillError(
                    f"Another run is using the checkpoint {self._folder}. Wait, or use another."
                ) from None
        try:
            for draft in self._folder.glob(f".*{DRAFT_SUFFIX}"):
                draft.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def restore(self, model: Model, view: View, settings: Settings) -> None:
        self._recipe = {"corpus": key_of(view.identity, hash_values(model.words).tobytes()), **asdict(settings)}
        if not self._file.exists():
            return
        try:
            with np.load(self._file) as saved:
                recipe = json.loads(saved["recipe"].item())
                if changed := [name for name, value in self._recipe.items() if recipe.get(name) != value]:
                    were = (f"{name}={recipe.get(name)}" if name != "corpus" else "another corpus" for name in changed)
                    raise GristmillError(f"The checkpoint {self._file} was made with {', '.join(were)}. {START_AGAIN}")
                model.weights[:], model.losses = saved["weights"], saved["losses"].tolist()
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise GristmillError(f"The checkpoint {self._file} is damaged ({error}). {START_AGAIN}") from None

    def save(self, model: Model) -> None:
        with replacing(self._file) as file:
            np.savez(file, recipe=json.dumps(self._recipe), weights=model.weights, losses=model.losses)
