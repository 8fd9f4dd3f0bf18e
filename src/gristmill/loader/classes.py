"""Labels as class numbers and as one-hot vectors."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gristmill.errors import GristmillError, check_count
from gristmill.flow.arrays import list_lengths
from gristmill.flow.types import is_list, type_name
from gristmill.loader.outputs import Column, Dense, Rows, field_of
from gristmill.native.indexing import Array
from gristmill.store.view import View

CLASSES_SHOWN = 10


def class_ids(column: str, classes: Any = None) -> Column:
    """Each row's class as an int64 from 0.

    Classes are the whole dataset's values, sorted, even in a split. To fix them, give `classes` a list, a mapping
    from value to number, or the training set.
    """
    return Column(column, functools.partial(_ClassIds, column, _numbering(column, classes)))


def one_hot(column: str, classes: Any = None) -> Column:
    """Each row's class as a float32 vector. A list of labels gives a one for each. `classes` is as in `class_ids`."""
    return Column(column, functools.partial(_OneHot, column, _numbering(column, classes)))


def classes_of(view: View, column: str) -> list[Any]:
    kind = _label_type(view, column)
    found = pa.array([], kind)
    pending: list[pa.Array] = []
    for table in view.whole().tables([column]):
        pending.append(pc.unique(pc.list_flatten(table[0]) if is_list(table[0].type) else table[0]))
        if sum(map(len, pending)) > len(found):
            found, pending = pc.unique(pa.chunked_array([found, *pending])), []
    values = pc.unique(pa.chunked_array([found, *pending])).to_pylist()
    return sorted(value for value in values if value is not None and value == value)


def _label_type(view: View, column: str) -> pa.DataType:
    stored = field_of(view, column).type
    kind = stored.value_type if is_list(stored) else stored
    if pa.types.is_nested(kind):
        raise GristmillError(f"The column {column!r} holds {type_name(stored)}, not labels. Make labels with .map.")
    return kind


def _numbering(column: str, classes: Any) -> dict[Any, int] | None:
    if classes is None:
        return None
    if isinstance(classes, Mapping):
        return {value: check_count(f"The class of {value!r}", number, 0) for value, number in classes.items()}
    if callable(getattr(classes, "classes", None)):
        classes = classes.classes(column)
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise GristmillError(f"classes must be a list, a mapping or a dataset, not {classes!r}.")
    values = list(classes)
    if len(set(values)) < len(values):
        raise GristmillError(f"classes lists {max(values, key=values.count)!r} twice. List each class once.")
    return {value: number for number, value in enumerate(values)}


class _Labels(Dense):
    class_count: int

    def __init__(self, column: str, numbering: dict[Any, int] | None, view: View) -> None:
        _label_type(view, column)
        if numbering is None:
            numbering = {value: number for number, value in enumerate(classes_of(view, column))}
        self.columns, self._numbering = [column], numbering
        self._several = is_list(view.schema.field(column).type)
        self.class_count = max(numbering.values(), default=-1) + 1

    def numbers(self, rows: Rows) -> tuple[Array, Array]:
        """The row and the class of each label."""
        labels, owners = rows.complete(self.columns[0]), np.arange(len(rows.group))
        if self._several:
            labels, owners = labels.flatten(), owners.repeat(list_lengths(labels))
        encoded = labels.dictionary_encode()
        known = [self._numbering.get(value, -1) for value in encoded.dictionary.to_pylist()]
        numbers = np.array(known, np.int64)[encoded.indices.to_numpy()]
        if -1 in known:
            first = int(numbers.argmin())
            shown = ", ".join(map(repr, list(self._numbering)[:CLASSES_SHOWN]))
            rows.refuse(
                int(owners[first]),
                f"has {labels[first].as_py()!r} in the column {self.columns[0]!r}, which is not one of the "
                f"{len(self._numbering):,} classes ({shown}{', ...' * (len(self._numbering) > CLASSES_SHOWN)})",
                "Add it to classes=, or .filter it out.",
            )
        return owners, numbers


class _ClassIds(_Labels):
    row_bytes = 8

    def __init__(self, column: str, numbering: dict[Any, int] | None, view: View) -> None:
        if is_list(field_of(view, column).type):
            raise GristmillError(f"The column {column!r} holds several labels in a row. Use gm.one_hot for it.")
        super().__init__(column, numbering, view)

    def array(self, rows: Rows) -> Array:
        return self.numbers(rows)[1]


class _OneHot(_Labels):
    def __init__(self, column: str, numbering: dict[Any, int] | None, view: View) -> None:
        super().__init__(column, numbering, view)
        self.row_bytes = 4 * self.class_count

    def array(self, rows: Rows) -> Array:
        out = rows.group.empty((len(rows.group), self.class_count), np.float32)
        out.fill(0)
        out[self.numbers(rows)] = 1
        return out
