import os
import wave

import h5py
import numpy as np
import pytest

import gristmill as gm
from tests.plans.signals import SPAN, built, by_draw, signal, write, write_signals
from tests.support import Calls, python, shard_names, start, wait_until


def random_window(file, rng):
    start = rng.integers(len(file["signal"]) - 9)
    return {"signal": file["signal"][start : start + 10], "start": start}


def test_each_draw_has_its_own_generator_whatever_the_workers_or_n(tmp_path):
    source = write_signals(tmp_path)
    plan = gm.plan(source, 200)
    dataset = built(plan.extract(random_window), workers=0)
    assert dataset.schema.names == ["signal", "start", "draw", "path"]
    assert all(row["signal"][0] == int(row["path"][0]) * SPAN + row["start"] for row in dataset)
    assert len({row["start"] for row in dataset}) > 180
    assert shard_names(built(plan.extract(random_window, open=h5py.File), workers=2)) == shard_names(dataset)
    assert by_draw(built(gm.plan(source, 300).extract(random_window), workers=0))[:200] == by_draw(dataset)


def test_any_format_is_opened_once_and_closed(tmp_path):
    for number in range(3):
        with wave.open(str(tmp_path / f"{number}.wav"), "wb") as file:
            file.setparams((1, 1, 8000, 0, "NONE", ""))
            file.writeframes(bytes([number]) * 100)
    opened = []

    def open_wave(path):
        opened.append(wave.open(str(path)))  # noqa: SIM115
        return opened[-1]

    def frames(file, rng):
        file.setpos(rng.integers(90))
        return np.frombuffer(file.readframes(10), np.uint8)

    dataset = built(gm.plan(tmp_path, 60).extract(frames, open=open_wave, version=1), workers=0)
    assert all(row["data"].tolist() == [int(row["path"][0])] * 10 for row in dataset)
    assert len(opened) == 3 and all(file.getfp() is None for file in opened)


def test_only_new_draws_and_changed_files_are_extracted_again(tmp_path):
    source, calls = write_signals(tmp_path / "in"), Calls(tmp_path)

    def first(file, rng):
        calls(os.path.basename(file.filename))
        return {"first": file["signal"][0]}

    def build(n):
        return built(gm.plan(source, n).extract(first), tmp_path / "out", workers=0), calls.take()

    assert len(build(100)[1]) == 100
    assert len(build(130)[1]) == 30
    write(source / "1.h5", signal=-signal(1, 5))
    dataset, called = build(130)
    assert set(called) == {"1.h5"} and sum(row["first"] < 0 for row in dataset) == len(called)


def test_failures_name_the_file_and_the_draw(tmp_path):
    plan = gm.plan(write_signals(tmp_path), 80)
    (tmp_path / "1.h5").write_text("not HDF5")
    (tmp_path / "2.h5").unlink()
    write(tmp_path / "3.h5", other=[1])
    dataset = built(plan.extract(random_window), workers=0, on_error="skip")
    lost = {(row["path"], row["draw"]) for row in plan.table.to_pylist() if row["path"] != "0.h5"}
    assert {(row["path"], row["record"]) for row in dataset.failures.to_pylist()} == lost
    assert len(dataset) == 80 - len(lost)


def test_a_wrong_function_is_explained(tmp_path):
    plan = gm.plan(write_signals(tmp_path, 1), 2)
    with pytest.raises(gm.GristmillError, match="two arguments"):
        plan.extract(lambda file: {})
    with pytest.raises(gm.GristmillError, match="returned None"):
        plan.extract(lambda file, rng: None).head()


SCRIPT = """
import os, sys, time
import gristmill as gm

def slow(file, rng):
    with open("calls.log", "a") as log:
        log.write("call\\n")
    time.sleep(0.03 * ("SLOW" in os.environ))
    return {"value": file["signal"][rng.integers(3000)]}

gm.plan("in", 300).extract(slow).build(sys.argv[1], workers=0)
"""


def test_a_killed_extraction_resumes(tmp_path):
    write_signals(tmp_path / "in")
    calls = Calls(tmp_path)
    with start("-c", SCRIPT, "out", cwd=tmp_path, env={**os.environ, "SLOW": ""}) as process:
        wait_until(lambda: any(tmp_path.glob("out/.gristmill/work/*.arrow")))
        process.kill()
    calls.take()
    assert python("-c", SCRIPT, "out", cwd=tmp_path).returncode == 0
    assert 0 < len(calls.take()) < 300
    expected = gm.plan(tmp_path / "in", 300).extract(lambda file, rng: {"value": file["signal"][rng.integers(3000)]})
    assert gm.open(tmp_path / "out").to_arrow() == built(expected, workers=0).to_arrow()
