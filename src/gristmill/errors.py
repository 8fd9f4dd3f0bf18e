"""The error type that every package shares, and the checks that raise it."""

import numbers
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from importlib import import_module
from typing import Any

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class GristmillError(Exception):
    """The base of every error caused by input. Its message says what went wrong, where, and how to fix it."""


def printable(text: str) -> str:
    """Users' text must not steer a terminal."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def import_extra(module: str, extra: str | None = None) -> Any:
    """Import an optional dependency. `extra` names the extra of ours that brings it, if one does."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        command = f'pip install ".[{extra}]" in your Gristmill checkout' if extra else f"pip install {package}"
        raise GristmillError(f"This needs {package}, which is not installed. Run: {command}") from error


def check_count(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise GristmillError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise GristmillError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def folded(name: str) -> str:
    return name.strip().casefold()


def find_column(name: str, columns: Collection[str]) -> str:
    return find_columns([name], columns)[0]


def find_columns(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns that these names mean, whatever their letter case or the spaces around them."""
    spellings, known = defaultdict(list), dict.fromkeys(columns)
    for column in known:
        spellings[folded(column)].append(column)
    found = [alike[0] if len(alike := spellings[folded(name)]) == 1 else name for name in names]
    for name in found:
        check_column(name, known)
    return found


def check_column(name: str, columns: Collection[str]) -> None:
    if name not in columns:
        raise GristmillError(f"There is no column {name!r}. Use one of: {', '.join(map(repr, columns))}.")
