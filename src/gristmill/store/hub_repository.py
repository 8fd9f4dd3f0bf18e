"""A dataset repository on the Hugging Face Hub, and which of its errors are worth another try."""

import contextlib
import json
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
    validate_repo_id,
)

from gristmill.errors import GristmillError
from gristmill.store.card import CARD

# The Hub refuses commits after about 128 in an hour. These keep to 110.
QUICK_COMMITS = 30
SECONDS_BETWEEN_LATER_COMMITS = 45
HOUR = 3600
CARD_CHANGED, TOO_MANY = 412, 429
PASSING = {408, CARD_CHANGED, TOO_MANY}
LOG_IN = "Log in with `hf auth login` or set HF_TOKEN, with a token that may write to it."


class State(NamedTuple):
    commit: str | None
    paths: list[str]
    card: str


class Trouble(NamedTuple):
    reason: str
    passing: bool
    status: int | None = None
    seconds: float | None = None  # How long the Hub asked us to wait.


class Repository:
    def __init__(self, name: str, *, private: bool, token: str | None) -> None:
        if not isinstance(private, bool):
            raise GristmillError(f"private must be True or False, not {private!r}.")
        try:
            validate_repo_id(name)
        except ValueError:
            raise GristmillError(f'{name!r} is not the name of a repository. Give one like "me/papers".') from None
        self.name, self._private, self._api = name, private, HfApi(token=token)
        self.is_private = private
        self._created = False
        self._commit_times: list[float] = []

    @property
    def url(self) -> str:
        return f"{self._api.endpoint}/datasets/{self.name}"

    def check(self) -> str | None:
        """Create it if need be, and give its last commit. It may be made public at any time, so ask every time."""
        if not self._created:
            made = self._api.create_repo(self.name, repo_type="dataset", private=self._private, exist_ok=True)
            self.name, self._created = self.name if "/" in self.name else made.repo_id, True
        info = self._api.dataset_info(self.name, expand=["private", "sha"])
        self.is_private = bool(info.private)
        if self._private and not info.private:
            raise GristmillError(
                f"The repository {self.name} is public, so the upload was refused. Make it private, choose another "
                "name, or publish to everyone with private=False (--public)."
            )
        return info.sha

    def state(self) -> State:
        commit, card = self.check(), ""
        paths = self._api.list_repo_files(self.name, revision=commit, repo_type="dataset")
        if CARD in paths:
            with tempfile.TemporaryDirectory() as folder, _without_bars():
                path = self._api.hf_hub_download(
                    self.name, CARD, repo_type="dataset", revision=commit, cache_dir=folder
                )
                card = Path(path).read_text("utf-8-sig")
        return State(commit, paths, card)

    def seconds_to_next_commit(self) -> float:
        now = time.monotonic()
        self._commit_times = [then for then in self._commit_times if now - then < HOUR]
        if len(self._commit_times) < QUICK_COMMITS:
            return 0
        return max(0, self._commit_times[-1] + SECONDS_BETWEEN_LATER_COMMITS - now)

    def commit(
        self, parent: str | None, added: Mapping[str, Path | bytes], deleted: Sequence[str], *, bars: bool
    ) -> None:
        """The Hub refuses it if somebody has committed since `parent`, so that their edit of the card is not lost."""
        additions = [CommitOperationAdd(path, content) for path, content in added.items()]
        with contextlib.nullcontext() if bars else _without_bars():
            self._api.create_commit(
                self.name,
                [*additions, *map(CommitOperationDelete, deleted)],
                commit_message="Upload rows with Gristmill" if added else "Remove stale files with Gristmill",
                repo_type="dataset",
                parent_commit=parent,
            )
        self._commit_times.append(time.monotonic())


@contextlib.contextmanager
def _without_bars() -> Iterator[None]:
    shown = not are_progress_bars_disabled()
    if shown:
        disable_progress_bars()
    try:
        yield
    finally:
        if shown:
            enable_progress_bars()


def trouble_with(error: BaseException) -> Trouble:
    """The client wraps some errors in others, and passes on those of two HTTP libraries and of Xet."""
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    response: Any = next((r for each in causes if (r := getattr(each, "response", None)) is not None), None)
    if response is not None:
        status = response.status_code
        said = next((text for each in causes if (text := getattr(each, "server_message", None))), "")
        reason = f"The Hub answered {status}{f' ({said[:300]})' if said else ''}."
        asked = response.headers.get("Retry-After") or "".join(
            re.findall(r"t=(\d+)", response.headers.get("RateLimit", ""))[:1]
        )
        seconds = min(float(asked), HOUR) if status in (TOO_MANY, 503) and asked.isdecimal() else None
        passing = status in PASSING or status >= 500
        return Trouble(f"{reason} {LOG_IN}" if status in (401, 403, 404) else reason, passing, status, seconds)
    if any(isinstance(each, errors.OfflineModeIsEnabled) for each in causes):
        return Trouble("HF_HUB_OFFLINE is set. Unset it.", passing=False)
    lasting = isinstance(error, ValueError | TypeError | errors.LocalTokenNotFoundError)
    passing = not lasting or isinstance(error, json.JSONDecodeError)  # A gateway's error page is not JSON.
    return Trouble(f"{type(causes[-1]).__name__}: {str(causes[-1])[:300].rstrip('.')}.", passing)
