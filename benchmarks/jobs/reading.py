"""Files to a dataset. Each contender loads its tokenizer and does the job on a few rows before the clock starts."""

import itertools
import os
import zlib
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks import corpus, slow_share, tables
from benchmarks.harness import Job
from benchmarks.jobs import tokenizing

SLOW_FILES, SHARE_OF_SLOW_FILES = 10_000, 100


def build(run, source, few, tokenize=True, **options):
    import gristmill as gm

    tokenizer = tokenizing.ours("bert") if tokenize else None

    def to_dataset(path, name):
        pipeline = gm.read(path, **options)
        return (pipeline.tokenize(tokenizer) if tokenize else pipeline).build(run.scratch / name, quiet=True)

    to_dataset(few, "few")
    with run:
        return to_dataset(source, "out")


def digest(chunks):
    values = lengths = 0
    for ids in chunks:
        values = zlib.crc32(np.asarray(ids.flatten(), np.int64), values)
        lengths = zlib.crc32(np.asarray(ids.value_lengths(), np.int64), lengths)
    return values, lengths


def ids_of(dataset):
    return digest(dataset.to_arrow()["input_ids"].chunks)


def ragged(values, offsets):
    return digest([pa.LargeListArray.from_arrays(offsets, values)])


def files_in(folder):
    return [f"{folder}/{name}" for name in sorted(os.listdir(folder))]


def with_datasets(run, kind, files, few, **options):
    """Load, then map on all cores."""
    import datasets
    import tokenizers

    datasets.disable_progress_bars()
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizing.tokenizer_file("bert")))

    def encode(batch):
        return {"input_ids": [encoding.ids for encoding in tokenizer.encode_batch_fast(batch["text"])]}

    def to_dataset(paths, processes):
        loaded = datasets.load_dataset(kind, data_files=paths, split="train", cache_dir=run.scratch, **options)
        return loaded.map(encode, batched=True, num_proc=processes, remove_columns="text")

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    to_dataset(few, None)
    with run:
        mapped = to_dataset(files, os.cpu_count())
    return digest(mapped.data["input_ids"].chunks)


def tiny_ours(count, run):
    return ids_of(build(run, corpus.tiny_files(count), corpus.tiny_files(10)))


def tiny_nanotoken(count, run):
    encode = tokenizing.peer("nanotoken", "bert").backend.encode_files
    encode(files_in(corpus.tiny_files(10)))
    with run:
        ids = encode(files_in(corpus.tiny_files(count)))
    return ragged(*ids)


def tiny_datasets(count, run):
    files, few = files_in(corpus.tiny_files(count)), files_in(corpus.tiny_files(10))
    return with_datasets(run, "text", files, few, sample_by="document")


def rerun_ours(count, run):
    """The first build is kept under DATA."""
    import gristmill as gm

    tokenizer, built = tokenizing.ours("bert"), tables.FOLDER / f"built-{count}"
    for _ in range(2):
        gm.read(corpus.tiny_files(10)).tokenize(tokenizer).build(run.scratch / "few", quiet=True)
    with run:
        return len(gm.read(corpus.tiny_files(count)).tokenize(tokenizer).build(built, quiet=True))


def rerun_walk(count, run):
    with run, os.scandir(corpus.tiny_files(count)) as entries:
        return sum(entry.stat().st_mtime_ns > 0 for entry in entries)


def slow_ours(run):
    with slow_share.mounted(corpus.tiny_files(SLOW_FILES), run.scratch / "mount") as share:
        texts = build(run, share, corpus.tiny_files(10), tokenize=False).to_arrow()["text"].to_pylist()
    return len(texts), zlib.crc32("".join(texts[:SHARE_OF_SLOW_FILES]).encode())


def slow_loop(run):
    """The listing is not timed, since it could not be scaled."""
    run.share, texts = SHARE_OF_SLOW_FILES / SLOW_FILES, []
    with slow_share.mounted(corpus.tiny_files(SLOW_FILES), run.scratch / "mount") as share:
        paths = files_in(share)
        with run:
            for path in paths[:SHARE_OF_SLOW_FILES]:
                descriptor = os.open(path, os.O_RDONLY)
                texts.append(os.read(descriptor, 1 << 16))
                os.close(descriptor)
    return len(paths), zlib.crc32(b"".join(texts))


def arrow_read(path, **options):
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(**options))
    return pq.read_table(path) if path.suffix == ".parquet" else pyarrow.json.read_json(path)


def table_ours(suffix, run):
    return ids_of(build(run, tables.prose(f"all.{suffix}"), tables.prose(f"few.{suffix}")))


def table_arrow_and_text(suffix, run):
    arrow_read(tables.prose(f"few.{suffix}"))
    dataset = build(run, corpus.path("prose"), corpus.tiny_files(10) / "0000000.out")
    with run:
        arrow_read(tables.prose(f"all.{suffix}"))
    return ids_of(dataset)


