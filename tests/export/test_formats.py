import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models.word2vec import LineSentence

import gristmill as gm
from gristmill import GristmillError
from gristmill.flow.types import nest
from gristmill.store.exports import job
from tests.loader.stored import documents, sparse_table, store


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(job, "PIECE_BYTES", 500)


def test_parquet_keeps_values_and_types(tmp_path):
    arrays = np.arange(600, dtype=np.float32).reshape(100, 2, 3)
    ds = store({"input_ids": documents(range(100)), "x": nest(arrays), "y": ["a", None] * 50}, cuts=[0, 40])
    assert pq.read_table(ds.export(tmp_path / "all.parquet")).equals(ds.to_arrow())
    _, test = ds.split(0.3)
    some = test.export(tmp_path / "new" / "some.data", format="parquet", columns=["Y", "x"])
    assert pq.read_table(some).equals(test.to_arrow().select(["y", "x"]))


@pytest.mark.parametrize("separator", [None, 1])
def test_flat_ids_are_the_text_that_a_language_model_gets(tmp_path, separator):
    ids = documents([0, 5, 0, 0, 70] * 30, dtype=np.uint16)
    for ds in store({"n": range(150), "input_ids": ids}, cuts=[9], separator_id=separator).split():
        flat = np.load(ds.export(tmp_path / "ids.npy"), mmap_mode="r")
        ((x, y),) = ds.lm_batches(1, len(flat) - 1, shuffle=False)
        assert flat.dtype == np.uint16 and flat.tolist() == [x[0, 0], *y[0]]
        assert len(flat) == ds.num_tokens + len(ds) * (separator is not None)


@pytest.mark.parametrize("shape", [(300,), (300, 2, 3), (0,)])
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_numpy_reads_a_column_of_arrays(tmp_path, shape, dtype):
    arrays = np.random.default_rng(0).integers(0, 2, shape).astype(dtype)
    loaded = np.load(store({"x": nest(arrays)}).export(tmp_path / "x.npy"))
    np.testing.assert_array_equal(loaded, arrays, strict=True)


@pytest.mark.parametrize("name", ["words.txt", "words.txt.gz"])
def test_gensim_reads_the_sentences_of_word_ids(tmp_path, name):
    texts = [
        "",
        "rare1",
        "é 漢字 " + "long" * 9,
        "a b " * 6000,
        *(f"a rare{n}x é 漢字 b {'long' * 9}" for n in range(99)),
    ]
    ds = gm.from_data(texts).tokenize(gm.Words(min_count=2)).build()
    assert list(LineSentence(str(ds.export(tmp_path / name)))) == [words for words in ds.sentences() if words]
    lines = ds.export(tmp_path / "plain.txt").read_text().split("\n")
    assert len(lines) == len(ds) + 1 and lines[:3] == ["", "", texts[2]]


def test_text_keeps_to_one_line_a_row(tmp_path):
    path = store({"n": [1, 2, 3], "text": ["a\nb\rc", None, "é"]}).export(tmp_path / "a.txt")
    assert path.read_bytes() == "a b c\n\né\n".encode()


def test_a_word_with_a_space_is_refused(tmp_path):
    ds = gm.from_data(["new york,paris"]).tokenize(gm.Words(split=lambda text: text.split(","))).build(workers=1)
    with pytest.raises(GristmillError, match="'new york' would not be read back"):
        ds.export(tmp_path / "a.txt")


def test_cntk_text_has_the_documented_form(tmp_path):
    flowers = store({"sepal size": nest(np.array([[1.5, 2], [3, 1e-7]])), "label": ["b", "a"], "ok": [None, True]})
    assert flowers.export(tmp_path / "a.ctf").read_text().splitlines() == [
        "|sepal_size 1.5 2 |label 1:1",
        "|sepal_size 3 1e-07 |label 0:1 |ok 1",
    ]
    tokens = store({"label": [5, -6], "input_ids": [[7, 8], []]}, cuts=[1])
    assert tokens.export(tmp_path / "b.ctf").read_text().splitlines() == [
        "0 |label 5 |input_ids 7:1",
        "0 |input_ids 8:1",
        "1 |label -6",
    ]


def test_cntk_text_is_read_back(tmp_path):
    rng = np.random.default_rng(0)
    samples = [[{"indices": [4, 1], "values": [2.5, n]}, {"indices": [], "values": []}][: n % 3] for n in range(200)]
    steps = [rng.normal(size=(1 + n % 4, 3)).astype(np.float32).tolist() for n in range(200)]
    table = sparse_table(samples, sequences=True).append_column(
        "steps", pa.array(steps, pa.large_list(pa.list_(pa.float32(), 3)))
    )
    ds = store(table, cuts=[77])
    again = gm.read(ds.export(tmp_path / "a.ctf")).build().to_arrow()
    assert again.select(table.column_names).to_pylist() == ds.to_arrow().to_pylist()


def test_cntks_own_files_survive_the_trip(shared, tmp_path):
    for name in ("5x5_jagged", "composite_test", "logreg_head", "tf_data"):
        ds = gm.read(shared / "ctf" / f"{name}.ctf").build()
        again = gm.read(ds.export(tmp_path / f"{name}.ctf")).build()
        assert again.to_arrow().select(ds.schema.names).equals(ds.to_arrow(), check_metadata=True)


@pytest.mark.parametrize(
    ("columns", "name", "message"),
    [
        ({"x": [1.0, np.nan]}, "a.ctf", r"Row 1 \(item 1\) has a missing or infinite"),
        ({"x": [[1], [2, None]]}, "a.ctf", r"Row 1 .* missing"),
        ({"x": [[1], []]}, "a.ctf", r"Row 1 .* no sample"),
        ({"x": [b"", b""]}, "a.ctf", "'x' holds binary"),
        ({"n": [1, 2], "text": ["Free", "text"]}, "a.ctf", "'text' holds string"),
        ({"a b": [1, 2], "a_b": [1, 2]}, "a.ctf", "Two columns"),
        ({"x": [1, None]}, "a.npy", r"Row 1 .* missing"),
        ({"x": ["a", "b"]}, "a.npy", "'x' holds string"),
        ({"x": [1, 2], "y": [1, 2]}, "a.npy", "holds one column"),
        ({"input_ids": [[1], [2]]}, "a.txt", "keep_text=True"),
        ({"x": [1, 2]}, "a.csv", "tells no format"),
        ({"x": [1, 2]}, "a.parquet.gz", "Leave that extension off"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_leaves_the_old_file(tmp_path, columns, name, message):
    (tmp_path / name).write_text("before")
    with pytest.raises(GristmillError, match=message):
        store(columns, cuts=[1]).export(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]
