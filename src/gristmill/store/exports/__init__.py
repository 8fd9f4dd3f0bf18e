"""A dataset's rows as one file for another tool. One format a file."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from gristmill.errors import GristmillError, check_choice, find_columns
from gristmill.store.exports.job import Job
from gristmill.store.files import explaining_write_errors, replacing
from gristmill.store.view import View

# Each format's module, and its extensions.
FORMATS = {
    "parquet": ("parquet", ".parquet", ".pq"),
    "jsonl": ("json_lines", ".jsonl", ".ndjson"),
    "ctf": ("ctf", ".ctf"),
    "text": ("sentences", ".txt"),
    "npy": ("npy", ".npy"),
}
CODECS = {".gz": ("gzip", 4), ".zst": ("zstd", 3)}
COMPRESSIBLE = ("jsonl", "ctf", "text")


def export(
    view: View,
    path: str | os.PathLike[str],
    format: str | None,
    columns: str | Sequence[str] | None,
    classes: Callable[[str], list[Any]],
    tokenizer: Callable[[], Any],
) -> Path:
    if "://" in os.fspath(path):
        raise GristmillError(f"export writes a local file, not {path}. Export it here, then upload it.")
    path = Path(path).expanduser()
    codec = CODECS.get(path.suffix.lower())
    format = _format_of(Path(path.stem) if codec else path) if format is None else format
    check_choice("format", format, FORMATS)
    if codec and format not in COMPRESSIBLE:
        raise GristmillError(f"Its readers cannot open a {format} file in {path.suffix}. Leave that extension off.")
    names = [columns] if isinstance(columns, str) else columns
    chosen = None if names is None else list(dict.fromkeys(find_columns(names, view.schema.names)))
    if not (view.schema.names if chosen is None else chosen):
        raise GristmillError("There is no column to export. Build a dataset that has some, and name at least one.")
    job = Job(view, chosen, classes, tokenizer, codec and (lambda: pa.Codec(*codec)))
    target = Path(os.path.realpath(path))
    with explaining_write_errors(target.parent):
        _check_replaceable(view, target)
        target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        import_module(f"{__name__}.{FORMATS[format][0]}").write(job, file)
    return path


def _format_of(path: Path) -> str:
    for format, (_, *extensions) in FORMATS.items():
        if path.suffix.lower() in extensions:
            return format
    known = ", ".join(extension for _, extension, *_ in FORMATS.values())
    raise GristmillError(f"The name {path.name!r} tells no format. End it with one of {known}, or give format=.")


def _check_replaceable(view: View, path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise GristmillError(f"{path} is not a file, and an export is one. Give a file's name, as in out/rows.parquet.")
    if path.is_relative_to(view.folder.resolve()):
        raise GristmillError(f"{path} is in the dataset's own folder. Export to a place outside it.")
    if view.manifest.root and path.is_relative_to(root := os.path.realpath(view.manifest.root)):
        name = pa.scalar(path.relative_to(root).as_posix(), pa.large_string())
        if any(origins.names.index(name).as_py() >= 0 for origins in view.whole().origins()):
            raise GristmillError(f"The dataset was built from {path}, which would be lost. Export to another name.")
