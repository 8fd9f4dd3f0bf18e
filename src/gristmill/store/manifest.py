"""`gristmill.json`, the list of what a finished dataset consists of."""

import base64
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.flow.types import type_name

FORMAT_VERSION = 1
MANIFEST = "gristmill.json"
PRIVATE = ".gristmill"
SHARDS = "shards"


class NewerFormatError(GristmillError):
    pass


@dataclass(frozen=True)
class Entry:
    file: str  # Relative to the dataset's folder.
    rows: int
    size: int
    checksum: str
    counts: dict[str, int]
    values: dict[str, int]
    failures: int
    first: int  # Added to the record numbers of the shard's origins.


@dataclass(frozen=True)
class Manifest:
    schema: pa.Schema
    source: str
    root: str | None
    steps: list[dict[str, Any]]
    counts: dict[str, int]
    attachments: dict[str, str]  # The file for each name, such as "tokenizer".
    shards: list[Entry]
    build: dict[str, Any]  # What only the next build needs.

    @property
    def identity(self) -> str:
        """The same for two datasets exactly when they have the same shards in the same order."""
        return key_of([entry.checksum for entry in self.shards])

    def to_json(self) -> str:
        body = {
            "format": FORMAT_VERSION,
            "columns": {field.name: type_name(field.type) for field in self.schema},
            **vars(self),
            "schema": base64.b64encode(self.schema.serialize()).decode(),
            "shards": [asdict(entry) for entry in self.shards],
        }
        return json.dumps({**body, "checksum": _checksum(body)}, indent=1)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            body = json.loads((folder / MANIFEST).read_bytes())
            if (version := body["format"]) > FORMAT_VERSION:
                raise NewerFormatError(
                    f"The dataset {folder} has format version {version}, and this Gristmill reads up to "
                    f"{FORMAT_VERSION}. Upgrade Gristmill."
                )
            if body.pop("checksum") != _checksum(body):
                raise ValueError("its checksum does not match")
            del body["format"], body["columns"]
            body["schema"] = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(body["schema"])))
            body["shards"] = [Entry(**entry) for entry in body["shards"]]
            return cls(**body)
        except (FileNotFoundError, NotADirectoryError):
            raise GristmillError(_why_absent(folder)) from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise GristmillError(
                f"The manifest {folder / MANIFEST} is damaged or unreadable ({error}). Run the build again: "
                "it writes a new one, and reuses the shards."
            ) from None


def _checksum(body: dict[str, Any]) -> str:
    return key_of(json.dumps(body).encode())


def _why_absent(folder: Path) -> str:
    if (folder / PRIVATE).is_dir():
        return f"The dataset {folder} is unfinished. Run the same build again, and it resumes where it stopped."
    if not folder.exists():
        return f"There is no dataset at {folder}: the path does not exist. Check it, or build the dataset first."
    return f"{folder} is not a dataset: it has no {MANIFEST}. To make one from it, use gm.read or `gristmill build`."
