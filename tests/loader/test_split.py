from collections import Counter

import numpy as np
import pytest

import gristmill as gm
from tests.loader.stored import flat, numbered, store
from tests.plans.papers import pdf


def column(ds, name="n"):
    return ds.to_arrow()[name].to_pylist()


def test_a_split_parts_the_rows_by_seed_and_copies_nothing():
    ds = numbered(1000, cuts=[0, 400])
    train, test = ds.split(test=0.25)
    assert len(test) == 250 and sorted(column(train) + column(test)) == list(range(1000))
    assert train.path == test.path == ds.path
    assert column(test) == column(numbered(1000).split(250)[1]) != column(ds.split(0.25, seed=1)[1])
    assert sorted(flat(test.batches(16))) == column(test)
    for n, index in test.batches(16, columns=("n", gm.row_index)):
        assert [test[i]["n"] for i in index] == n.tolist()
    assert len(train.split(0.1)[1]) == 75


def test_new_rows_barely_move_a_split():
    before, after = (set(column(numbered(count).split(0.2)[1])) for count in (5000, 5500))
    assert len(before ^ {row for row in after if row < 5000}) < 40


def test_rows_of_one_origin_stay_together():
    rows = gm.from_data({"n": np.arange(200)}).flat_map(lambda row: [row] * 3).build(workers=1)
    train, test = rows.split(0.3)
    assert len(test) == 180 and not set(column(train)) & set(column(test))


@pytest.mark.parametrize("stratify", [None, "label"])
def test_rows_of_one_value_stay_together(stratify):
    rng = np.random.default_rng(0)
    ds = store({"author": rng.integers(0, 300, 2000).astype(str), "label": rng.integers(0, 3, 2000)}, cuts=[700])
    train, test = ds.split(0.2, by="author", stratify=stratify)
    assert abs(len(test) - 400) < 15 and not set(column(train, "author")) & set(column(test, "author"))


def test_a_stratified_split_has_each_class_in_proportion():
    _, test = store({"y": ["a"] * 900 + ["b"] * 90 + ["c"] * 10}, cuts=[905]).split(0.1, stratify="y")
    assert Counter(column(test, "y")) == {"a": 90, "b": 9, "c": 1}
    assert len(store({"y": np.arange(300) // 3}).split(0.1, stratify="y")[1]) == 30


def test_a_split_that_lacks_a_class_has_the_classes_of_the_whole():
    _, test = store({"y": list("dcba")}).split(1)
    ((hot,),) = test.batches(1, columns=(gm.one_hot("y"),))
    assert test.classes("y") == list("abcd") and hot.tolist() == [[float(y == test[0]["y"]) for y in "abcd"]]


def test_neither_side_is_ever_empty():
    assert [len(numbered(3).split(share)[1]) for share in (0.01, 0.99)] == [1, 2]
    for share in (0, 1.0, 3, -1, "0.1"):
        with pytest.raises(gm.GristmillError, match="test must be"):
            numbered(3).split(share)
    with pytest.raises(gm.GristmillError, match="All the rows have one 'y'"):
        store({"y": [1, 1]}).split(by="y")


def test_pages_of_one_paper_and_windows_of_one_file_stay_together(tmp_path):
    for number in range(5):
        (tmp_path / f"{number}.pdf").write_bytes(pdf(*["A page."] * 6))
        np.save(tmp_path / f"{number}.npy", np.arange(100))
    pages = gm.read(tmp_path, pattern="*.pdf").select("text")
    windows = gm.plan(tmp_path, 60, pattern="*.npy").windows("signal", 50)
    for rows in pages, windows:
        sides = rows.build(workers=1).split(0.4)
        train, test = ({side.origin(row).path for row in range(len(side))} for side in sides)
        assert train and test and not train & test