def table_datasets(suffix, run):
    whole, few = (str(tables.prose(f"{part}.{suffix}")) for part in ("all", "few"))
    return with_datasets(run, suffix if suffix in ("csv", "parquet") else "json", whole, few)


def total(columns):
    """The sum of all numbers, however they are nested."""
    if hasattr(columns, "type") and not pa.types.is_nested(columns.type):
        return float(np.asarray(columns).sum(dtype=np.float64))
    if hasattr(columns, "flatten") and not isinstance(columns, pa.ChunkedArray):
        return total(columns.flatten())
    return sum(map(total, getattr(columns, "chunks", columns)))


def numbers_ours(source, run):
    few = run.scratch / f"few{source().suffix}"
    with source().open("rb") as file:
        few.write_bytes(b"".join(itertools.islice(file, 2)))
    options = {"header": False} if source().name in ("dense.csv", "sparse.csv") else {}
    return total(build(run, source(), few, tokenize=False, **options).to_arrow().columns)


def numbers_arrow(source, run):
    pyarrow.csv.read_csv(pa.BufferReader(b"a\n1.5\n"))
    wide = source().stem == "wide"
    with run:
        table = arrow_read(source(), autogenerate_column_names=not wide, block_size=(8 if wide else 1) << 20)
    return total(table.columns)


def small_tables_ours(suffix, run):
    folder = tables.small_tables(f"small.{suffix}")
    return total([build(run, folder, files_in(folder)[:3], tokenize=False).to_arrow()["id"]])


def small_tables_arrow(suffix, run):
    import pyarrow.dataset

    folder, kind = tables.small_tables(f"small.{suffix}"), suffix.replace("jsonl", "json")
    pyarrow.dataset.dataset(files_in(folder)[:3], format=kind).to_table()
    with run:
        table = pyarrow.dataset.dataset(folder, format=kind).to_table()
    return total([table["id"]])


def one_line_ours(run):
    return build(run, tables.one_line("line.txt"), corpus.tiny_files(10) / "0000000.out").num_tokens


def job(name, ours, peers, argument, *inputs, **options):
    def prepare():
        tokenizing.download("bert")
        for make in (partial(corpus.tiny_files, 10), *inputs):
            make()

    bound = {peer: partial(contender, argument) for peer, contender in peers.items()}
    return Job(f"read/{name}", partial(ours, argument), bound, prepare, **options)


def tiny_job(name, count, ours, peers, **options):
    return job(name, ours, peers, count, partial(corpus.tiny_files, count), amount=lambda: (count, "files"), **options)


def table_job(suffix):
    peers = {"PyArrow + our plain text": table_arrow_and_text, "datasets": table_datasets}
    inputs = [partial(tables.prose, f"{part}.{suffix}") for part in ("all", "few")]
    return job(f"table/{suffix}", table_ours, peers, suffix, *inputs, amount=partial(corpus.megabytes, "prose"))


def numbers_job(name, source, as_csv):
    return Job(
        f"read/numbers/{name}",
        partial(numbers_ours, source),
        {"PyArrow's read of CSV": partial(numbers_arrow, as_csv)},
        lambda: (source(), as_csv()),
        partial(np.isclose, rtol=1e-6),
        lambda: (source().stat().st_size / 1e6, "MB"),
    )


def small_tables_job(suffix):
    make, peers = partial(tables.small_tables, f"small.{suffix}"), {"PyArrow's read": small_tables_arrow}
    return job(
        f"small-tables/{suffix}", small_tables_ours, peers, suffix, make, amount=lambda: (tables.SMALL_TABLES, "files")
    )


JOBS = [
    tiny_job("tiny/60000", 60_000, tiny_ours, {"nanotoken": tiny_nanotoken, "datasets": tiny_datasets}),
    tiny_job("tiny/300000", 300_000, tiny_ours, {}),
    tiny_job("tiny/1500000", 1_500_000, tiny_ours, {}, memory=True),
    tiny_job("rerun", 1_500_000, rerun_ours, {"scandir and stat": rerun_walk}),
    Job(
        "read/slow-share",
        slow_ours,
        {"serial loop": slow_loop},
        partial(corpus.tiny_files, SLOW_FILES),
        amount=lambda: (SLOW_FILES, "files"),
    ),
    *map(table_job, ("csv", "jsonl", "parquet", "jsonl.gz")),
    *(
        numbers_job(name, partial(tables.numbers, name), partial(tables.numbers, name.replace("ctf", "csv")))
        for name in ("dense.ctf", "sparse.ctf", "dense.csv")
    ),
    numbers_job("wide.csv", *[partial(tables.wide, "wide.csv")] * 2),
    *map(small_tables_job, ("csv", "jsonl", "parquet")),
    Job(
        "read/one-line",
        one_line_ours,
        {},
        partial(tables.one_line, "line.txt"),
        amount=partial(corpus.megabytes, "prose"),
        memory=True,
    ),
]
