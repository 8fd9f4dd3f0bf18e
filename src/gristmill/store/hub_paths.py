"""Keeping this machine's absolute paths out of what is published."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gristmill.flow import types
from gristmill.flow.rows import Origins

ABSOLUTE = r"^/[^\n]*[^/\n]/*$"


def without_local_paths(table: pa.Table, origins: Callable[[], Origins]) -> tuple[pa.Table, list[str]]:
    """A source file's path becomes relative to the source, and any other only a name. Also says in which columns."""
    sources = functools.cache(lambda: set(origins().names.to_pylist()) - {""})
    changed = []
    for place, field in enumerate(table.schema):
        short: dict[str, str] = {}
        for texts in _texts_in(table[place]):
            short |= _shortened(texts, field, sources)
        if short:
            column = pa.array([_replaced(value, short) for value in table[place].to_pylist()], field.type)
            table = table.set_column(place, field, column)
            changed.append(field.name)
    return table, changed


def _texts_in(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    if pa.types.is_large_string(column.type):
        yield column
    elif types.is_list(column.type) and not types.is_number(types.leaf_type(column.type)):
        yield from _texts_in(pc.list_flatten(column))
    elif pa.types.is_struct(column.type):
        for child in column.flatten():
            yield from _texts_in(child)


def _shortened(texts: pa.ChunkedArray, field: pa.Field, sources: Callable[[], set[str]]) -> dict[str, str]:
    """Text that merely starts with a slash, such as a line of a document or the path of a URL, stays as it is."""
    rooted = texts.filter(pc.starts_with(texts, "/"))
    rooted = rooted.filter(pc.match_substring_regex(rooted, ABSOLUTE))
    if not len(rooted):
        return {}
    paths: list[str] = rooted.unique().to_pylist()
    only_paths = field.name != "text" and len(rooted) == pc.sum(pc.not_equal(texts, "")).as_py()
    tops = {"/".join(path.split("/")[:3]) for path in paths}
    local = types.has_role(field, types.PATH) or (only_paths and any(map(os.path.exists, tops)))
    short = {}
    for path in paths:
        parts = path.strip("/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        if source := next((ending for ending in endings if ending in sources()), None):
            if local or field.name == "path" or os.path.exists(path):
                short[path] = source
        elif local:
            short[path] = parts[-1]
    return short


def _replaced(value: Any, short: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_replaced(item, short) for item in value]
    if isinstance(value, dict):
        return {key: _replaced(item, short) for key, item in value.items()}
    return short.get(value, value) if isinstance(value, str) else value
