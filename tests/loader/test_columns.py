import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gristmill as gm
from gristmill import GristmillError
from gristmill.flow.types import nest
from gristmill.loader import collating, stacking
from tests.loader.stored import documents, numbered, sparse_table, store


def only(ds, **options):
    (batch,) = ds.batches(len(ds), shuffle=False, **options)
    return batch


@pytest.mark.parametrize("rows", [50, 40_000])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, np.int64, bool])
def test_numbers_and_arrays_keep_their_values_and_types(dtype, rows):
    rng = np.random.default_rng(0)
    scalars, arrays = rng.integers(0, 3, rows).astype(dtype), rng.integers(0, 3, (rows, 7, 5)).astype(dtype)
    ds = store({"scalar": scalars, "array": nest(arrays)}, cuts=[0, 9, 9, 30], chunk=rows // 7)
    for scalar, array, index in ds.batches(rows // 6, columns=("scalar", "array", gm.row_index)):
        np.testing.assert_array_equal(scalar, scalars[index], strict=True)
        np.testing.assert_array_equal(array, arrays[index], strict=True)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 70), min_size=1, max_size=60), st.integers(1, 9), st.sampled_from(["left", "right"]))
def test_ids_are_padded_to_the_longest_in_the_batch(lengths, batch_size, side):
    ids = documents(lengths, dtype=np.uint16)
    ds = store({"input_ids": ids}, cuts=[len(lengths) // 2], chunk=7, pad_id=3, padding_side=side)
    for padded, mask, index in ds.batches(batch_size, columns=("input_ids", "attention_mask", gm.row_index)):
        width = max(lengths[i] for i in index)
        assert padded.dtype == mask.dtype == np.int64 and padded.shape == mask.shape == (len(index), width)
        for row, row_mask, i in zip(padded.tolist(), mask.tolist(), index, strict=True):
            own, rest = ids[i].as_py(), width - lengths[i]
            assert row == ([3] * rest + own if side == "left" else own + [3] * rest)
            assert row_mask == [int(token != 3) for token in row]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_ids_keep_their_sign(dtype):
    row = [np.iinfo(dtype).min, np.iinfo(dtype).max] * 5
    ids = pa.array([row, row[:3]], pa.large_list(pa.from_numpy_dtype(dtype)))
    assert only(store({"input_ids": ids}, pad_id=1))["input_ids"].tolist() == [row, row[:3] + [1] * 7]


def test_large_ids_are_unchanged_and_a_missing_pad_id_is_the_separator():
    ids = pa.array([[65_536, 2**32 - 1], [7]], pa.large_list(pa.uint32()))
    batch = only(store({"input_ids": ids}, pad_id=None, separator_id=50_256))
    assert batch["input_ids"].tolist() == [[65_536, 2**32 - 1], [7, 50_256]]
    assert batch["attention_mask"].tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (["pos", "neg"], np.array([1, 0])),
        (np.array([4, 2], np.int8), np.array([4, 2])),
        ([0.5, 2.0], np.array([0.5, 2], np.float32)),
        ([[1, 2], [3]], np.array([[1, 2], [3, -100]])),
    ],
)
def test_a_token_batch_holds_just_what_a_model_takes(label, expected):
    types = pa.array([[0, 1], [0]], pa.large_list(pa.uint8()))
    batch = only(store({"path": ["a", "b"], "input_ids": documents([2, 1]), "token_type_ids": types, "label": label}))
    assert list(batch) == ["input_ids", "attention_mask", "token_type_ids", "labels"]
    np.testing.assert_array_equal(batch["token_type_ids"], np.array([[0, 1], [0, 0]]), strict=True)
    np.testing.assert_array_equal(batch["labels"], expected, strict=True)


