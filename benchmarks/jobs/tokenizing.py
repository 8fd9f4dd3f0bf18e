"""Texts in memory to ids. Each contender loads its tokenizer and encodes one word before the clock starts."""

import functools
import random
import subprocess
import venv
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import corpus
from benchmarks.harness import DATA, Job

MODELS = {
    "bert": "google-bert/bert-base-uncased",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
}
REWRITE = "tokenizers 1.0"
MAX_LENGTH = 256
DOCUMENTS_PER_LONG_ROW = 11
CALL_SIZE, CALLS = 32, 5000


def tokenizer_file(model):
    return DATA / "tokenizers" / f"{model}.json"


def download(model):
    """Every contender loads the same file, and none touches the network."""
    from huggingface_hub import hf_hub_download

    if not tokenizer_file(model).exists():
        tokenizer_file(model).parent.mkdir(exist_ok=True)
        tokenizer_file(model).write_bytes(Path(hf_hub_download(MODELS[model], "tokenizer.json")).read_bytes())


def python_with_rewrite():
    """`tokenizers` 1.0 cannot share an environment with the 0.23 that we and `transformers` need."""
    folder = DATA / "tokenizers-1"
    python = folder / "bin" / "python"
    if not any(folder.glob("lib/*/site-packages/tokenizers-1*")):
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "numpy", "tokenizers>=1,<2"], check=True)
    return python


def ours(model):
    from gristmill.tokenizer import Tokenizer

    return Tokenizer.from_pretrained(tokenizer_file(model))


def peer(package, model):
    return import_module(package).Tokenizer(str(tokenizer_file(model)))


def digest(*arrays):
    return [zlib.crc32(np.ascontiguousarray(array, np.int64)) for array in arrays]


def timed(run, encode, texts):
    encode(["word"])
    with run:
        return encode(texts)


def whole_texts_ours(model, name, run):
    encode = functools.partial(ours(model).encode_batch, add_special_tokens=False)
    rows = timed(run, encode, corpus.documents(name))
    return digest(rows.values, np.diff(rows.offsets))


def whole_texts_nanotoken(model, name, run):
    encode = functools.partial(peer("nanotoken", model).backend.encode_batch, add_special_tokens=False)
    values, offsets = timed(run, encode, corpus.documents(name))
    return digest(values, np.diff(offsets))


def whole_texts_gigatoken(model, name, run):
    rows = timed(run, peer("gigatoken", model).encode_batch, corpus.documents(name)).layout
    return digest(rows.content.data, np.diff(rows.offsets.data))


def whole_texts_tokie(model, name, run):
    tokenizer = import_module("tokie").Tokenizer.from_json(str(tokenizer_file(model)))
    encode = functools.partial(tokenizer.encode_batch_flat, add_special_tokens=False)
    return digest(*timed(run, encode, corpus.documents(name)))


def whole_texts_rewrite(model, name, run):
    """Reading the ids out of its encodings is not timed."""
    tokenizer = import_module("tokenizers").Tokenizer.from_file(tokenizer_file(model)).compile()
    encode = functools.partial(tokenizer.encode_batch, add_special_tokens=False)
    rows = [np.from_dlpack(row.ids_dlpack) for row in timed(run, encode, corpus.documents(name))]
    return digest(np.concatenate(rows), [len(row) for row in rows])


def long_rows():
    documents = corpus.documents("prose")
    starts = range(0, len(documents), DOCUMENTS_PER_LONG_ROW)
    return [" ".join(documents[start : start + DOCUMENTS_PER_LONG_ROW]) for start in starts]


def long_rows_ours(model, run):
    options = {"max_length": MAX_LENGTH, "truncation": True, "padding": "max_length", "return_tensors": "np"}
    inputs = timed(run, functools.partial(ours(model), **options), long_rows())
    return digest(inputs["input_ids"], inputs["attention_mask"])


def long_rows_nanotoken(model, run):
    encode = functools.partial(
        peer("nanotoken", model).encode_batch_padded, max_length=MAX_LENGTH, padding="max_length"
    )
    inputs = timed(run, encode, long_rows())
    return digest(inputs["input_ids"], inputs["attention_mask"])


def small_calls(run, call):
    """`call` gets sentences of 20 to 120 characters, none of them twice."""
    sentences = (sentence for document in corpus.documents("prose") for sentence in document.split(". "))
    short = list(dict.fromkeys(sentence for sentence in sentences if 20 <= len(sentence) <= 120))
    batches = [short[start : start + CALL_SIZE] for start in range(0, CALL_SIZE * CALLS, CALL_SIZE)]
    call(["word"])
    with run:
        for batch in batches:
            inputs = call(batch)
    return digest(*(inputs[name].numpy() for name in ("input_ids", "token_type_ids", "attention_mask")))


def small_calls_ours(run):
    return small_calls(run, functools.partial(ours("bert"), padding=True, return_tensors="pt"))


def small_calls_nanotoken(run):
    """Its padded arrays, wrapped by hand, which is quicker than its `transformers` interface."""
    import torch

    encode = functools.partial(peer("nanotoken", "bert").encode_batch_padded, parallel=False)
    return small_calls(run, lambda batch: {name: torch.from_numpy(array) for name, array in encode(batch).items()})


def unbroken_texts(size):
    """Texts of about `size` bytes without a space, each of which is the worst case of some step."""
    draw = random.Random(0)
    return {
        "one-letter": "a" * size,
        "letters": "".join(draw.choices("aeinrst", k=size)),
        "digits": "".join(draw.choices("0123456789", k=size)),
        "dashes": "-" * size,
        "newlines": "a" + "\t\n" * (size // 2),
        "ideographs": "".join(draw.choices("中文的一是不了人", k=size // 3)),
        "marks": "e" + "\u0301\u0323" * (size // 4),
        "unknown": "\U000e01ff" * (size // 4),
    }


def job(name, model, mine, peers, *arguments, **options):
    bound = {peer_name: functools.partial(contender, *arguments) for peer_name, contender in peers.items()}
    prepare, pythons = functools.partial(download, model), {REWRITE: python_with_rewrite}
    return Job(
        f"tokenize/{model}/{name}", functools.partial(mine, *arguments), bound, prepare, pythons=pythons, **options
    )


def size_of(name):
    return functools.partial(corpus.megabytes, name)


JOBS = [
    *(
        job(name, "bert", whole_texts_ours, {"nanotoken": whole_texts_nanotoken}, "bert", name, amount=size_of(name))
        for name in corpus.CORPORA
    ),
    job("long-rows", "bert", long_rows_ours, {"nanotoken": long_rows_nanotoken}, "bert", amount=size_of("prose")),
    job("small-calls", "bert", small_calls_ours, {"nanotoken": small_calls_nanotoken}, amount=lambda: (CALLS, "calls")),
]
