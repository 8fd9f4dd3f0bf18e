"""Whatever holds the user's texts, as spans that kernels read in place."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gristmill.errors import GristmillError
from gristmill.native import strings
from gristmill.native.jit import kernel
from gristmill.native.strings import COPY_SLACK, ENCODING, LENGTH, Spans, copy_utf8, most_utf8_bytes


class Texts(NamedTuple):
    spans: Spans
    owner: object  # Keeps alive the memory that the spans point into.


def as_texts(data: Any) -> Texts:
    """From a str, an iterable of them, or a NumPy, pandas, Polars or Arrow column. A missing value is an empty text."""
    if isinstance(data, list | tuple):
        return _from_objects(list(data))
    if isinstance(data, Texts):
        return data
    if isinstance(data, str):
        return _from_objects([data])
    is_table = hasattr(data, "columns") or getattr(data, "ndim", 1) != 1
    if is_table or isinstance(data, bytes | Mapping | Set) or not isinstance(data, Iterable):
        raise GristmillError(f"Cannot tokenize this {type(data).__name__}. Pass a str, or one list or column of str.")
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return _from_objects(data.tolist())  # type: ignore[attr-defined]
    if any(hasattr(data, method) for method in ("__arrow_c_stream__", "__arrow_c_array__", "__arrow_array__")):
        return _from_arrow(data)
    return _from_objects(list(data))


def to_arrow(texts: Texts) -> Any:
    """A copy as one large_string array without nulls."""
    import pyarrow as pa

    data, offsets = to_utf8(texts.spans)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]]))


def to_utf8(spans: Spans, slack: int = COPY_SLACK) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """End to end, and their offsets."""
    data, offsets = np.empty(_most_bytes(spans) + slack, np.uint8), np.zeros(len(spans) + 1, np.int64)
    copy_rows(spans, data, offsets)
    return data, offsets


@kernel
def _most_bytes(spans: Spans) -> int:
    total = 0
    for row in range(len(spans)):
        total += most_utf8_bytes(spans, row, spans[row, LENGTH])
    return total


@kernel
def copy_rows(spans: Spans, data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
    for row in range(len(spans)):
        offsets[row + 1] = copy_utf8(spans, row, 0, spans[row, LENGTH], data, offsets[row])


def _from_objects(items: list[Any]) -> Texts:
    spans, others = strings.spans_of_list(items)
    if others:
        for row in np.flatnonzero(spans[:, ENCODING] == strings.NOT_A_STRING).tolist():
            if not is_missing(items[row]):
                raise GristmillError(
                    f"Text {row} is of type {type(items[row]).__name__}, not str. "
                    "Convert it to str, or use None for an empty text."
                )
            spans[row, ENCODING] = strings.UTF8
    return Texts(spans, items)


def is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating):
        return bool(np.isnan(item))
    return item is None or type(item).__name__ == "NAType"


def _from_arrow(data: Any) -> Texts:
    import pyarrow as pa

    try:
        if not isinstance(data, pa.Array | pa.ChunkedArray):
            data = pa.chunked_array(data) if hasattr(data, "__arrow_c_stream__") else pa.array(data)
    except UnicodeEncodeError:  # A lone surrogate, in a pandas column of Python strings.
        return _from_objects(list(data))
    chunks = [_plain_strings(chunk) for chunk in (data.chunks if isinstance(data, pa.ChunkedArray) else [data])]
    return Texts(np.concatenate([np.empty((0, 3), np.int64), *map(strings.spans_of_arrow, chunks)]), chunks)


def _plain_strings(chunk: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(chunk.type):
        return _plain_strings(chunk.dictionary).take(chunk.indices)
    if chunk.type in (pa.string(), pa.large_string()):
        return chunk
    if chunk.type == pa.string_view():
        return chunk.cast(pa.large_string())
    if chunk.null_count == len(chunk):
        return pa.nulls(len(chunk), pa.large_string())
    raise GristmillError(f"Cannot tokenize a column of type {chunk.type}. Pass a column of strings.")
