"""Awkward shapes, each beside the best peer or a plain loop. Each contender is timed on its second go."""

import base64
import contextlib
import functools
import gzip
import io
import json
import os
import tarfile
import zipfile
import zlib
from importlib import import_module

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

import gristmill as gm
from benchmarks import corpus, tables
from benchmarks.harness import Job
from benchmarks.jobs import calling, tokenizing
from benchmarks.jobs.reading import files_in

SMALL_FILES, MEMBERS, SENTENCES, CALLS = 5000, 40_000, 1_000_000, 3000


def contender(load, work, digest):
    """Only `work(loaded, new_path)` is timed."""

    def run_it(run):
        for name, clock in ("first", contextlib.nullcontext()), ("second", run):
            loaded = load()
            with clock:
                result = work(loaded, run.scratch / name)
        return digest(result)

    return run_it


def job(name, load, ours, peer_name, peer, digest, load_for_peer=None):
    peers = {peer_name: contender(load_for_peer or load, peer, digest)}
    return Job(f"width/{name}", contender(load, ours, digest), peers, load, agree, warm_up=False)


def agree(ours, theirs):
    return np.isclose(ours, theirs) if isinstance(ours, float) else ours == theirs


def total(rows):
    """The sum of all numbers and of the lengths of all texts, but for paths."""
    table = (
        rows.to_arrow()
        if isinstance(rows, gm.Dataset)
        else rows.with_format("arrow")[:]
        if hasattr(rows, "with_format")
        else rows
    )
    sums = 0.0
    for name in set(table.column_names) - {"path"}:
        values = table[name].combine_chunks()
        while pa.types.is_nested(values.type):
            values = values.flatten()
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        sums += float(np.asarray(pc.binary_length(values) if is_text else values).sum(dtype=np.float64))
    return sums


def saved(table, path):
    """As a plain loop would: one Arrow file, synced."""
    with path.open("wb") as file:
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        file.flush()
        os.fsync(file.fileno())
    return table


def numbers(rows, columns, make="normal", **options):
    values = getattr(np.random.default_rng(0), make)(size=(columns, rows), **options)
    return pa.table({f"c{number}": column for number, column in enumerate(values)})


@functools.cache
def sentences():
    texts = [text for name in corpus.CORPORA for document in corpus.documents(name) for text in document.split(". ")]
    return texts[:SENTENCES]


TABLES = {
    "floats": lambda: numbers(1_000_000, 10),
    "pixels": lambda: numbers(30_000, 784, "integers", low=0, high=256),
    "wide": lambda: numbers(2000, 3000),
    "sentences": lambda: tables.labelled(sentences()),
    "vectors": lambda: pa.table(
        {"v": pa.FixedSizeListArray.from_arrays(numbers(128 << 16, 1)[0].chunk(0).cast("float32"), 128)}
    ),
}


@tables.made_once
def table_file(path):
    tables.save(TABLES[path.stem](), path)


@tables.made_once
def dataset(path):
    ids = path.stem == "ids"
    rows = gm.from_data(corpus.documents("prose") if ids else TABLES[path.stem]())
    (rows.tokenize(tokenizing.MODELS["bert"]) if ids else rows).build(path, quiet=True)


@tables.made_once
def small_files(path):
    path.mkdir()
    for number, text in enumerate(corpus.documents("prose")[:SMALL_FILES]):
        file, values = path / f"{number:04}{''.join(path.suffixes)}", np.random.default_rng(number).random((20, 16))
        if path.suffix == ".npy":
            np.save(file, values)
        elif path.suffix == ".h5":
            with import_module("h5py").File(file, "w") as opened:
                opened["data"] = values
        else:
            file.write_bytes(
                gzip.compress(text.encode()) if path.suffix == ".gz" else json.dumps({"text": text}, indent=1).encode()
            )


@tables.made_once
def archive(path):
    members = [(f"{n:05}.txt", text.encode()) for n, text in enumerate(corpus.documents("prose")[:MEMBERS])]
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, data in members:
                zipped.writestr(name, data)
        return
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, data in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))


