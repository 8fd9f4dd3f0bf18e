"""A dataset to one file. Every contender starts from the same mapped shards, and its file is synced to the disk."""

import json
import os
import zlib

import numpy as np

from benchmarks import corpus
from benchmarks.harness import Job
from benchmarks.jobs import feeding

WORDS, TEXTS = feeding.FOLDER / "words", feeding.FOLDER / "texts"
IDS = feeding.FOLDER / "text"


def build():
    import gristmill as gm

    feeding.build_tokens("text")
    if not (WORDS / "gristmill.json").exists():
        texts = gm.from_data([text for part in corpus.CORPORA for text in corpus.documents(part)])
        gm.read(texts.build(TEXTS, quiet=True).path).tokenize(gm.Words()).build(WORDS, quiet=True)


def contender(folder, name, load, write, digest):
    """`load(ds)` is not timed. A run on a few rows comes first, for imports and kernels."""

    def run_it(run):
        import gristmill as gm

        ds, path = gm.open(folder), run.scratch / name
        write(load(ds.split(10)[1]), path)
        path.unlink()
        rows = load(ds)
        with run:
            write(rows, path)
            with path.open("rb") as file:
                os.fsync(file.fileno())
        return digest(path)

    return run_it


def some_records(path):
    lines = path.read_bytes().split(b"\n")
    return [len(lines), zlib.crc32(repr([json.loads(line) for line in lines[:-1:50]]).encode())]


def without_line_breaks(path):
    """`sentences` divides the longest rows."""
    return zlib.crc32(path.read_bytes().replace(b"\n", b" "))


def parquet_sums(path):
    import pyarrow.parquet as pq

    ids = pq.read_table(path)["input_ids"]
    return [len(ids), sum(int(chunk.flatten().to_numpy().sum(dtype=np.int64)) for chunk in ids.chunks)]


def as_polars(ds):
    import polars

    return polars.from_arrow(ds.to_arrow(), rechunk=False)


def with_pyarrow(table, path):
    import pyarrow.parquet as pq

    pq.write_table(table, path, compression="zstd")


def line_by_line(ds, path):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(" ".join(words) + "\n" for words in ds.sentences())


def job(name, folder, file, digest, peers):
    def made(load, write):
        return contender(folder, file, load, write, digest)

    ours = made(lambda ds: ds, lambda ds, path: ds.export(path))
    return Job(name, ours, {peer: made(*steps) for peer, steps in peers.items()}, build, warm_up=False)


JSON_PEERS = {"polars": (as_polars, lambda frame, path: frame.write_ndjson(path))}
PARQUET_PEERS = {
    "pyarrow": (lambda ds: ds.to_arrow(), with_pyarrow),
    "polars": (as_polars, lambda frame, path: frame.write_parquet(path)),
}
JOBS = [
    job("export-ids-jsonl", IDS, "rows.jsonl", some_records, JSON_PEERS),
    job("export-text-jsonl", TEXTS, "rows.jsonl", some_records, JSON_PEERS),
    job("export-ids-parquet", IDS, "rows.parquet", parquet_sums, PARQUET_PEERS),
    job(
        "export-words",
        WORDS,
        "rows.txt",
        without_line_breaks,
        {"a loop over sentences()": (lambda ds: ds, line_by_line)},
    ),
]
