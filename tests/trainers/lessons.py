"""Tasks that a tiny model learns in a second."""

import numpy as np
import pyarrow as pa

from tests.loader.stored import store

VOCAB = 32
ROWS = 101


def clusters():
    rng = np.random.default_rng(0)
    kind = np.arange(150) // 50
    points = np.eye(3)[kind] * 3 + rng.normal(size=(150, 3)) / 2
    return store({**dict(zip("abc", points.T, strict=True)), "kind": np.array(["x", "y", "z"])[kind]}, cuts=[70])


def labelled_tokens():
    """A row's first id tells its label, and the next two spell its number."""
    rows = [[20 + row % 2, 1 + row // 11, 1 + row % 11, *[22] * (row % 5)] for row in range(ROWS)]
    labels = ["odd" if row % 2 else "even" for row in range(ROWS)]
    return store({"input_ids": pa.array(rows, pa.large_list(pa.uint8())), "label": labels}, cuts=[40], pad_id=0)


def row_numbers(input_ids):
    return ((input_ids[:, 1] - 1) * 11 + input_ids[:, 2] - 1).tolist()


def counting():
    rows = [list(range(2 + row % 9, VOCAB)) for row in range(60)]
    return store({"input_ids": pa.array(rows, pa.large_list(pa.uint8()))}, separator_id=1)


def falls(losses):
    return np.mean(losses[-3:]) < np.mean(losses[:3]) / 2
