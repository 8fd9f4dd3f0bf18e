import gzip
import zipfile

import h5py
import numpy as np
import pytest

import gristmill as gm
from gristmill.sources import cutting, kept_open
from gristmill.sources.formats import hdf5
from tests.plans.signals import SPAN, built, signal, write, write_signals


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


def link_to(path, target, kind):
    with h5py.File(path, "w") as file:
        if kind == "link":
            file["signal"] = h5py.ExternalLink(target, "signal")
        else:
            layout = h5py.VirtualLayout((50,), np.float32)
            layout[:] = h5py.VirtualSource(target, "signal", (50,))
            file.create_virtual_dataset("signal", layout)


@pytest.mark.parametrize("kind", ["link", "virtual"])
@pytest.mark.parametrize(
    "pipeline",
    [
        lambda path: gm.read(path),
        lambda path: gm.read([path]).filter(bool),
        lambda path: gm.plan([path], 3).windows("signal", 10),
        lambda path: gm.plan([path], 3).extract(lambda file, rng: {"signal": file["signal"][:10]}),
    ],
)
def test_a_change_to_a_file_that_is_only_linked_to_gives_new_rows(tmp_path, kind, pipeline):
    write(tmp_path / "parts" / "real.h5", signal=signal(1, 50))
    link_to(tmp_path / "front.h5", "parts/real.h5", kind)

    def build():
        return built(pipeline(tmp_path / "front.h5"), tmp_path / "out", workers=0)

    first = build()
    assert {np.min(row["signal"]) // SPAN for row in first} == {1}
    made_at = [path.stat().st_ino for path in sorted((tmp_path / "out" / "shards").iterdir())]
    build()
    assert made_at == [path.stat().st_ino for path in sorted((tmp_path / "out" / "shards").iterdir())]
    write(tmp_path / "parts" / "real.h5", signal=signal(2, 50), other=[1])
    assert {np.min(row["signal"]) // SPAN for row in build()} == {2}


@pytest.mark.parametrize("slow_seconds", [-1, 60])
def test_extracting_in_this_process_leaves_no_file_open(tmp_path, monkeypatch, slow_seconds):
    monkeypatch.setattr(kept_open, "SLOW_SECONDS", slow_seconds)
    write(tmp_path / "real.h5", signal=signal(0, 50))
    link_to(tmp_path / "front.h5", "real.h5", "link")
    pipeline = gm.plan([tmp_path / "front.h5"], 3).extract(lambda file, rng: file["signal"][:10])
    for run in pipeline.head, lambda: built(pipeline, workers=0):
        run()
        held = map(h5py.h5f.get_name, h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_DATASET))
        assert not [name for name in held if name.startswith(bytes(tmp_path))]


def test_a_small_file_that_stands_for_a_big_one_is_cut_into_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "SPLIT_BYTES", 100)
    write(tmp_path / "real.h5", signal=signal(0, 50))
    link_to(tmp_path / "front.h5", "real.h5", "virtual")
    ds = built(gm.read(tmp_path / "front.h5"))
    assert ds.to_arrow()["signal"].to_pylist() == list(range(50))
    assert len(ds._view.manifest.shards) > 1
