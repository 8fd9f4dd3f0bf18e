"""Uploading a build's shards while it goes on."""

import threading
from types import TracebackType
from typing import Self

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.types import common_schema
from gristmill.native.threads import thread_limit
from gristmill.store.hub import Say, Upload, UploadError
from gristmill.store.hub_parts import Piece
from gristmill.store.hub_repository import Repository, trouble_with
from gristmill.store.shard import DamagedShardError, Shard
from gristmill.store.view import View


class Follower:
    """Enter it around a build whose `on_shard` is `add`. When that has ended well, call `finish`."""

    def __init__(self, repo: str, *, every: float, private: bool, say: Say | None) -> None:
        if isinstance(every, bool) or not isinstance(every, int | float) or not every > 0:
            raise GristmillError(f"push_every must be a number of seconds above 0, not {every!r}.")
        self._upload = Upload(Repository(repo, private=private, token=None), "train", say)
        self._every = min(float(every), threading.TIMEOUT_MAX)
        self._shards: dict[int, Shard] = {}
        self._schemas: dict[str, pa.Schema] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="gristmill-upload", daemon=True)

    def add(self, index: int, shard: Shard) -> None:
        self._shards[index] = shard

    def __enter__(self) -> Self:
        """A wrong name or token is found out now, not after days. A Hub that is down holds nothing up."""
        repository = self._upload.repository
        try:
            repository.check()
        except GristmillError:
            raise
        except Exception as error:
            trouble = trouble_with(error)
            if not trouble.passing:
                raise UploadError(f"Cannot upload to {repository.name}. {trouble.reason}") from None
            self._upload.say(f"{trouble.reason} The build goes on, and the upload is tried again later.")
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stop.set()
        if error is None or isinstance(error, Exception):  # Ctrl-C waits for no upload.
            self._thread.join()

    def finish(self, view: View) -> None:
        self._upload.push(view)

    def _follow(self) -> None:
        uploaded: dict[int, Shard] = {}
        with thread_limit(1):
            while not self._stop.wait(self._every):
                if (shards := self._shards.copy()) == uploaded:
                    continue
                try:
                    self._send(shards)
                    uploaded = shards
                except DamagedShardError:  # The build has ended and moved it. If not, the last upload will say.
                    continue
                except GristmillError as error:
                    self._upload.say(f"{error} The build goes on, and the upload is tried again later.")

    def _send(self, shards: dict[int, Shard]) -> None:
        ordered = [shards.get(index) for index in range(max(shards) + 1)]
        with_rows = [shard for shard in ordered if shard and shard.rows]
        self._schemas |= {shard.name: shard.schema() for shard in with_rows if shard.name not in self._schemas}
        pieces = [Piece(shard.path, shard.rows, shard.size) if shard else None for shard in ordered]
        schema = common_schema(self._schemas[shard.name] for shard in with_rows)
        self._upload.sync(pieces, schema, self._stop, finished=False)
