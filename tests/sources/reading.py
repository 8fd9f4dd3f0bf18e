"""Short ways to write a file and to read it back."""

import csv
import io
from pathlib import Path

import pytest

import gristmill as gm


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_all(files, folder="in"):
    for name, content in files.items():
        write(f"{folder}/{name}", content)
    return folder


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def built(paths, on_error="raise", **options):
    return gm.read(paths, **options).build(on_error=on_error, quiet=True)


def columns(paths, /, **options):
    return built(paths, **options).to_arrow().to_pydict()


def same(one, other):
    """Unlike ==, this tells 1 from 1.0 and True, and matches NaN."""
    assert repr(one) == repr(other)


def origins(dataset):
    return [str(dataset.origin(row)) for row in range(len(dataset))]


def failed(dataset):
    return [(failure["path"], failure["record"]) for failure in dataset.failures.to_pylist()]


def refusal(paths, /, **options):
    with pytest.raises(gm.GristmillError) as caught:
        built(paths, **options)
    return str(caught.value)


def shard_count(dataset):
    return len(dataset._view.manifest.shards)
