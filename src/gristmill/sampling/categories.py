"""Which categories each file is in, from a column of single values, of lists, or of lists written as text."""

import ast
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow import types
from gristmill.native.indexing import Ints

ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?(?:0|[1-9]\d*)\b"""
WRITTEN_LIST = re.compile(rf"[\[({{]\s*(?:(?:{ITEM})[,\s]*)*[\])}}]")  # As JSON, pandas and NumPy write them.


class Membership(NamedTuple):
    categories: list[Any]  # Sorted. None, for the files without one, comes last.
    file: Ints  # These two hold an item for each pair of a file and a category that it is in.
    category: Ints
    separator: str  # What the column's texts were split at, if anything.

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """For each category, the sum of its files' amounts."""
        return np.bincount(self.category, amounts[self.file], len(self.categories))


def with_lists_parsed(table: pa.Table) -> pa.Table:
    """A CSV file cannot hold a list, only its text."""
    for place, field in enumerate(table.schema):
        if pa.types.is_large_string(field.type):
            texts = [(text or "").strip() for text in table[place].to_pylist()]
            if any(texts) and all(not text or WRITTEN_LIST.fullmatch(text) for text in texts):
                lists = [[ast.literal_eval(item) for item in re.findall(ITEM, text)] for text in texts]
                if len({type(item) for items in lists for item in items}) == 1:
                    column = pa.array(lists)
                    table = table.set_column(place, field.name, column.cast(types.stored_type(column.type)))
    return table


def membership(table: pa.Table, column: str, separator: str | None = None) -> Membership:
    kind, values = table[column].type, table[column].to_pylist()
    if pa.types.is_nested(kind.value_type if types.is_list(kind) else kind):
        raise GristmillError(
            f"The column {column!r} holds {types.type_name(kind)}. Categories are single values, or lists of them."
        )
    if not pa.types.is_large_string(kind):
        separator = ""
    elif separator is None:
        separator = _separator_of({value for value in values if value})
    if not types.is_list(kind):
        values = [value.split(separator) if value and separator else [value] for value in values]
    members = [set(map(_category, items or ())) - {None} or {None} for items in values]
    found = set().union(*members)
    categories = sorted(found - {None}) + [None] * (None in found)
    codes = {category: code for code, category in enumerate(categories)}
    file = np.arange(len(members)).repeat([len(each) for each in members])
    category = np.array([code for each in members for code in sorted(codes[item] for item in each)])
    return Membership(categories, file, category, separator)


def _category(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip() or None
    return value if value == value else None


def _separator_of(texts: set[str]) -> str:
    """A comma may belong to a name, as in "Paris, France". It parts a list only if some part can stand anywhere."""
    for mark in ";|\n":
        if any(mark in text for text in texts):
            return mark
    lists = [[part.strip() for part in text.split(",")] for text in texts]
    firsts = {parts[0] for parts in lists}
    later = {part for parts in lists for part in parts[1:]}
    alone = {parts[0] for parts in lists if len(parts) == 1}
    return "," if firsts & later or any(len(parts) > 1 and parts[0] in alone for parts in lists) else ""
