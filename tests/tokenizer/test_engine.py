import multiprocessing
import os
import platform
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from benchmarks.jobs.tokenizing import unbroken_texts
from gristmill import GristmillError
from gristmill.native import threads
from gristmill.tokenizer import Tokenizer, cache, engine
from tests.tokenizer.reference import BERT, EXHAUSTIVE, assert_same_ids, library_of, load, ours_of, tricky_texts
from tests.tokenizer.variants import VARIANTS

TEXTS = ["plain words", None, "café", "", "中文 and Ж" * 9, "an emoji 😀" * 9, "a\0b"]


def random_words(count, seed=0):
    draw = random.Random(seed)
    return ["".join(draw.choices("abcdefghijklmnopqrstuvwxyzé", k=draw.randint(1, 24))) for _ in range(count)]


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, np.dtypes.StringDType(na_object=None)),
        lambda texts: np.array([text or "" for text in texts]),
        lambda texts: [np.str_(text or "") for text in texts],
        pd.Series,
        lambda texts: pd.Series(texts).values,
        lambda texts: pd.Series(texts, dtype=object),
        lambda texts: pd.Series(texts, dtype="string[python]"),
        lambda texts: pd.Series(texts, dtype="category"),
        pl.Series,
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        pa.array,
        lambda texts: pa.array(["before", *texts, "after"], pa.large_string())[1:-1],
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: pa.chunked_array([texts[:2], [], texts[2:]], pa.string()),
    ],
)
def test_every_container_gives_the_same_ids(container):
    wanted = [row.ids for row in library_of(load(BERT)).encode_batch([text or "" for text in TEXTS])]
    assert load(BERT).encode_batch(container(TEXTS)).tolist() == wanted


def test_a_missing_value_is_an_empty_text():
    for texts in [None, float("nan"), pd.NA], pd.Series([np.nan] * 3), pa.nulls(3):
        assert load(BERT).encode_batch(texts).tolist() == [[101, 102]] * 3
    hiding_text = pa.StringArray.from_buffers(1, *pa.array(["hidden"]).buffers()[1:], pa.py_buffer(b"\0"))
    assert load(BERT).encode_batch(hiding_text).tolist() == [[101, 102]]


def test_no_texts_give_no_rows():
    rows = load(BERT).encode_batch([])
    assert (len(rows), rows.offsets.tolist(), rows.values.dtype) == (0, [0], np.uint16)


def test_a_lone_surrogate_is_a_replacement_character():
    library = library_of(load(BERT))
    library.normalizer = None
    library.add_tokens(["\ufffd"])
    texts = ["a\ud800b", "😀\udfff" * 20, "\ud83d\ude00 and more than sixteen"]
    replaced = ["a\ufffdb", "😀\ufffd" * 20, "\ufffd\ufffd and more than sixteen"]
    assert ours_of(library).encode_batch(texts).tolist() == [row.ids for row in library.encode_batch(replaced)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a", 5], "Text 1 is of type int"),
        ([b"a"], "Text 0 is of type bytes"),
        (pa.array([1]), "column of type int64"),
        (pd.DataFrame({"text": ["a"]}), "one list or column"),
        ({"text": ["a"]}, "one list or column"),
        (np.array([["a"]]), "one list or column"),
        (None, "one list or column"),
    ],
)
def test_what_is_not_text_is_refused(texts, message):
    with pytest.raises(GristmillError, match=message):
        load(BERT).encode_batch(texts)


def test_ids_from_65536_on_are_unchanged():
    ours = VARIANTS["bert-multilingual"]()
    text = ours.decode(range(100_000, 100_500))
    assert_same_ids(ours, [text, text])
    assert ours.encode_batch(text).values.max() > 65_536


def test_max_length_must_leave_room_for_text():
    with pytest.raises(GristmillError, match=r"adds 2 special tokens to each row\. Use at least 3"):
        load(BERT).encode_batch(["a"], max_length=2)
    assert load(BERT).encode_batch(["a b"], max_length=1, add_special_tokens=False).tolist() == [[1037]]


def test_the_text_after_max_length_is_not_read(monkeypatch):
    monkeypatch.setattr(engine, "MOST_WINDOW_BYTES", 100_000)
    text = "some words " * 100 + "x" * 200_000
    assert load(BERT).encode_batch(text, max_length=50).truncated.tolist() == [True]
    with pytest.raises(GristmillError, match="without a space or another place to cut it"):
        load(BERT).encode_batch(text)


