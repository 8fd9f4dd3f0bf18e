import gzip
import zipfile

import h5py
import numpy as np
import pytest

import gristmill as gm
from gristmill.sources import cutting
from gristmill.sources.formats import hdf5
from tests.plans.signals import built, signal, write, write_signals


def test_datasets_are_columns_and_rows_lie_along_the_first_axis(tmp_path):
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    records = np.array([(1, b"one"), (2, b"two")], [("id", ">i4"), ("name", "S5")])
    path = write(tmp_path / "a.h5", images=images, records=records, **{"meta/label": ["é", ""], "ok": [True, False]})
    with h5py.File(path, "a") as file:
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype(np.int32))
        ragged[0], ragged[1] = [1, 2, 3], [4]
        file["broken"] = h5py.SoftLink("/nowhere")
    dataset = built(gm.read(path))
    assert dataset.to_arrow().to_pydict() == {
        "images": images.tolist(),
        "meta/label": ["é", ""],
        "ok": [True, False],
        "ragged": [[1, 2, 3], [4]],
        "records/id": [1, 2],
        "records/name": ["one", "two"],
    }
    assert dataset[1]["images"].shape == (3, 4) and dataset.origin(1) == ("a.h5", 2)
    assert gm.read(path, columns=["records/id", "ok"]).head(1) == [{"records/id": 1, "ok": True}]


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "chunks": (300,)}, {"compression": "lzf", "chunks": (7,)}]
)
def test_a_big_file_is_cut_into_splits(tmp_path, monkeypatch, options):
    for module in cutting, hdf5:
        monkeypatch.setattr(module, "SPLIT_BYTES", 4000)
    dataset = built(gm.read(write_signals(tmp_path, 2, 5000, **options)))
    assert len(dataset._view.manifest.shards) >= 6
    assert dataset.to_arrow()["signal"].to_pylist() == [*signal(0, 5000), *signal(1, 5000)]
    assert dataset.origin(9999) == ("1.h5", 5000)


def test_datasets_of_unequal_length_need_a_choice(tmp_path):
    path = write(tmp_path / "a.hdf5", x=[1, 2, 3], classes=["a", "b"], rate=8000, title="Birds")
    with pytest.raises(gm.GristmillError, match=r"classes \(2,\), rate \(\), title \(\), x \(3,\)\. Choose some"):
        built(gm.read(path))
    assert len(built(gm.read(path, columns=["x"]))) == 3
    [row] = built(gm.read(path, unit="file")).to_arrow().to_pylist()
    assert row == {"classes": ["a", "b"], "rate": 8000, "title": "Birds", "x": [1, 2, 3]}


def test_a_damaged_file_is_a_failure_and_an_empty_one_has_no_rows(tmp_path):
    write_signals(tmp_path, 3, 10)
    (tmp_path / "0.h5").write_bytes((tmp_path / "0.h5").read_bytes()[:900])
    write_signals(tmp_path / "empty", 1, 0)
    dataset = built(gm.read(tmp_path), on_error="skip")
    assert len(dataset) == 20 and dataset.failures["path"].to_pylist() == ["0.h5"]


def test_files_in_an_archive_or_compressed_give_the_same_rows(tmp_path):
    path = write(tmp_path / "a.h5", {"compression": "gzip"}, x=signal(0, 100))
    (tmp_path / "a.h5.gz").write_bytes(gzip.compress(path.read_bytes()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "a.h5")
    for name in "a.h5.gz", "a.zip":
        assert built(gm.read(tmp_path / name)).to_arrow() == built(gm.read(path)).to_arrow()


def test_text_in_another_encoding_is_named_and_can_be_read(tmp_path):
    path = write(tmp_path / "a.h5", name=np.array(["café".encode("cp1252")]))
    with pytest.raises(gm.GristmillError, match="encoding="):
        built(gm.read(path))
    assert gm.read(path, encoding="cp1252").head() == [{"name": "café"}]
