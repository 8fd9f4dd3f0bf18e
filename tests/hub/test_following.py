import re
import shutil

import pytest

import gristmill as gm
from tests.hub.fake_hub import Repo
from tests.hub.published import NAME, Shards, dataset_of, metadata, parts, pipeline_of, rows, texts
from tests.plans.papers import pdf
from tests.support import Calls, command, wait_until

WORDS = list("abcdef")
OFTEN = {"push_to": NAME, "push_every": 0.01, "workers": 0}


def pausing(words, condition):
    """A pipeline that waits for a condition after its third shard."""

    def groups():
        for number, word in enumerate(words):
            if number == 3:
                wait_until(condition)
            yield [word]

    return gm.Pipeline(Shards(groups()))


def test_rows_appear_as_the_build_goes_and_are_uploaded_once(hub, tmp_path):
    pausing(WORDS, lambda: texts(hub.repos[NAME].files) == WORDS[:3]).build(tmp_path, **OFTEN)
    files = hub.repos[NAME].files
    assert texts(files) == WORDS and metadata(files)["gristmill"] == {"train": {"rows": 6, "finished": True}}
    assert hub.calls["blob"] == len(parts(files)) and hub.repos[NAME].private


def test_a_rebuild_keeps_the_old_rows_listed_until_it_is_done(hub, tmp_path):
    dataset_of(["old"], tmp_path).push_to_hub(NAME)
    repo = hub.repos[NAME]
    pausing(WORDS, lambda: len(parts(repo.files)) > 1).build(tmp_path, **OFTEN)
    assert all(texts(files) == ["old"] for files in repo.commits[1:-1])
    assert texts(repo.files) == WORDS and not set(parts(repo.commits[1])) & set(repo.files)


def test_an_interrupted_build_resumes_its_upload(hub, tmp_path):
    def interrupt():
        if texts(hub.repos[NAME].files) == WORDS[:3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pausing(WORDS, interrupt).build(tmp_path, **OFTEN)
    before = parts(hub.repos[NAME].files)
    pipeline_of(WORDS).build(tmp_path, push_to=NAME)
    assert texts(hub.repos[NAME].files) == WORDS and len(set(parts(hub.repos[NAME].files)) - set(before)) == 1


def test_columns_that_appear_late_reach_every_part(hub, tmp_path):
    pipeline = pausing(WORDS, lambda: texts(hub.repos[NAME].files) == WORDS[:3])
    dataset = pipeline.map(lambda row: {"late": 1} if row["text"] == "f" else {}).build(tmp_path, **OFTEN)
    assert rows(hub.repos[NAME].files) == list(dataset)


def test_a_public_repository_or_a_wrong_token_stops_the_build_before_it_starts(hub, tmp_path, monkeypatch):
    hub.repos[NAME], calls = Repo(private=False), Calls(tmp_path)
    pipeline = pipeline_of(WORDS).map(lambda row: calls() or {})
    with pytest.raises(gm.GristmillError, match="is public"):
        pipeline.build(tmp_path / "out", **OFTEN)
    monkeypatch.setenv("HF_TOKEN", "wrong")
    with pytest.raises(gm.GristmillError, match="hf auth login"):
        pipeline.build(tmp_path / "out", **OFTEN, private=False)
    with pytest.raises(gm.GristmillError, match="push_every must"):
        pipeline.build(tmp_path / "out", push_to=NAME, push_every=0)
    assert not calls.peek()


def test_a_hub_that_is_down_costs_no_local_work(hub, capsys):
    hub.down = True
    with pytest.raises(gm.GristmillError, match="answered 503") as raised:
        pausing(WORDS, lambda: hub.calls["create"] > 10).build(**OFTEN)
    assert "The build goes on" in capsys.readouterr().err
    folder = re.search(r"The dataset in (.*) is whole", str(raised.value))[1]
    del raised
    hub.down = False
    gm.open(folder).push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == WORDS
    shutil.rmtree(folder)


def test_the_command_turns_pdfs_into_rows_on_the_hub(hub, tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("One.", "Two."))
    result = command("build", tmp_path / "a.pdf", tmp_path / "out", "--push-to", NAME, "--public", "--workers", 0)
    assert result.returncode == 0 and "PdfDocument" not in result.stderr, result.stderr
    assert texts(hub.repos[NAME].files) == ["One.", "Two."] and not hub.repos[NAME].private