@pytest.mark.parametrize("name", ["bert", "bert-added", "prefix-space-added", "qwen2", "o200k", "flan-t5-added"])
@pytest.mark.parametrize("task_units", [7, 3000])
def test_cutting_texts_into_tasks_changes_nothing(monkeypatch, name, task_units):
    monkeypatch.setattr(engine, "TASK_UNITS", task_units)
    ours = VARIANTS[name]()
    texts = tricky_texts(ours, 600, task_units)
    texts.insert(5, "".join(texts))
    assert_same_ids(ours, texts)
    assert_same_ids(ours, texts, max_length=20)
    assert ours.encode_batch(pa.array(texts)).tolist() == ours.encode_batch(texts).tolist()


def test_a_result_may_outgrow_the_space_set_aside(monkeypatch):
    monkeypatch.setattr(engine, "TASK_UNITS", 500)
    monkeypatch.setattr(engine, "MOST_RESERVED_IDS", 1000)
    assert_same_ids(load(BERT), random_words(2000))


@pytest.mark.parametrize("text", ["some words. ", "中文没有空格"])
def test_one_huge_text_is_shared_among_threads(monkeypatch, text):
    ours, callers, both = Tokenizer.from_pretrained(BERT), set(), threading.Barrier(2)
    ours.encode_batch(text)
    loop = ours._engine._loop

    def spy(*arguments):
        if threading.get_ident() not in callers:
            callers.add(threading.get_ident())
            both.wait(60)
        return loop(*arguments)

    monkeypatch.setattr(ours._engine, "_loop", spy)
    with threads.thread_limit(2):
        ids = ours.encode_batch(text * 300_000, add_special_tokens=False)[0]
    assert np.array_equal(ids, np.tile(library_of(ours).encode(text, add_special_tokens=False).ids, 300_000))


def test_threads_share_a_cache_that_grows_fills_and_is_replaced(monkeypatch):
    for module in cache, engine:
        monkeypatch.setattr(module, "MOST_SLOTS", 1024)
    monkeypatch.setattr(engine, "FEWEST_SLOTS", 16)
    monkeypatch.setattr(cache, "SPILL_ITEMS", 4000)
    ours, words = Tokenizer.from_pretrained(BERT), random_words(3000)
    texts = [" ".join(random.Random(size).choices(words[:size], k=size)) for size in range(1, 3000, 100)]
    wanted = [row.ids for row in library_of(ours).encode_batch_fast(texts)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda text: ours.encode_batch(text)[0].tolist(), texts * 10)) == wanted * 10
    assert cache.slot_count(ours._engine._cache) == 1024


def test_long_pieces_with_the_same_ends_are_told_apart():
    assert_same_ids(load(BERT), ["a" * 16 + word[:5].ljust(5, "x") + "b" * 16 for word in random_words(100)] * 2)


def count_ids(texts):
    return len(load(BERT).encode_batch(texts).values)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_tokenizes_too():
    texts = ["several words, again and again"] * 100_000
    before = count_ids(texts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_ids, [texts]).get(120) == before == count_ids(texts)


@pytest.mark.parametrize("name", ["bert", "gpt2", "qwen2", "o200k", "t5"])
def test_long_runs_without_a_space_give_the_reference_ids(name):
    """Work that grew with the square of these lengths would not finish."""
    ours, size = VARIANTS[name](), 1_000_000 if EXHAUSTIVE else 20_000
    assert_same_ids(ours, list(unbroken_texts(size).values()))
    assert all(len(row) for row in ours.encode_batch([*unbroken_texts(1_000_000).values()]))


def test_kernels_stay_inside_their_buffers_and_are_exact_without_avx512():
    environment = dict(os.environ)
    if platform.machine() == "x86_64":
        environment.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+bmi,+bmi2,+popcnt,+lzcnt")
    names = "bert", "bert-added", "prefix-space-added", "qwen2", "o200k", "flan-t5-added"
    command = [sys.executable, "-m", "tests.tokenizer.fuzz", "--strings", "6000", *names]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.stdout.count("strings agree") == len(names), finished.stderr[-3000:]


def test_the_vector_instructions_compile_for_arm():
    command = [sys.executable, "-m", "tests.tokenizer.arm"]
    finished = subprocess.run(command, env={**os.environ, "NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert ".16b" in finished.stdout  # NEON registers.
