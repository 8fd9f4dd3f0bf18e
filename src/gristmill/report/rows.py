"""Rows as text for a terminal."""

from typing import Any

import numpy as np

from gristmill.dataset import Dataset

LONGEST_VALUE = 300


def value_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        text = " ".join(np.array2string(value, threshold=20, separator=", ").split())
        return f"{value.dtype}{list(value.shape)} {text}"[:LONGEST_VALUE]
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    size = f" ({len(value):,} in all)" if isinstance(value, str | list) else ""
    text = repr(value[:LONGEST_VALUE]) if size else str(value)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}...{size}"


def rows_text(dataset: Dataset, count: int) -> str:
    lines = []
    for index in range(min(count, len(dataset))):
        lines.append(f"Row {index}, from {dataset.origin(index)}")
        for name, value in dataset[index].items():
            lines.append(f"  {name}: {value_text(value)}")
            if name == "input_ids" and value is not None and dataset.tokenizer is not None:
                lines.append(f"  decoded: {value_text(dataset.tokenizer.decode(value[:10_000]))}")
    return "\n".join(lines)
