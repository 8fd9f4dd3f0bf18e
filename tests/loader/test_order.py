import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gristmill import GristmillError
from gristmill.loader import buckets, plans
from gristmill.loader.shuffling import Shuffle, permutation
from tests.loader.stored import documents, flat, numbered, numbers, store


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(0, 2**60), st.integers(0, 5))
def test_every_sweep_is_a_permutation(count, window, key, sweep):
    order = Shuffle(count, min(count, window), key)(np.arange(count) + sweep * count)
    assert np.array_equal(np.sort(order), np.arange(count))


def test_every_order_of_a_few_rows_is_about_as_likely():
    orders = Shuffle(4, 4, 1)(np.arange(4 * 24_000)).reshape(-1, 4)
    counts = Counter(map(bytes, orders)).values()
    assert len(counts) == 24 and min(counts) > 800 and max(counts) < 1200


def test_neighbours_are_parted_as_by_chance():
    order = permutation(1_000_000, 7)
    gaps = np.diff(order) % len(order)
    assert abs(len(np.unique(gaps)) / len(gaps) - (1 - 1 / np.e)) < 0.005


@pytest.mark.parametrize("window", [20_000, 1_000_000, 10_000_000])
def test_a_windowed_shuffle_mixes_a_sorted_dataset(window):
    count, run = 100_000_007, 10_000

    def distance(rows):
        return np.abs(np.bincount(rows * 100 // count, minlength=100) / run - 0.01).sum() / 2

    rng, shuffle = np.random.default_rng(0), Shuffle(count, window, 3)
    perfect = np.mean([distance(rng.integers(0, count, run)) for _ in range(20)])
    starts = [0, shuffle.even_window - run // 2, count - run, *rng.integers(0, count - run, 30)]
    assert max(distance(shuffle(np.arange(start, start + run))) for start in starts) < 1.4 * perfect


def test_a_window_reads_long_runs_of_rows():
    shuffle = Shuffle(10**9, 10**6, 0)
    rows = np.sort(shuffle(np.arange(shuffle.even_window)))
    assert np.count_nonzero(np.diff(rows) > 1) <= 2 * 4096


def test_each_loop_is_a_new_epoch_and_a_peek_is_not():
    ds = numbered(100, cuts=[33])
    loader = ds.batches(8)
    epochs = [flat(loader) for _ in range(3)]
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert all(sorted(epoch) == list(range(100)) for epoch in epochs)
    again = ds.batches(8)
    next(iter(again))
    assert flat(again) == epochs[0]
    list(itertools.islice(again, 2))
    assert flat(again) == epochs[2]
    again.set_epoch(1)
    assert flat(again) == epochs[1] != flat(ds.batches(8, seed=1))
    assert flat(ds.batches(7, shuffle=False)) == list(range(100))


def test_an_epoch_of_one_batch_is_an_epoch():
    loader = numbered(50).batches(64)
    assert flat(loader) != flat(loader)


def test_epochs_of_their_own_size_carry_on_through_the_sweeps():
    ds = numbered(10)
    sweeps = flat(itertools.islice(ds.batches(10).repeat(), 7))
    for size in (3, 23):
        loader = ds.batches(4, epoch_size=size)
        assert len(loader) == -(-size // 4)
        assert flat(loader) + flat(loader) + flat(loader) == sweeps[: 3 * size]


def test_drop_last_leaves_only_full_batches():
    loader = numbered(10).batches(4, drop_last=True)
    assert len(loader) == 2 and list(map(len, numbers(loader))) == [4, 4]


def test_an_empty_dataset_has_no_batches_and_cannot_repeat():
    ds = store({"x": documents([])})
    for loader in ds.batches(4), ds.batches(4, epoch_size=9), ds.batches(max_tokens=9):
        assert len(loader) == 0 and list(loader) == []
        with pytest.raises(GristmillError, match="not one batch"):
            loader.repeat()


def test_five_rows_on_two_ranks_take_two_steps():
    ranks = [numbers(numbered(5).batches(2, shuffle=False, rank=rank, world_size=2)) for rank in range(2)]
    assert ranks == [[[0, 1], [3]], [[2], [4]]]


def with_lengths(count):
    lengths = np.random.default_rng(count).integers(0, 30, count)
    return store({"n": np.arange(count), "x": documents(lengths)}, cuts=[count // 3])


def on_ranks(ds, world, state=None, **options):
    loaders = [ds.batches(rank=rank, world_size=world, **options) for rank in range(world)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def steps_of(loaders):
    return list(zip(*map(numbers, loaders), strict=True))


def rows_in(steps):
    return [row for step in steps for batch in step for row in batch]


SIZES = st.sampled_from(
    [{"batch_size": size} for size in (1, 2, 5)]
    + [{"max_tokens": tokens} for tokens in (30, 100)]
    + [{"max_tokens": 100, "batch_size": 4, "shuffle_window": 16}, {"batch_size": 3, "shuffle_window": 16}]
)


@settings(max_examples=120)
@given(st.integers(1, 90), st.integers(1, 5), SIZES)
def test_ranks_take_equal_steps_and_repeat_only_when_forced(count, world, size):
    loaders = on_ranks(with_lengths(count), world, **size)
    lengths, steps = set(map(len, loaders)), steps_of(loaders)
    assert lengths == {len(steps)} and all(batch for step in steps for batch in step)
    assert set(rows_in(steps)) == set(range(count))
    assert len(rows_in(steps)) == max(count, len(steps) * world)
    assert len(steps) * world < count + world


@settings(max_examples=120)
@given(st.integers(1, 90), st.integers(1, 4), SIZES, st.sampled_from([None, 17, 130]), st.booleans(), st.data())
def test_a_state_resumes_exactly(count, world, size, epoch_size, drop_last, data):
    ds, options = with_lengths(count), {**size, "epoch_size": epoch_size, "drop_last": drop_last}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "STEPS_AT_ONCE", 3)
        loaders = on_ranks(ds, world, **options)
        _, length, second, third = steps_of(loaders), len(loaders[0]), steps_of(loaders), steps_of(loaders)
        assert length == len(second)
        taken, stopped = data.draw(st.integers(0, length)), loaders[-1]
        stopped.set_epoch(1)
        list(itertools.islice(stopped, taken))
        resumed = on_ranks(ds, world, stopped.state_dict(), **options)
        assert steps_of(resumed) == second[taken:]
        assert steps_of(resumed) == third


@pytest.mark.parametrize("size", [{"batch_size": 4}, {"max_tokens": 100}])
def test_a_state_resumes_at_another_world_size(size):
    ds = with_lengths(203)
    loaders = on_ranks(ds, 2, **size)
    before = steps_of(itertools.islice(loader, 5) for loader in loaders)
    assert loaders[0].state_dict() == loaders[1].state_dict()
    after = steps_of(on_ranks(ds, 3, loaders[0].state_dict(), **size))
    assert rows_in(before + after) == flat(ds.batches(**size))


def test_global_batches_are_the_same_at_any_world_size():
    ds = numbered(12 * 9 + 7)
    for world in (2, 3, 4, 6):
        steps = steps_of(on_ranks(ds, world, batch_size=12 // world))
        assert [rows_in([step]) for step in steps] == numbers(ds.batches(12))


def test_an_endless_stream_resumes_and_set_epoch_keeps_a_loaded_state():
    ds = numbered(10)
    loader, resumed = ds.batches(4), ds.batches(4)
    stream = loader.repeat()
    list(itertools.islice(stream, 7))
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(2)
    assert numbers(itertools.islice(resumed.repeat(), 9)) == numbers(itertools.islice(stream, 9))


def test_a_state_from_elsewhere_is_refused():
    ds = numbered(10)
    state = ds.batches(2).state_dict()
    for loader, given_state, message in [
        (numbered(11).batches(2), state, "another dataset"),
        (ds.split()[0].batches(2), state, "another dataset"),
        (ds.batches(2, seed=1), state, "seed=0, and this loader has seed=1"),
        (ds.batches(2), {"epoch": 1}, "not a loader's state"),
        (ds.batches(2), {**state, "position": 11}, "damaged"),
    ]:
        with pytest.raises(GristmillError, match=message):
            loader.load_state_dict(given_state)


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]
)
def test_under_a_launcher_one_must_say_which_is_meant(monkeypatch, names):
    ds = numbered(8)
    undecided, shared = ds.batches(2), ds.batches(2, shuffle=False, distributed=True)
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "2")
    with pytest.raises(GristmillError, match=r"rank 1 of 2\. Pass distributed=True"):
        iter(undecided)
    assert flat(shared) == [2, 3, 6, 7]
    assert len(flat(ds.batches(2, distributed=False))) == 8


@pytest.mark.parametrize("pool", [1 << 20, 8000])
def test_a_token_budget_is_kept_with_little_padding(monkeypatch, pool):
    monkeypatch.setattr(buckets, "POOL_ROWS", pool)
    lengths = np.random.default_rng(0).lognormal(4, 0.8, 20_000).clip(1, 512).astype(int)
    loader = store({"n": np.arange(len(lengths)), "x": documents(lengths)}).batches(max_tokens=2048)
    first, second = list(loader), list(loader)
    assert sorted(flat(first)) == list(range(len(lengths))) and len(first) == len(second) == len(loader)
    sizes, widths = [batch["x"].size for batch in first], [batch["x"].shape[1] for batch in first]
    assert max(sizes) <= 2048 and np.mean(sizes) > 0.9 * 2048 and lengths.sum() > 0.95 * sum(sizes)
    assert abs(np.corrcoef(widths, np.arange(len(widths)))[0, 1]) < 0.15
    assert len(set(map(frozenset, numbers(first))) & set(map(frozenset, numbers(second)))) < 0.05 * len(first)


def test_a_row_over_the_budget_is_an_error():
    with pytest.raises(GristmillError, match="Row 1 has 11 tokens, more than max_tokens=10"):
        list(store({"x": documents([3, 11])}).batches(max_tokens=10))
