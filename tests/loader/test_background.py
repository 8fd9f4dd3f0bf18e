import gc
import itertools
import multiprocessing
import pickle
import resource
import threading
import time

import numpy as np
import pytest

import gristmill as gm
from gristmill import GristmillError
from gristmill.flow.types import nest
from gristmill.loader import reader, shuffling
from gristmill.native.prefetch import THREAD_NAME
from gristmill.native.threads import thread_limit
from tests.loader.stored import documents, flat, numbered, store


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith(THREAD_NAME)]


def jitter(batch, rng):
    time.sleep(rng.random() / 1000)
    return {**batch, "draw": rng.random(1)}


def test_a_transform_draws_by_seed_epoch_and_batch_on_any_number_of_threads():
    ds, runs = numbered(60), []
    for threads in (1, 4):
        with thread_limit(threads):
            loader = ds.batches(4, transform=jitter, transform_threads=threads)
            runs.append([*loader, *loader])
    assert flat(runs[0], "draw") == flat(runs[1], "draw") and len(set(flat(runs[0], "draw"))) == 30
    assert flat(runs[1][:15]) == flat(ds.batches(4))
    assert not set(flat(runs[0], "draw")) & set(flat(ds.batches(4, transform=jitter, seed=1), "draw"))
    one, other = (flat(ds.batches(4, transform=jitter, rank=rank, world_size=2), "draw") for rank in range(2))
    assert not set(one) & set(other)


def test_a_transform_is_called_in_order_ahead_of_the_consumer_but_the_state_is_not_ahead():
    calls, third = [], threading.Event()

    def record(batch, rng):
        calls.append((batch["n"][0], threading.current_thread()))
        if len(calls) == 3:
            third.set()
        return batch

    loader = numbered(100).batches(2, shuffle=False, transform=record)
    batches = iter(loader)
    next(batches)
    assert third.wait(60) and loader.state_dict()["position"] == 2
    list(batches)
    firsts, threads = zip(*calls, strict=True)
    assert list(firsts) == list(range(0, 100, 2)) and threading.current_thread() not in threads


def test_the_caller_gets_the_exception_of_a_thread_after_the_batches_before_it():
    def fail(batch, rng):
        if batch["n"][0] == 40:
            raise KeyError("mine")
        return batch

    seen = []
    with pytest.raises(KeyError, match="mine"):
        seen.extend(numbered(100).batches(2, shuffle=False, transform=fail))
    assert flat(seen) == list(range(40)) and not loader_threads()
    with pytest.raises(GristmillError, match="returned None"):
        list(numbered(3).batches(2, transform=lambda batch, rng: None))


@pytest.mark.parametrize("transform", [None, jitter])
def test_leaving_a_loop_early_leaks_no_thread(transform):
    gc.disable()
    try:
        for step, _ in enumerate(numbered(1000).batches(2, transform=transform).repeat()):
            if step == 5:
                assert loader_threads()
                break
        assert not loader_threads()
    finally:
        gc.enable()


def test_batches_belong_to_the_consumer():
    rows = np.arange(2000, dtype=np.float32).repeat(1000).reshape(2000, 1000)
    loader, kept = store({"x": nest(rows)}).batches(32, columns=("x", gm.row_index)), []
    for step, (x, index) in enumerate(itertools.islice(loader.repeat(), 600)):
        assert np.array_equal(x, rows[index])
        if step % 50 == 0:
            kept.append((x[3:, :2], index[3:]))
        else:
            x[:] = -1
    assert all(np.array_equal(x, rows[index, :2]) for x, index in kept)


def test_token_batches_belong_to_the_consumer():
    ds = store({"input_ids": documents([300, 200] * 500)})
    for loader in ds.batches(64, columns=("input_ids", "attention_mask")), ds.lm_batches(64, 200):
        kept = [[(part[1:], part[1:].copy()) for part in batch] for batch in itertools.islice(loader.repeat(), 60)]
        assert all(np.array_equal(view, copy) for batch in kept for view, copy in batch)


@pytest.mark.parametrize("mapped", [reader.MAX_MAPPED, 300])
def test_thousands_of_shards_need_few_open_files_and_few_mappings(many_shards, monkeypatch, mapped):
    monkeypatch.setattr(reader, "MAX_MAPPED", mapped)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert sorted(flat(many_shards.batches(16), "input_ids")) == [[token] for token in range(10, 4010)]
        assert sum(len(x) for x, _ in many_shards.lm_batches(4, 8)) == 3999 // 8
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture(scope="module")
def many_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: None)
        return store({"input_ids": documents([1] * 4000)}, cuts=range(2, 4000, 2))


@pytest.mark.parametrize("width", [10, 2000])
def test_a_dataset_too_large_to_shuffle_whole_gives_every_row(monkeypatch, width):
    monkeypatch.setattr(shuffling, "SHUFFLED_WHOLE_BYTES", 1000)
    monkeypatch.setattr(shuffling, "WINDOW_BYTES", 9000)
    rows, lists = np.arange(500 * width).reshape(500, width), documents([width] * 500, first=0)
    loader = store({"x": nest(rows), "y": lists}, cuts=[99]).batches(16, columns=("x", "y", gm.row_index))
    x, y, index = map(np.concatenate, zip(*loader, strict=True))
    assert sorted(index) == list(range(500)) and np.array_equal(x, rows[index]) and np.array_equal(y, x)
    assert (loader.state_dict()["order"]["shuffle_window"] == 500) == (width == 2000)


@pytest.mark.parametrize("offset", [-5, 1 << 40])
def test_damaged_offsets_are_an_error_and_not_a_crash(offset):
    ds = store({"input_ids": documents([777, 3, 5])})
    path = ds._view.path(0)
    path.write_bytes(path.read_bytes().replace(np.int64(777).tobytes(), np.int64(offset).tobytes()))
    for make in lambda: ds.batches(2), lambda: ds.batches(max_tokens=999), lambda: ds.lm_batches(2, 4):
        with pytest.raises(GristmillError, match="is damaged"):
            list(make())


def test_a_loader_survives_pickling_and_a_fork():
    ds = store({"n": np.arange(500), "x": documents([3] * 500), "y": ["a"] * 500})
    loader = ds.batches(max_tokens=12, columns=["x", "n", gm.one_hot("y"), gm.stack("n")])
    running = iter(loader)
    next(running), next(running)
    expected = flat(pickle.loads(pickle.dumps(loader)))
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(flat(loader)))
    child.start()
    assert results.get() == expected == flat(loader)
    child.join()
