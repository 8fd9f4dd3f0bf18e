import ctypes
import os
import signal
from pathlib import Path

import psutil
import pytest

import gristmill as gm
from tests.support import shard_names, start, wait_until


@pytest.fixture
def broken(tmp_path):
    """Steps fail while this file exists. A str, so that it is no input of theirs."""
    (tmp_path / "broken").touch()
    return str(tmp_path / "broken")


@pytest.fixture
def flaky(source, calls, broken):
    def parse(row):
        calls(row["text"])
        yield row
        if row["text"].endswith(" 7") and os.path.exists(broken):
            raise ValueError("no good")
        yield row

    return gm.read(source).flat_map(parse)


def test_the_rest_is_finished_and_the_rerun_does_only_what_failed(flaky, calls, broken, out):
    with pytest.raises(gm.BuildError, match=r"07.txt, in flat_map\(parse\): ValueError: no good") as caught:
        flaky.build(out, workers=2)
    assert "test_failures.py" in caught.value.failures["traceback"][0].as_py()
    assert len(calls.take()) == 50
    os.remove(broken)
    dataset = flaky.build(out, workers=0)
    assert calls.take() == ["document 7"]
    assert shard_names(dataset) == shard_names(flaky.build(workers=0))


def test_skipped_failures_are_listed_and_retried(flaky, calls, broken, out):
    dataset = flaky.build(out, workers=0, on_error="skip")
    assert (len(dataset), dataset.counts["failed"]) == (98, 1)
    assert dataset.failures.select(["path", "error"]).to_pylist() == [
        {"path": "07.txt", "error": "ValueError: no good"}
    ]
    calls.take()
    os.remove(broken)
    dataset = flaky.build(out, workers=0, on_error="skip")
    assert (len(dataset), len(dataset.failures), calls.take()) == (100, 0, ["document 7"])


def test_a_failure_survives_later_stages_with_its_line(tmp_path):
    (tmp_path / "n.txt").write_text("1\n0\n2\n")
    pipeline = gm.read(tmp_path / "n.txt").map(lambda row: {"x": 2 // int(row["text"])}).map_batches(lambda g: g)
    dataset = pipeline.build(workers=0, on_error="skip")
    assert ([row["x"] for row in dataset], dataset.failures["record"].to_pylist()) == ([2, 1], [2])


@pytest.mark.parametrize(
    ("die", "cause"),
    [(lambda: ctypes.string_at(0), "SIGSEGV"), (lambda: os.kill(os.getpid(), signal.SIGKILL), "memory ran out")],
)
def test_a_crash_is_pinned_on_its_input(die, cause):
    pipeline = gm.from_data({"n": range(40)}).map(lambda row: die() if row["n"] == 13 else {})
    dataset = pipeline.build(workers=2, on_error="skip")
    assert [row["n"] for row in dataset] == [n for n in range(40) if n != 13]
    (failure,) = dataset.failures.to_pylist()
    assert failure["record"] == 13 and cause in failure["error"]


def test_a_worker_that_dies_once_blames_nobody(broken):
    def step(row):
        if row["n"] == 3 and os.path.exists(broken):
            os.remove(broken)
            os._exit(1)
        return {}

    assert len(gm.from_data({"n": range(8)}).map(step).build(workers=1)) == 8


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_build_in_which_everything_fails_is_an_error(calls, on_error):
    with pytest.raises(gm.BuildError, match="KeyError: 'txet'"):
        gm.from_data(["a"] * 3000).map(lambda row: calls() or row["txet"]).build(workers=0, on_error=on_error)
    assert len(calls.take()) < 200 or on_error == "skip"


def test_one_bad_file_at_the_start_of_a_plan_does_not_stop_the_rest(tmp_path):
    for name, text in ("a", "bad"), ("b", "1"):
        (tmp_path / name).write_text(text)
    pipeline = gm.plan(tmp_path, 300).extract(lambda file, rng: {"n": int(file)}, open=lambda p: Path(p).read_text())
    with pytest.raises(gm.BuildError, match="The rest is finished"):
        pipeline.build(workers=0)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda data: data.map(lambda row: None), "use filter"),
        (lambda data: data.flat_map(lambda row: row), "Yield dicts"),
        (lambda data: data.map(lambda row: {"x": object()}), "'x' cannot hold this object"),
        (lambda data: data.map(lambda row: {"x": 1 if row["text"] == "a" else "one"}), "'x'"),
        (lambda data: data.map_batches(lambda group: {"x": [1], "y": [1, 2]}), "same number of rows"),
    ],
)
def test_a_wrong_result_says_what_to_return(step, message):
    with pytest.raises(gm.GristmillError, match=message):
        step(gm.from_data(["a", "b"])).build(workers=0)


def test_no_worker_outlives_its_parent(calls, out):
    script = f"""
import os, gristmill as gm
def spin(row):
    print(os.getpid(), file=open({calls.log!r}, "a"), flush=True)
    return 9 ** 9 ** 9 ** 9
gm.from_data(["a", "b"]).map(spin).build({str(out)!r}, workers=2)
"""
    with start("-c", script) as parent:
        wait_until(lambda: len(calls.peek()) == 2)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert {int(pid) for pid in calls.peek()} <= {child.pid for child in children}
    wait_until(lambda: all(map(has_ended, children)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
