import datetime
import os
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gristmill as gm
from gristmill.runner import tasks
from tests.support import python, shard_names, wait_until


def rows_of(pipeline, workers=0):
    return list(pipeline.build(workers=workers))


def numbers(count):
    return gm.from_data({"n": range(count)})


@pytest.mark.parametrize("workers", [0, 2])
def test_steps_chain(workers):
    step = 10
    pipeline = (
        numbers(6)
        .map(lambda row: {"tens": row["n"] * step})
        .filter(lambda row: row["n"] % 2)
        .flat_map(lambda row: ({"n": row["n"], "k": k, "tens": row["tens"]} for k in range(row["n"] // 2)))
        .map_batches(lambda columns: {"sum": columns["tens"] + columns["k"]})
        .select("sum", "n")
    )
    dataset = pipeline.build(workers=workers)
    assert list(dataset) == [{"sum": 30, "n": 3}, {"sum": 50, "n": 5}, {"sum": 51, "n": 5}]
    assert [dataset.origin(i).record for i in range(3)] == [3, 5, 5]
    assert dataset.counts == {"dropped": 4}
    assert pipeline.head(2) == list(dataset)[:2]


def test_head_calls_the_function_only_as_needed(calls):
    assert len(numbers(10_000).map(lambda row: calls() or {}).head(3)) == 3
    assert len(calls.take()) == 3


def test_head_does_not_use_up_a_generator():
    pipeline = gm.from_data(str(i) for i in range(2000))
    assert pipeline.head(2) == [{"text": "0"}, {"text": "1"}]
    assert [row["text"] for row in pipeline.build()] == [str(i) for i in range(2000)]
    with pytest.raises(gm.GristmillError, match="used up"):
        pipeline.build()


@pytest.mark.parametrize(("format", "kind"), [("dict", "dict"), ("arrow", "Table"), ("pandas", "DataFrame")])
def test_map_batches_formats(format, kind):
    def describe(group):
        return {"kind": [type(group).__name__] * len(group["n"]), "size": [len(group["n"])] * len(group["n"])}

    rows = rows_of(numbers(5).map_batches(describe, 2, format=format))
    assert rows == [{"n": n, "kind": kind, "size": 2 - n // 4} for n in range(5)]


def test_map_batches_gets_arrays_for_numbers_and_lists_otherwise():
    seen = {}
    data = {"x": np.ones((3, 2), np.float16), "text": list("abc")}
    rows_of(gm.from_data(data).map_batches(lambda group: seen.update(group) or {"y": [1]}, version=1))
    assert (seen["x"].dtype, seen["x"].shape, seen["text"]) == (np.float16, (3, 2), list("abc"))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "?"])
@pytest.mark.parametrize("shape", [lambda n: (2, 3), lambda n: (n, 3), lambda n: (n + 1, n + 2, 2)])
def test_arrays_keep_dtype_and_shape(dtype, shape):
    def make(n):
        return np.arange(np.prod(shape(n))).reshape(shape(n)).astype(dtype)

    dataset = numbers(9).map(lambda row: {"x": make(row["n"])}).map_batches(lambda g: g, 4).build(workers=0)
    for n, row in enumerate(dataset):
        np.testing.assert_array_equal(row["x"], make(n), strict=True)


def test_a_reused_buffer_gives_distinct_rows():
    def fill(row):
        buffer = np.zeros(2)
        for i in range(3):
            buffer[:] = i
            yield {"x": buffer}

    assert [row["x"][0] for row in numbers(1).flat_map(fill).build(workers=0)] == [0, 1, 2]


def test_types_and_columns_that_appear_late_are_kept():
    def late(row):
        return {"x": 2.5, "extra": "new"} if row["n"] == 299_999 else {"x": 1}

    dataset = numbers(300_000).map(late).build(workers=0)
    assert len(shard_names(dataset)) > 1
    assert (dataset[0], dataset[-1]) == ({"n": 0, "x": 1, "extra": None}, {"n": 299_999, "x": 2.5, "extra": "new"})


def test_a_lone_surrogate_is_replaced_and_counted():
    dataset = numbers(2).map(lambda row: {"text": "a\ud800"}).build(workers=0)
    assert (dataset[0]["text"], dataset.counts["replaced_characters"]) == ("a\ufffd", 2)


VALUES = [
    st.integers(-(2**63), 2**63 - 1),
    st.one_of(st.integers(-1000, 1000), st.floats(allow_nan=False)),
    st.text(),
    st.binary(),
    st.booleans(),
    st.dates(datetime.date(1900, 1, 1)),
    st.lists(st.integers(0, 9), max_size=3),
    st.lists(st.lists(st.text(max_size=2), max_size=2), max_size=2),
    st.lists(st.none() | st.fixed_dictionaries({"a": st.integers(0, 9)}), max_size=2),
    st.fixed_dictionaries({"a": st.none() | st.integers(0, 9), "b": st.lists(st.floats(0, 1), max_size=2)}),
]


@settings(max_examples=80)
@given(st.sampled_from(VALUES).flatmap(lambda kind: st.lists(st.none() | kind, min_size=1, max_size=12)))
def test_values_survive_and_the_clock_never_shows(values):
    pipeline = numbers(len(values)).map(lambda row: {"value": values[row["n"]]})
    whole = pipeline.build(workers=0, quiet=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "SLICE_SECONDS", 0)
        in_parts = pipeline.build(workers=0, quiet=True)
    assert [row["value"] for row in whole] == values
    assert shard_names(in_parts) == shard_names(whole)


def draw(row, rng):
    return {"draw": rng.random()}


def test_rng_is_keyed_by_origin_and_seed(source):
    def draws(workers=0, **options):
        return {str(row["path"]): row["draw"] for row in rows_of(gm.read(source).map(draw, **options), workers)}

    first = draws()
    assert len(set(first.values())) == 50
    assert not set(draws(seed=1).values()) & set(first.values())
    (source / "00-new.txt").write_text("new")
    assert first.items() < draws(workers=2).items()


def test_two_random_steps_and_sibling_rows_draw_differently():
    pipeline = numbers(3).flat_map(lambda row, rng: [{"first": rng.random()}] * 2).map(draw)
    rows = rows_of(pipeline)
    assert len({value for row in rows for value in row.values()}) == 3 + 6
    assert pipeline.head(6) == rows


@pytest.mark.parametrize("generator", [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)])
def test_a_captured_generator_is_refused(generator):
    with pytest.raises(gm.GristmillError, match="`rng` parameter"):
        rows_of(numbers(2).map(lambda row: {"x": generator.random()}))


def test_no_workers_means_this_process():
    assert rows_of(numbers(1).map(lambda row: {"pid": os.getpid()}))[0]["pid"] == os.getpid()


def test_one_small_table_keeps_every_worker_busy_on_one_thread(calls):
    def meet(row):
        calls(os.getpid())
        wait_until(lambda: len(set(calls.peek())) == 3)
        return {"threads": os.environ["OMP_NUM_THREADS"]}

    rows = rows_of(numbers(6).map(meet), workers=3)
    assert {int(row["threads"]) for row in rows} == {max(1, len(os.sched_getaffinity(0)) // 3)}


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "import functools, gristmill as gm\n"
        "print('top')\n"
        "@functools.cache\n"
        "def model(): return str.upper\n"
        "print(gm.from_data(['a']).map(lambda row: {'text': model()(row['text'])}).build()[0])\n"
    )
    assert python(tmp_path / "script.py").stdout == "top\n{'text': 'A'}\n"


def test_a_notebook_function_works_and_shows_a_bar():
    from jupyter_client.manager import run_kernel

    cell = """
import gristmill as gm
def shout(row): return {"text": row["text"].upper()}
gm.from_data(["a"]).map(shout).build()[0]"""
    shown = []
    with run_kernel() as kernel:
        kernel.execute_interactive(cell, output_hook=lambda message: shown.append(str(message["content"])))
    assert any("<progress" in text for text in shown)
    assert any("'text': 'A'" in text for text in shown)


def test_filters_leave_rows_as_they_were_and_name_the_one_that_failed():
    def small(row):
        return 10 // (row["n"] - 4) < 0

    source = gm.from_data({"n": np.arange(8, dtype=np.int8), "ids": [np.arange(n, dtype=np.uint8) for n in range(8)]})
    whole = source.build(quiet=True).to_arrow()
    ds = source.filter(lambda row: row["n"] != 2).filter(small).build(on_error="skip", workers=0, quiet=True)
    assert ds.to_arrow().equals(whole.take([0, 1, 3]), check_metadata=True)
    assert [(each["record"], each["step"]) for each in ds.failures.to_pylist()] == [(4, "filter(small)")]
    assert [ds.origin(row).record for row in range(3)] == [0, 1, 3]
