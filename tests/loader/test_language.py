import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gristmill import GristmillError
from gristmill.loader import language
from tests.loader.stored import documents, numbered, store

SEPARATOR = 1


def corpus(lengths, separator=SEPARATOR):
    return store({"input_ids": documents(lengths)}, cuts=[len(lengths) // 2], chunk=11, separator_id=separator)


def joined(ds, separator=SEPARATOR):
    return [token for row in ds for token in [*row["input_ids"], *([] if separator is None else [separator])]]


def whole(loader):
    return [np.concatenate(part) for part in zip(*loader, strict=True)]


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 25), min_size=4, max_size=50),
    st.integers(1, 12),
    st.sampled_from([SEPARATOR, 0, None]),
    st.sampled_from([1, 4, 1000]),
    st.booleans(),
)
def test_windows_in_order_are_the_joined_documents(lengths, seq_len, separator, runs, split):
    ds = corpus(lengths, separator)
    ds = ds.split(0.3)[0] if split else ds
    text = joined(ds, separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(language, "RUNS", runs)
        if len(text) <= seq_len:
            with pytest.raises(GristmillError, match="too few"):
                ds.lm_batches(3, seq_len)
            return
        x, y = whole(ds.lm_batches(3, seq_len, shuffle=False))
    assert x.shape == ((len(text) - 1) // seq_len, seq_len)
    assert x.ravel().tolist() == text[: x.size] and y.ravel().tolist() == text[1 : x.size + 1]


def test_each_epoch_has_every_token_once_in_a_new_order():
    ds = corpus(np.random.default_rng(0).integers(1, 60, 400))
    loader, text = ds.lm_batches(8, 16), np.array(joined(ds))
    ends = set(text[np.flatnonzero(text == SEPARATOR) - 1])
    for x, y in itertools.islice(ds.lm_batches(8, 16), 3):
        assert x.shape == y.shape == (8, 16) and x.dtype == y.dtype == np.int64
        assert x.flags.c_contiguous and y.flags.c_contiguous and not np.shares_memory(x, y)
    epochs = [whole(loader) for _ in range(2)]
    for x, y in epochs:
        words = x != SEPARATOR
        assert np.array_equal(x[:, 1:], y[:, :-1]) and x.size > len(text) - 17
        assert len(set(x[words])) == words.sum()
        assert y[words].tolist() == [SEPARATOR if token in ends else token + 1 for token in x[words]]
    assert len(set(map(bytes, epochs[0][0])) & set(map(bytes, epochs[1][0]))) < 0.1 * len(epochs[0][0])


def test_stateful_rows_go_on_from_the_batch_before():
    ds = corpus(np.random.default_rng(1).integers(1, 60, 200))
    loader = ds.lm_batches(4, 10, stateful=True)
    first, second = list(loader), list(loader)
    for epoch in first, second:
        assert len(epoch) == len(loader) == (len(joined(ds)) - 1) // 40
        assert all(np.array_equal(y[:, -1], x[:, 0]) for (_, y), (x, _) in itertools.pairwise(epoch))
        tokens = whole(epoch)[0]
        assert len(set(tokens[tokens != SEPARATOR])) == (tokens != SEPARATOR).sum()
    assert not np.array_equal(first[0][0], second[0][0])


@pytest.mark.parametrize("stateful", [False, True])
def test_ranks_and_resuming_follow_one_timeline(stateful):
    ds = corpus([37] * 30)
    options = {"seq_len": 10, "stateful": stateful, "epoch_size": 300}
    alone = ds.lm_batches(6, **options)
    steps = [x for x, _ in alone]
    alone.set_epoch(0)
    list(itertools.islice(alone, 7))
    ranks = [ds.lm_batches(2, rank=rank, world_size=3, **options) for rank in range(3)]
    for loader in ranks:
        loader.load_state_dict(alone.state_dict())
    resumed = [np.concatenate([x for x, _ in step]) for step in zip(*ranks, strict=True)]
    assert np.array_equal(resumed, steps[7:])


def test_what_cannot_work_is_refused():
    ds = corpus([37] * 3)
    with pytest.raises(GristmillError, match="needs token ids"):
        numbered(3).lm_batches(1, 1)
    with pytest.raises(GristmillError, match="too few for 50 rows"):
        list(ds.lm_batches(50, 10, stateful=True))
    with pytest.raises(GristmillError, match="multiple of the 2 rows"):
        list(ds.lm_batches(2, 10, stateful=True, epoch_size=5))
    with pytest.raises(GristmillError, match=r"batch_size \* world_size=2"):
        ds.lm_batches(3, 10, stateful=True).load_state_dict(ds.lm_batches(2, 10, stateful=True).state_dict())