def texts_in_archive(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            return pa.table({"text": [zipped.read(member).decode() for member in zipped.infolist()]})
    with tarfile.open(path) as tar:
        return pa.table({"text": [tar.extractfile(member).read().decode() for member in tar]})


def each_file(folder):
    def content(path):
        if folder.suffix == ".npy":
            return np.load(path)
        if folder.suffix == ".h5":
            with import_module("h5py").File(path) as file:
                return file["data"][:]
        with open(path, "rb") as file:
            return gzip.decompress(file.read()).decode() if folder.suffix == ".gz" else json.load(file)["text"]

    contents = list(map(content, files_in(folder)))
    return pa.table({"data": contents if isinstance(contents[0], str) else np.concatenate(contents).reshape(-1)})


def with_arrow(path):
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(
            path, pyarrow.csv.ReadOptions(block_size=(1 if path.stem in ("floats", "sentences") else 8) << 20)
        )
    return pq.read_table(path) if path.suffix == ".parquet" else pyarrow.json.read_json(path)


def reading_job(name, make, file, peer_name, peer):
    def ours(path, out):
        return gm.read(path).build(out, quiet=True)

    return job(
        f"read/{name}", lambda: make(f"width/{file}"), ours, peer_name, lambda path, out: saved(peer(path), out), total
    )


def memory_job(name, load, convert):
    def ours(data, out):
        return gm.from_data(data).build(out, quiet=True)

    return job(f"from_data/{name}", load, ours, "PyArrow", lambda data, out: saved(convert(data), out), total)


def opened(name):
    return lambda: gm.open(dataset(f"{name}.dataset"))


def step_job(name, rows, method, function):
    def ours(ds, out):
        return getattr(gm.read(ds), method)(function).build(out, quiet=True)

    def peer(processes, ds, out):
        options = {"cache_file_name": f"{out}.arrow", "batched": method == "map_batches", "num_proc": processes}
        return (ds.filter if method == "filter" else ds.map)(function, **options)

    def as_datasets():
        import_module("datasets").disable_progress_bars()
        return opened(rows)().to_hf()

    made = job(f"{method}/{name}", opened(rows), ours, "datasets", functools.partial(peer, None), total, as_datasets)
    made.peers["datasets, on all cores"] = contender(as_datasets, functools.partial(peer, os.cpu_count()), total)
    return made


def stacked(ds, _):
    loader = ds.batches(64, columns=(gm.stack(*ds.schema.names),))
    return [float(features[:, 0].sum()) for _ in range(10) for (features,) in loader]


def stacked_by_numpy(ds, _):
    matrix, draws = np.ascontiguousarray(ds.to_pandas().to_numpy(np.float32)), np.random.default_rng(0)
    orders = [draws.permutation(len(matrix)) for _ in range(10)]
    return [float(matrix[order[at : at + 64]][:, 0].sum()) for order in orders for at in range(0, len(order), 64)]


def export_job(name, suffix):
    def as_polars():
        return import_module("polars").from_arrow(opened(name)().to_arrow(), rechunk=False)

    def peer(frame, out):
        (frame.write_parquet if suffix == "parquet" else frame.write_ndjson)(out := out.with_suffix(f".{suffix}"))
        with out.open("rb") as file:
            os.fsync(file.fileno())
        return out

    def ours(ds, out):
        return ds.export(out.with_suffix(f".{suffix}"))

    return job(
        f"export/{name}.{suffix}", opened(name), ours, "Polars", peer, lambda path: total(with_arrow(path)), as_polars
    )


def call_job(model, name, call):
    def load(kind):
        calling.draw_sample()
        texts = calling.SAMPLE.read_bytes().decode().split("\n")[:CALLS]
        return kind.from_pretrained(tokenizing.MODELS[model]), [text.partition(". ")[0] for text in texts]

    def work(loaded, _):
        return call(*loaded)

    def theirs():
        return load(import_module("transformers").AutoTokenizer)

    def digest(result):
        return zlib.crc32(repr(result).encode())

    return job(f"call/{model}/{name}", lambda: load(gm.Tokenizer), work, "transformers", work, digest, theirs)


def random_bytes():
    draws = np.random.default_rng(0)
    return [base64.b64encode(draws.bytes(3000)).decode() for _ in range(2000)]


ODD_TEXTS = {
    "numbers": lambda: [
        ",".join(map("{:.4f}".format, row)) for row in np.random.default_rng(0).normal(0, 99, (20_000, 100))
    ],
    "cjk": lambda: [
        text for text in corpus.documents("multilingual") if sum("\u3040" <= c <= "\u9fff" for c in text[:200]) > 60
    ],
    "one-line": lambda: [" ".join(corpus.documents("technical"))],
    "empty": lambda: [""] * 2_000_000,
    "base64": random_bytes,
}


def odd_text_job(model, name):
    def load(make):
        tokenizing.download(model)
        encode = make()
        encode(["word"])
        return encode, ODD_TEXTS[name]()

    def ours():
        encode = functools.partial(tokenizing.ours(model).encode_batch, add_special_tokens=False)
        return lambda texts: encode(texts).values

    def nanotoken():
        encode = tokenizing.peer("nanotoken", model).backend.encode_batch
        return lambda texts: encode(texts, add_special_tokens=False)[0]

    def gigatoken():
        encode = tokenizing.peer("gigatoken", model).encode_batch
        return lambda texts: encode(texts).layout.content.data

    def work(loaded, _):
        return loaded[0](loaded[1])

    peer, digest = nanotoken if model == "bert" else gigatoken, tokenizing.digest
    return job(f"tokenize/{model}/{name}", lambda: load(ours), work, peer.__name__, work, digest, lambda: load(peer))


ONE_AT_A_TIME = {
    "ids": lambda tokenizer, texts: [tokenizer.encode(text) for text in texts],
    "offsets": lambda tokenizer, texts: [
        tokenizer(text, return_offsets_mapping=True)["offset_mapping"] for text in texts
    ],
    "word_ids": lambda tokenizer, texts: [tokenizer(text).word_ids() for text in texts],
    "tokenize": lambda tokenizer, texts: [tokenizer.tokenize(text) for text in texts],
}
TABLE_FILES = "floats.csv pixels.csv wide.csv sentences.csv floats.jsonl wide.jsonl floats.parquet wide.parquet"
JOBS = [
    *(reading_job(file, table_file, file, "PyArrow", with_arrow) for file in TABLE_FILES.split()),
    *(
        reading_job(f"small{end}", small_files, f"files{end}", "a loop", each_file)
        for end in (".npy", ".h5", ".json", ".txt.gz")
    ),
    *(reading_job(end, archive, f"texts.{end}", "a loop", texts_in_archive) for end in ("tar", "tar.gz", "zip")),
    memory_job("texts", sentences, lambda texts: pa.table({"text": texts})),
    memory_job("wide", lambda: TABLES["wide"]().to_pandas(), pa.Table.from_pandas),
    step_job("ids", "ids", "map", lambda row: {"length": len(row["input_ids"])}),
    step_job("ids", "ids", "filter", lambda row: len(row["input_ids"]) > 400),
    step_job("sentences", "sentences", "filter", lambda row: row["label"] == 1),
    step_job("sentences", "sentences", "map_batches", lambda batch: {"text": [text.lower() for text in batch["text"]]}),
    step_job("wide", "wide", "map_batches", lambda batch: {"sum": np.add(batch["c0"], batch["c1"])}),
    *(
        job(f"stack/{name}", opened(name), stacked, "NumPy", stacked_by_numpy, lambda sums: sum(sums) + len(sums))
        for name in ("pixels", "wide")
    ),
    *(export_job(name, suffix) for name in ("vectors", "wide") for suffix in ("jsonl", "parquet")),
    *(call_job(model, *call) for model in ("bert", "gpt2", "xlm-r", "t5") for call in ONE_AT_A_TIME.items()),
    *(odd_text_job(model, name) for model in ("bert", "gpt2") for name in ODD_TEXTS),
]
