import os
import shutil

import pytest

import gristmill as gm
from gristmill.runner import tasks
from tests.support import shard_names


@pytest.fixture
def build(calls):
    def shout(row):
        calls(row["text"])
        return {"text": row["text"].upper()}

    def build(source, out, **options):
        return gm.read(source, **options).map(shout).build(out, workers=0)

    return build


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        (lambda source: (source / "25b.txt").write_text("added"), ["added"]),
        (lambda source: (source / "25.txt").write_text("edited"), ["edited"]),
        (lambda source: (source / "25.txt").unlink(), []),
        (lambda source: (source / "25.txt").touch(), []),
    ],
)
def test_only_the_changed_file_is_redone(build, calls, source, out, change, redone):
    build(source, out)
    calls.take()
    change(source)
    rebuilt = build(source, out)
    assert calls.take() == redone
    assert shard_names(rebuilt) == shard_names(build(source, None))


def test_a_line_put_into_a_big_file_is_all_that_is_redone(build, calls, tmp_path, out):
    lines = [f"{i} {'x' * 10_000}" for i in range(2000)]
    for text in (lines, ["new", *lines]):
        calls.take()
        (tmp_path / "big.txt").write_text("\n".join(text))
        dataset = build(tmp_path / "big.txt", out)
    assert calls.take() == ["new"]
    assert [row["text"] for row in dataset] == [line.upper() for line in text]


def test_a_rerun_reads_no_data(build, source, out, monkeypatch):
    before = shard_names(build(source, out))
    monkeypatch.setattr(tasks, "_read", None)
    assert shard_names(build(source, out)) == before


def test_moving_the_source_or_the_dataset_invalidates_nothing(build, calls, source, out, tmp_path, capsys):
    build(source, out)
    calls.take()
    dataset = build(shutil.move(source, tmp_path / "elsewhere"), shutil.move(out, tmp_path / "moved"))
    assert (calls.take(), len(dataset)) == ([], 50)
    assert "reused 1 of 1" in capsys.readouterr().err


def test_other_content_with_the_same_sizes_and_times_is_not_mistaken(build, source, out, tmp_path):
    build(source, out)
    twin = shutil.copytree(source, tmp_path / "twin")
    for path in twin.iterdir():
        status = path.stat()
        path.write_text(path.read_text().replace("document", "imposter"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert build(twin, out)[0]["text"] == "IMPOSTER 0"


def test_a_change_downstream_does_not_repeat_a_slow_step(calls, out):
    slow = gm.from_data(["a", "b"]).map(lambda row: calls() or {})
    slow.map_batches(lambda group: {"x": [1, 1]}).build(out, workers=0)
    assert slow.map_batches(lambda group: {"x": [2, 2]}).build(out, workers=0)[0]["x"] == 2
    assert len(calls.take()) == 2


@pytest.mark.parametrize("listing", [lambda s: gm.read(s, format="path"), lambda s: gm.from_data(sorted(s.iterdir()))])
def test_a_file_whose_path_is_in_a_row_is_input(calls, source, out, listing):
    def load(row):
        calls(row["path"].name)
        return {"text": row["path"].read_text()}

    listing(source).map(load).build(out, workers=0)
    calls.take()
    (source / "07.txt").write_text("edited")
    assert listing(source).map(load).build(out, workers=0)[7]["text"] == "edited"
    assert calls.take() == ["07.txt"]


def test_a_file_that_an_earlier_step_names_is_input(source, out):
    folder = str(source)
    pipeline = gm.from_data(["07.txt"]).map(lambda row: {"file": type(source)(folder, row["text"])})
    pipeline = pipeline.map(lambda row: {"text": row["file"].read_text()})
    pipeline.build(out, workers=0)
    (source / "07.txt").write_text("edited")
    assert pipeline.build(out, workers=0)[0]["text"] == "edited"


def test_captured_files_and_depends_on_are_input(tmp_path, capsys):
    path = tmp_path / "suffix.txt"
    name = str(path)

    def read_by_name(row):
        with open(name) as file:
            return {"suffix": file.read()}

    captured = gm.from_data(["a"]).map(lambda row: {"suffix": path.read_text()})
    declared = gm.from_data(["a"]).map(read_by_name, depends_on=name)
    for text in ("one", "two"):
        path.write_text(text)
        assert captured.build(tmp_path / "captured", workers=0)[0]["suffix"] == text
        assert declared.build(tmp_path / "declared", workers=0)[0]["suffix"] == text
    assert capsys.readouterr().err.count("has changed (in the file suffix.txt)") == 2


def test_a_generator_is_replayed_but_its_rows_are_not_processed_again(calls, out):
    def items(count, fail):
        yield from map(str, range(count))
        if fail:
            raise ConnectionError

    def build(*arguments):
        return gm.from_data(items(*arguments)).map(lambda row: calls(row["text"]) or {}).build(out, workers=0)

    with pytest.raises(ConnectionError):
        build(3500, True)
    first = calls.take()
    assert len(build(4000, False)) == 4000
    assert first and sorted(first + calls.take()) == sorted(map(str, range(4000)))