def test_sequences_of_any_depth_are_padded_and_masked():
    vectors = pa.array([[[1, 2], [3, 4]], [], [[5, 6]]], pa.large_list(pa.list_(pa.float32(), 2)))
    batch = only(store({"v": vectors, "deep": [[[1], [2, 3]], [[]], [[4]]], "bits": [[True], [], [False, True]]}))
    assert batch["v"].tolist() == [[[1, 2], [3, 4]], [[0, 0], [0, 0]], [[5, 6], [0, 0]]]
    assert batch["v"].dtype == np.float32 and batch["v_mask"].dtype == bool
    assert batch["v_mask"].tolist() == [[1, 1], [0, 0], [1, 0]]
    assert batch["deep"].tolist() == [[[1, 0], [2, 3]], [[0, 0], [0, 0]], [[4, 0], [0, 0]]]
    assert (batch["deep_mask"] == (batch["deep"] > 0)).all()
    assert batch["bits"].tolist() == [[1, 0], [0, 0], [0, 1]] and batch["bits_mask"].sum() == 3


def test_a_batch_of_empty_sequences_has_no_width():
    batch = only(store({"x": pa.array([[], []], pa.large_list(pa.float32()))}))
    assert batch["x"].shape == batch["x_mask"].shape == (2, 0)


def test_other_values_come_as_lists():
    columns = {
        "text": ["é", None, "", "long" * 50],
        "bytes": [b"\0", b"", None, b"x"],
        "words": [["a", None], [], None, ["b"]],
        "record": [{"a": 1, "b": [True]}, None, {"a": None, "b": []}, {"a": 4, "b": None}],
        "day": [datetime.date(2020, 1, day) for day in range(1, 5)],
        "price": [decimal.Decimal("1.50"), None, None, decimal.Decimal("2.25")],
        "nothing": [None] * 4,
    }
    columns = {name: values * 5 for name, values in columns.items()}
    for batch in store(columns, cuts=[1, 11]).batches(6, columns=[*columns, gm.row_index()]):
        for name, values in columns.items():
            assert batch[name] == [values[i] for i in batch["row_index"]]


def test_sparse_streams_are_dense_unless_asked():
    one, none, two = ({"indices": i, "values": v} for i, v in [([4], [2]), ([], []), ([1, 0, 1], [1, 3, 1])])
    plain = store(sparse_table([one, none, two]))
    dense = [[0, 0, 0, 0, 2], [0] * 5, [3, 2, 0, 0, 0]]
    assert only(plain)["s"].tolist() == only(plain, columns=(gm.stack("s"),))[0].tolist() == dense
    assert only(plain, sparse=True)["s"].format == "csr"
    assert only(plain, sparse=True)["s"].toarray().tolist() == dense
    sequences = store(sparse_table([[one, none], [two]], sequences=True))
    assert only(sequences)["s"].tolist() == [dense[:2], [dense[2], dense[1]]]
    kept = only(sequences, sparse=True)
    assert kept["s"].toarray().tolist() == only(sequences)["s"].tolist()
    assert kept["s_mask"].tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, 2, None]),
        pa.array([1.0, 2.0, None]),
        pa.array([True, True, None]),
        pa.array([[1], [2, 3], None]),
        pa.array([[1], [], [None, 3]]),
        pa.array([[1, 2], [3, 4], [5, None]], pa.list_(pa.int32(), 2)),
        pa.array([[[1]], [[2], []], [None]]),
    ],
)
def test_a_missing_number_is_an_error_that_names_its_row(values):
    with pytest.raises(GristmillError, match=r"Row 2 \(item 2\) has a missing value in the column 'x'"):
        list(store({"x": values}, cuts=[1]).batches(2))


def test_stack_joins_columns_as_float32():
    ds = store({"a": [1, 2], "b": [True, False], "c": nest(np.arange(8.0).reshape(2, 2, 2)), "d": [None, 5]})
    (x,) = only(ds, columns=(gm.stack("b", "a", "c", "d", missing=-1),))
    assert x.dtype == np.float32 and x.tolist() == [[1, 1, 0, 1, 2, 3, -1], [0, 2, 4, 5, 6, 7, 5]]


