"""A plan as a Parquet file: a row for each draw, and in the file's metadata all that was drawn from."""

import base64
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gristmill.errors import GristmillError
from gristmill.flow.hashing import HashingSink, write_stream
from gristmill.native.indexing import Ints
from gristmill.sampling.catalogue import Catalogue
from gristmill.store.files import explaining_write_errors, replacing
from gristmill.store.parquet import write_parquet

KEY = "gristmill.plan"
FORMAT_VERSION = 1


def save(
    path: Path, rows: Iterable[pa.Table], schema: pa.Schema, catalogue: Catalogue, weights: np.ndarray, **facts: Any
) -> None:
    tables = {"files": catalogue.table, "drawing": pa.table({"name": catalogue.names, "weight": weights})}
    facts |= {"format": FORMAT_VERSION, "root": catalogue.root} | {name: _text(each) for name, each in tables.items()}
    with explaining_write_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        write_parquet(rows, schema, file, {KEY: json.dumps(facts)})


def load(path: Path) -> tuple[Catalogue, np.ndarray, Ints, dict[str, Any]]:
    """The files, their weights, the file of each draw, and the other facts. The draws are read, not made again."""
    try:
        with pq.ParquetFile(path, read_dictionary=["path"]) as file:
            facts = json.loads((file.metadata.metadata or {})[KEY.encode()])
            if facts["format"] > FORMAT_VERSION:
                raise GristmillError(f"The plan {path} was saved by a later Gristmill. Upgrade Gristmill.")
            draws = file.read(["draw", "path"])
        files, drawing = _table(facts.pop("files")), _table(facts.pop("drawing"))
        chosen = pc.index_in(draws["path"], files["path"].cast(pa.string()))
    except FileNotFoundError:
        raise GristmillError(f"There is no plan at {path}. Check the path.") from None
    except (OSError, KeyError, ValueError, pa.ArrowException):
        raise GristmillError(f"{path} is damaged, or was not written by Plan.save. Save the plan again.") from None
    if chosen.null_count or not np.array_equal(draws["draw"], np.arange(facts["draws"])):
        raise GristmillError(f"The draws in {path} have been edited. Change the table of files and plan again instead.")
    catalogue = Catalogue(files, facts["root"], drawing["name"].to_pylist())
    return catalogue, drawing["weight"].to_numpy(), chosen.to_numpy().astype(np.int64), facts


def _text(table: pa.Table) -> str:
    write_stream(HashingSink(sink := io.BytesIO()), table, "zstd")
    return base64.b64encode(sink.getvalue()).decode()


def _table(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()
