"""The error for a row that cannot be used."""

from typing import NoReturn

from gristmill.errors import GristmillError
from gristmill.store.view import View


def refuse_row(view: View, position: int, problem: str, fix: str) -> NoReturn:
    shard, row = view.locate(position)
    raise GristmillError(f"Row {position:,} ({view.shard_origins(shard)[row]}) {problem}. {fix}")
