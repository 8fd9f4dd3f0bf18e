"""Telling the user which step has changed since earlier builds, and how to keep their rows all the same."""

from typing import Any

from gristmill.runner.stages import Planned
from gristmill.store.folder import JOURNAL, Folder

Record = dict[str, Any]
NAMES_SHOWN = 5
MOST_NAMES_KEPT = 200
BUILDS_REMEMBERED = 10


def records(planned: list[Planned]) -> list[Record]:
    return [
        {
            "step": identity.label,
            "key": identity.key,
            "version": identity.version,
            "reaches": dict(list(identity.reaches.items())[:MOST_NAMES_KEPT]),
        }
        for _, identity, _ in planned
    ]


def begin(folder: Folder, planned: list[Planned]) -> list[str]:
    """Mark the folder as unfinished, and return what to say about the steps."""
    now = records(planned)
    unfinished: list[list[Record]] = folder.recall(JOURNAL) or []
    earlier = [*([folder.manifest.steps] if folder.manifest else []), *unfinished]
    resuming = any(_keys(steps) == _keys(now) for steps in unfinished)
    if not resuming:
        folder.note(JOURNAL, [*unfinished[:1], *unfinished[1:][-BUILDS_REMEMBERED:], now])
    if any(_keys(steps) == _keys(now) for steps in earlier):
        return []
    messages = (
        _describe_change(number, old, new)
        for steps in earlier
        for number, (old, new) in enumerate(zip(steps, now, strict=False), 1)
        if new["key"] not in _keys(steps) and old["key"] not in _keys(now)
    )
    return list(dict.fromkeys(messages))


def _keys(steps: list[Record]) -> list[str]:
    return [step["key"] for step in steps]


def _describe_change(number: int, old: Record, new: Record) -> str:
    names = [name for name, digest in new["reaches"].items() if old["reaches"].get(name, digest) != digest]
    where = f" (in {', '.join(names[:NAMES_SHOWN])})" if names else ""
    message = f"Step {number}, {new['step']}, has changed{where}, so its rows are made again."
    if old["version"] and new["version"] and old["version"] != new["version"]:
        message += f' To keep the finished rows instead, stop now and give the step version="{old["version"]}".'
    return message
