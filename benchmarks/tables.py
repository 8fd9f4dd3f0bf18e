"""The tables that the reading jobs take, each made once under DATA."""

import gzip
import json
from functools import wraps

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import corpus
from benchmarks.harness import DATA

FOLDER = DATA / "reading"
DENSE_ROWS, DENSE_WIDTH = 80_000, 100
SPARSE_ROWS, SPARSE_WIDTH, SPARSE_SIZE = 200_000, 25, 100_000
WIDE_ROWS, WIDE_COLUMNS = 1000, 10_000
SMALL_TABLES, ROWS_IN_EACH = 2000, 5


def made_once(make):
    @wraps(make)
    def path(name):
        if not (FOLDER / name).exists():
            with corpus.drafting(FOLDER / name) as draft:
                make(draft)
        return FOLDER / name

    return path


def save(table, path):
    """As the extension says."""
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    elif path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())
        with gzip.open(path, "wb", 6) if path.suffix == ".gz" else path.open("wb") as file:
            file.write("".join(lines).encode())


def labelled(texts):
    return pa.table({"id": range(len(texts)), "text": texts, "label": [len(text) % 2 for text in texts]})


@made_once
def prose(path):
    """A name that starts with "few" gets ten rows."""
    texts = corpus.documents("prose")
    save(labelled(texts[:10] if path.name.startswith("few") else texts), path)


@made_once
def small_tables(path):
    path.mkdir()
    table = labelled(corpus.documents("prose")[: SMALL_TABLES * ROWS_IN_EACH])
    for number in range(SMALL_TABLES):
        save(table.slice(number * ROWS_IN_EACH, ROWS_IN_EACH), path / f"{number:04}{path.suffix}")


@made_once
def one_line(path):
    path.write_bytes(corpus.path("prose").read_bytes().replace(b"\n", b" "))


@made_once
def wide(path):
    values = np.random.default_rng(0).integers(0, 1000, (WIDE_COLUMNS, WIDE_ROWS))
    save(pa.table({f"c{number}": column for number, column in enumerate(values)}), path)


@made_once
def numbers(path):
    """The same digits as CNTK text or as CSV."""
    rng, is_csv = np.random.default_rng(0), path.suffix == ".csv"
    if path.stem == "dense":
        rows = rng.normal(size=(DENSE_ROWS, DENSE_WIDTH))
        cells = ["%.6f"] * DENSE_WIDTH
    else:
        rows = rng.random((SPARSE_ROWS, 2 * SPARSE_WIDTH))
        rows[:, ::2] = np.sort(rng.integers(SPARSE_SIZE, size=(SPARSE_ROWS, SPARSE_WIDTH)))
        cells = ["%d,%.6f" if is_csv else "%d:%.6f"] * SPARSE_WIDTH
    form = ",".join([*cells, "%d"]) if is_csv else f"|x {' '.join(cells)} |y %d"
    np.savetxt(path, np.column_stack([rows, rng.integers(10, size=len(rows))]), form)
