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


def long_rows_cut_ours(model, run):
    tokenizer = ours(model)
    rows = timed(
        run, functools.partial(tokenizer.encode_batch, max_length=MAX_LENGTH, add_special_tokens=False), long_rows()
    )
    return digest(rows.values, np.diff(rows.offsets))


def long_rows_cut_gigatoken(model, run):
    encode = functools.partial(
        peer("gigatoken", model).encode_batch_padded, pad_id=0, max_length=MAX_LENGTH, truncate=True
    )
    ids, lengths = timed(run, encode, long_rows())
    return digest(ids[np.arange(ids.shape[1]) < lengths[:, None]], lengths)


def loading_ours(model, run):
    """Up to the first ids, so that reading the kernels from the disk cache counts."""
    from gristmill.tokenizer import Tokenizer

    with run:
        return Tokenizer.from_pretrained(tokenizer_file(model)).encode_batch(["word"])[0].tolist()


def loading_tokenizers(model, run):
    from tokenizers import Tokenizer

    with run:
        return Tokenizer.from_file(str(tokenizer_file(model))).encode("word").ids


def unbroken_ours(model, size, run):
    return digest(timed(run, ours(model).encode_batch, [*unbroken_texts(size).values()]).values)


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


def small_calls_ours(model, run):
    return small_calls(run, functools.partial(ours(model), padding=True, return_tensors="pt"))


def small_calls_nanotoken(model, run):
    """Its padded arrays, wrapped by hand, which is quicker than its `transformers` interface."""
    import torch

    encode = functools.partial(peer("nanotoken", model).encode_batch_padded, parallel=False)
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
    """Each contender is called with the model, the arguments and the run."""
    bound = {who: functools.partial(contender, model, *arguments) for who, contender in peers.items()}
    mine, prepare = functools.partial(mine, model, *arguments), functools.partial(download, model)
    return Job(f"tokenize/{model}/{name}", mine, bound, prepare, pythons={REWRITE: python_with_rewrite}, **options)


def size_of(name):
    return functools.partial(corpus.megabytes, name)


BPE_PEERS = {"gigatoken": whole_texts_gigatoken, REWRITE: whole_texts_rewrite}
UNIGRAM_PEERS = {"tokie": whole_texts_tokie, REWRITE: whole_texts_rewrite}
PEERS = {
    "bert": {"nanotoken": whole_texts_nanotoken},
    "gpt2": BPE_PEERS,
    "roberta": BPE_PEERS,
    "xlm-r": UNIGRAM_PEERS,
    "t5": UNIGRAM_PEERS,
}
JOBS = [
    *(
        job(name, model, whole_texts_ours, peers, name, amount=size_of(name))
        for model, peers in PEERS.items()
        for name in corpus.CORPORA
    ),
    job("long-rows", "bert", long_rows_ours, {"nanotoken": long_rows_nanotoken}, amount=size_of("prose")),
    *(
        job("long-rows", model, long_rows_cut_ours, {"gigatoken": long_rows_cut_gigatoken}, amount=size_of("prose"))
        for model in ("gpt2", "roberta")
    ),
    job("small-calls", "bert", small_calls_ours, {"nanotoken": small_calls_nanotoken}, amount=lambda: (CALLS, "calls")),
    *(job("loading", model, loading_ours, {"tokenizers": loading_tokenizers}) for model in MODELS),
    *(
        job(f"no-spaces-{megabytes}-mb", model, unbroken_ours, {}, megabytes * 1_000_000)
        for model in ("bert", "gpt2", "t5")
        for megabytes in (1, 4)
    ),
]
