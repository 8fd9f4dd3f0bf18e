import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gristmill as gm
from gristmill.sampling import cutting
from gristmill.sources.formats import hdf5_windows
from tests.plans.signals import built, by_draw, signal, write, write_signals
from tests.support import shard_names

FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"compression": "lzf"},
    {"shuffle": True},
]


def assert_windows_are_true(dataset, length):
    for row in dataset:
        number = int(os.path.basename(row["path"]).partition(".")[0])
        assert row["signal"].tolist() == signal(number, row["offset"] + length)[row["offset"] :].tolist()


@pytest.fixture
def small_splits(monkeypatch):
    monkeypatch.setattr(cutting, "SPLIT_BYTES", 80_000)


@pytest.mark.parametrize("options", [{}, {"chunks": (70,)}, {"compression": "gzip"}, {"compression": "lzf"}])
def test_windows_are_the_files_values_grouped_and_sorted(tmp_path, options):
    write_signals(tmp_path, **options)
    files = {"path": [tmp_path / f"{n}.h5" for n in range(4)], "kinds": [["a"], ["a", "b"], [], ["c"]]}
    plan = gm.plan(files, 300)
    dataset = built(plan.windows(["signal", "target"], 100))
    assert dataset.schema.names == ["signal", "target", "draw", "path", "offset", "kinds"]
    assert dataset.to_arrow().select(plan.table.column_names).sort_by("draw").to_pylist() == plan.table.to_pylist()
    assert_windows_are_true(dataset, 100)
    assert all((row["target"] == row["signal"] % 7).all() and row["target"].dtype == np.int8 for row in dataset)
    places = [(row["path"], row["offset"]) for row in dataset]
    assert places == sorted(places)
    assert dataset.origin(0) == ("0.h5", dataset[0]["draw"])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_every_layout_reads_as_h5py_does(tmp_path, monkeypatch, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    shape = (pick(1, 9, 200), *pick((), (1,), (5,), (4, 3)))
    values = (rng.random(shape) * 100).astype(pick("f4", ">f8", "i2", ">u4", "u1", "f2", "?", "c8"))
    options = {}
    if pick(True, True, False):
        options = {"chunks": tuple(int(rng.integers(1, min(size, 40) + 1)) for size in shape), **pick(*FILTERS)}
        options["maxshape"] = tuple(pick(size, None) for size in shape)
    with h5py.File(tmp_path / "a.h5", "w", libver=pick("earliest", "latest"), userblock_size=pick(0, 0, 512)) as file:
        dataset = file.create_dataset("x", shape, values.dtype, **options)
        written = pick(shape[0], shape[0], shape[0] // 2, 0)
        if written:
            dataset[:written] = values[:written]
        values[written:] = 0
    length = int(rng.integers(1, shape[0] + 1))
    starts = np.sort(rng.integers(0, shape[0] - length + 1, pick(1, 3, 40)))
    monkeypatch.setattr(hdf5_windows, "SMALL_INDEX", pick(256, -(10**6)))
    monkeypatch.setattr(hdf5_windows, "PACKED_BYTES_AT_ONCE", pick(100, 1 << 20))
    with h5py.File(tmp_path / "a.h5") as file:
        windows = hdf5_windows.read_windows(file["x"], starts, length)
    np.testing.assert_array_equal(windows, np.stack([values[start : start + length] for start in starts]), strict=False)


@pytest.mark.parametrize("options", FILTERS[:4])
def test_common_layouts_are_read_without_h5pys_slicing(tmp_path, monkeypatch, options):
    write_signals(tmp_path, **options)
    monkeypatch.setattr(h5py.Dataset, "__getitem__", None)
    assert_windows_are_true(built(gm.plan(tmp_path, 50).windows("signal", 10)), 10)


def test_neighbours_share_the_decoding_of_a_chunk_and_other_chunks_are_not_read(tmp_path, monkeypatch):
    write_signals(tmp_path, 1, 100_000, chunks=(100,), compression="gzip")
    decoded, cut = [], hdf5_windows.cut_windows
    monkeypatch.setattr(hdf5_windows, "cut_windows", lambda *given: decoded.extend(given[2].numbers) or cut(*given))
    dataset = built(gm.plan(tmp_path, 200).windows("signal", 60))
    assert decoded == sorted({(row["offset"] + step) // 100 for row in dataset for step in (0, 59)})


def test_links_virtual_datasets_and_odd_types(tmp_path):
    write_signals(tmp_path / "parts", 1, 50)
    records = np.array([(row, row / 2) for row in range(50)], [("id", "i4"), ("value", "f4")])
    path = write(tmp_path / "a.h5", records=records, iq=np.arange(50) * (1 + 2j), words=[f"é{n}" for n in range(50)])
    with h5py.File(path, "a") as file:
        file["group/linked"] = h5py.ExternalLink("parts/0.h5", "signal")
        layout = h5py.VirtualLayout((50,), "f4")
        layout[:] = h5py.VirtualSource("parts/0.h5", "signal", (50,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("outside", data=signal(0, 50), external=[(str(tmp_path / "raw.bin"), 0, 200)])
    for row in built(gm.plan([path], 5).windows(["/group/linked", "virtual", "outside", "records", "iq", "words"], 3)):
        rows = list(range(row["offset"], row["offset"] + 3))
        assert all(row[name].tolist() == rows for name in ("group/linked", "virtual", "outside", "records/id"))
        assert row["iq"].tolist() == [[n, 2 * n] for n in rows]
        assert row["words"] == [f"é{n}" for n in rows]
    (tmp_path / "parts/0.h5").unlink()
    with pytest.raises(gm.BuildError, match=r"parts/0\.h5 is missing"):
        built(gm.plan([path], 5).windows("virtual", 3))


@pytest.mark.parametrize("order", "CF")
def test_windows_of_npy_files(tmp_path, order):
    values = np.arange(600, dtype=">i4").reshape(200, 3)
    np.save(tmp_path / "a.npy", np.asarray(values, order=order))
    for row in built(gm.plan(tmp_path, 40).windows("signal", 7)):
        assert row["signal"].tolist() == values[row["offset"] : row["offset"] + 7].tolist()


def test_every_offset_is_drawn_and_none_passes_the_end(tmp_path):
    write(tmp_path / "0.h5", signal=signal(0, 10))
    write(tmp_path / "1.h5", signal=signal(1, 13).astype(np.float64))
    dataset = built(gm.plan(tmp_path, 200).windows("signal", 10))
    assert {(row["path"], row["offset"]) for row in dataset} == {("0.h5", 0), *(("1.h5", n) for n in range(4))}
    assert_windows_are_true(dataset, 10)


def test_bad_files_fail_by_name_and_are_retried_once_mended(tmp_path):
    source = write_signals(tmp_path / "in", 8, compression="gzip")
    pipeline = gm.plan(source, 400).windows(["signal", "target"], 100)
    good = shard_names(built(pipeline))
    shutil.copytree(source, tmp_path / "spare")
    write(source / "1.h5", signal=signal(1, 99), target=signal(1, 99))
    write(source / "2.h5", other=signal(2, 500))
    write(source / "3.h5", signal=signal(3, 500), target=signal(3, 400))
    (source / "4.h5").write_bytes((source / "4.h5").read_bytes()[:3000])
    (source / "5.h5").unlink()
    with h5py.File(source / "6.h5") as file:
        chunk = file["signal"].id.get_chunk_info(0)
    with open(source / "6.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 8, chunk.byte_offset + chunk.size // 2)
    with pytest.raises(gm.BuildError, match=r"1\.h5:\d+, in windows: It is too short for a window of 100"):
        built(pipeline, tmp_path / "out")
    dataset = built(pipeline, tmp_path / "out", on_error="skip")
    errors = {row["path"]: row["error"] for row in dataset.failures.to_pylist()}
    expected = ["too short", "datasets are: other (500,)", "differ in length", "truncated", "No such file", "filter"]
    assert [words in errors[f"{n}.h5"] for n, words in enumerate(expected, 1)] == [True] * 6
    assert sorted([*dataset.failures["record"].to_pylist(), *(row["draw"] for row in dataset)]) == list(range(400))
    shutil.copytree(tmp_path / "spare", source, dirs_exist_ok=True)
    assert shard_names(built(pipeline, tmp_path / "out")) == good


def test_only_a_changed_file_is_read_again(tmp_path, small_splits):
    source = write_signals(tmp_path / "in", 6)
    pipeline = gm.plan(source, 900).windows("signal", 100)
    before = built(pipeline, tmp_path / "out")
    write(source / "2.h5", signal=-signal(2, 3000), target=np.zeros(3000, np.int8))
    after = built(pipeline, tmp_path / "out")
    assert all((row["signal"][0] < 0) == (row["path"] == "2.h5") for row in after)
    assert 0 < len(set(shard_names(after)) - set(shard_names(before))) <= len(shard_names(after)) / 5


def test_a_loaded_plan_reuses_the_work_after_the_share_has_moved(tmp_path, capsys):
    plan = gm.plan(write_signals(tmp_path / "in"), 100)
    plan.save(tmp_path / "plan.parquet")
    names = shard_names(built(plan.windows("signal", 10), tmp_path / "out"))
    (tmp_path / "in").rename(tmp_path / "moved")
    loaded = gm.Plan.load(tmp_path / "plan.parquet", root=tmp_path / "moved")
    assert shard_names(loaded.windows("signal", 10).build(tmp_path / "out")) == names
    assert f"reused {len(names)} of {len(names)}" in capsys.readouterr().err


def test_another_plan_gives_new_rows_and_a_larger_one_keeps_the_old(tmp_path):
    source = write_signals(tmp_path / "in")

    def rows(n, seed=0):
        return by_draw(built(gm.plan(source, n, seed=seed).windows("signal", 5), tmp_path / "out"))

    assert rows(50) == rows(80)[:50] != rows(50, seed=1)


def test_shards_do_not_depend_on_workers(tmp_path, small_splits):
    pipeline = gm.plan(write_signals(tmp_path / "in", compression="gzip"), 2000).windows("signal", 100)
    names = shard_names(built(pipeline, workers=0))
    assert len(names) > 8 and shard_names(built(pipeline, workers=3)) == names
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert shard_names(built(pipeline, tmp_path / "out", executor=executor)) == names


def test_windows_go_on_to_steps_and_batches(tmp_path):
    pipeline = gm.plan(write_signals(tmp_path), 40).windows("signal", 8).map(lambda row: {"top": row["signal"].max()})
    assert pipeline.head(1)[0]["top"] == pipeline.head(1)[0]["signal"][-1]
    batch = next(iter(built(pipeline, workers=0).batches(16, columns=["signal", "top"])))
    assert batch["signal"].shape == (16, 8) and (batch["signal"][:, -1] == batch["top"]).all()


def test_bad_arguments_are_refused():
    plan = gm.plan({"path": ["a.h5"], "signal": ["loud"]}, 1)
    for name, length, message in ("x", 0, "length must"), ([], 5, "name of a dataset"), ("signal", 5, "Two columns"):
        with pytest.raises(gm.GristmillError, match=message):
            plan.windows(name, length)
