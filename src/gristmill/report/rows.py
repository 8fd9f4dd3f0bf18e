"""The first rows as text for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gristmill.dataset import Dataset
from gristmill.errors import GristmillError
from gristmill.report.wording import one_line, shortened
from gristmill.store.tokens import IDS

if TYPE_CHECKING:
    from gristmill.sampling.plans import Plan

LONGEST_VALUE = 300


def value_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        text = " ".join(np.array2string(value, threshold=20, separator=", ").split())
        return shortened(f"{value.dtype}{list(value.shape)} {text}", LONGEST_VALUE)
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    size = f" ({len(value):,} in all)" if isinstance(value, str | list) else ""
    text = repr(value[:LONGEST_VALUE]) if size else str(value)
    return text if len(text) <= LONGEST_VALUE else shortened(text, LONGEST_VALUE) + size


def row_lines(dataset: Dataset, count: int) -> Iterator[str]:
    for index in range(min(count, len(dataset))):
        yield one_line(f"Row {index}, from {dataset.origin(index)}")
        for name, value in dataset[index].items():
            yield one_line(f"  {name}: {value_text(value)}")
            if name == IDS and value is not None and dataset.tokenizer is not None:
                yield one_line(f"  decoded: {_decoded(dataset.tokenizer, value)}")


def _decoded(tokenizer: Any, ids: Any) -> str:
    try:
        text = repr(tokenizer.decode(ids[:LONGEST_VALUE]))
    except GristmillError as error:  # A later step has changed the ids, which is what one looks here to find out.
        return f"({error})"
    return shortened(text + "..." * (len(ids) > LONGEST_VALUE), LONGEST_VALUE)


def draw_lines(plan: "Plan", count: int) -> Iterator[str]:
    for row in plan._rows(0, count).to_pylist():
        yield f"Draw {row.pop('draw')}"
        yield from (one_line(f"  {name}: {value_text(value)}") for name, value in row.items())