def test_classes_are_sorted_or_as_given():
    ds = store({"y": ["b", "c", "a", "b"]}, cuts=[2])
    assert ds.classes("y") == ["a", "b", "c"]
    hot, ids = only(ds, columns=(gm.one_hot("y"), gm.class_ids("y")))
    np.testing.assert_array_equal(ids, np.array([1, 2, 0, 1]), strict=True)
    np.testing.assert_array_equal(hot, np.eye(3, dtype=np.float32)[ids], strict=True)
    for classes, expected in [
        (["c", "b", "a", "z"], [1, 0, 2, 1]),
        ({"a": 0, "b": 0, "c": 3}, [0, 3, 0, 0]),
        (store({"y": ["c", "0", "b", "a"]}), [2, 3, 1, 2]),
    ]:
        assert only(ds, columns=[gm.class_ids("y", classes=classes)])["y"].tolist() == expected
        assert ds.batches(2, columns=[gm.one_hot("y", classes=classes)]).c == 4


def test_several_labels_give_several_ones():
    assert only(store({"y": [["b", "a"], [], ["b"]]}), columns=[gm.one_hot("y")])["y"].tolist() == [
        [1, 1],
        [0, 0],
        [0, 1],
    ]


def test_an_unknown_class_is_an_error():
    with pytest.raises(GristmillError, match=r"Row 1 .* has 'c' in the column 'y', which is not one of the 2 classes"):
        only(store({"y": ["a", "c"]}), columns=[gm.class_ids("y", classes=["a", "b"])])


def test_a_dict_names_the_parts_and_their_masks():
    batch = only(store({"x": [[1], [2, 3]], "n": [1, 2]}), columns={"inputs": "x", "y": gm.stack("n")})
    assert list(batch) == ["inputs", "inputs_mask", "y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["m"]}, "no column 'm'"),
        ({"columns": []}, "at least one column"),
        ({"columns": [3]}, "takes names"),
        ({"columns": ["n_mask"]}, "not padded"),
        ({"columns": ["n", gm.one_hot("n")]}, "Two parts"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"batch_size": None}, "how large"),
        ({"max_tokens": 10}, "differ in length"),
        ({"format": "tf"}, "format must be"),
        ({"device": "cuda"}, "no device"),
        ({"seed": None}, "seed must be"),
        ({"transform": 1}, "transform must be"),
        ({"rank": 1}, "together"),
        ({"rank": 2, "world_size": 2}, "below 2"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(GristmillError, match=message):
        numbered(3).batches(**{"batch_size": 2, **options})


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
def test_stack_takes_every_type_of_number_from_any_chunk(monkeypatch, kept_bytes):
    monkeypatch.setattr(stacking, "MOST_KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(collating, "BYTES_KEPT_AT_ONCE", 5000)
    draws = np.random.default_rng(0)
    kinds = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", *["float64"] * 20, "int16"]
    values = [draws.integers(-99, 99, 300).astype(kind) for kind in kinds]
    absent = draws.random((len(kinds), 300)) < np.linspace(0, 0.2, 300) * (np.arange(300) > 100)
    table = {f"c{i}": pa.array(column, mask=absent[i]) for i, column in enumerate(values)}
    ds, pairs = store({**table, "pair": nest(np.arange(600).reshape(-1, 2))}, [50, 51, 203], 37), np.arange(600)
    wanted = np.where(absent, -0.5, [column.astype(np.float32) for column in values]).T
    wanted = np.hstack([wanted[:, :3], pairs.reshape(-1, 2), wanted[:, 3:]])
    names = [*list(table)[:3], "pair", *list(table)[3:]]
    for features, rows in ds.batches(32, columns=(gm.stack(*names, missing=-0.5), gm.row_index)):
        assert features.dtype == np.float32 and np.array_equal(features, wanted[rows])
    with pytest.raises(GristmillError, match=r"missing value in the column 'c[23]'"):
        list(ds.batches(32, columns=gm.stack("c2", "c3")))
