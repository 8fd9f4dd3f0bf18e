import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gristmill as gm
from gristmill.store import hub as uploading
from gristmill.store import hub_parts, hub_repository
from tests.hub.fake_hub import Repo
from tests.hub.published import NAME, dataset_of, metadata, parts, rows, texts
from tests.plans.signals import built, write_signals
from tests.support import command, python

WORDS = [f"word {number}" for number in range(12)]


@pytest.fixture
def small_limits(monkeypatch, hub):
    """A part for each shard, three in a commit, and four in a folder."""
    monkeypatch.setattr(hub_parts, "PART_BYTES", 1)
    monkeypatch.setattr(hub_parts, "FILES_IN_A_FOLDER", 4)
    monkeypatch.setattr(uploading, "FILES_IN_A_COMMIT", 3)
    hub.most_operations, hub.most_in_a_folder = 5, 4


LOAD = """
import json, datasets
datasets.config.USE_PARQUET_EXPORT = False  # It would ask the viewer, which is on another host.
print(json.dumps({name: split.to_list() for name, split in datasets.load_dataset("me/papers").items()}))
"""


def test_load_dataset_reads_each_split_in_order(hub, small_limits):
    def columns(row):
        return {"ids": np.arange(len(row["text"]), dtype=np.uint16), "image": np.ones((2, 3), np.float32), "n": None}

    dataset = built(gm.read(dataset_of([*WORDS, WORDS[0]])).map(columns), workers=0)
    train, test = dataset.split(test=0.25, by="text")
    assert train.push_to_hub(NAME) == f"{hub.url}/datasets/{NAME}"
    test.push_to_hub(NAME, split="test")
    loaded = python("-c", LOAD)
    assert loaded.returncode == 0, loaded.stderr
    assert json.loads(loaded.stdout) == {"train": train.to_arrow().to_pylist(), "test": test.to_arrow().to_pylist()}


def test_private_by_default_and_a_public_repository_is_refused(hub):
    dataset = dataset_of(WORDS)
    dataset.push_to_hub("papers")
    assert hub.repos[NAME].private and texts(hub.repos[NAME].files) == WORDS
    hub.repos["me/open"] = Repo(private=False)
    hub.calls.clear()
    with pytest.raises(gm.GristmillError, match=r"me/open is public.*private=False"):
        dataset.push_to_hub("me/open")
    assert hub.calls.keys() == {"create", "info"}
    for name in "me/open", "me/new", NAME:
        dataset.push_to_hub(name, private=False)
        assert texts(hub.repos[name].files) == WORDS and hub.repos[name].private == (name == NAME)


def test_a_repository_made_public_during_an_upload_gets_no_more(hub, small_limits):
    hub.after["commit"] = [lambda: setattr(hub.repos[NAME], "private", False)]
    with pytest.raises(gm.GristmillError, match="is public"):
        dataset_of(WORDS).push_to_hub(NAME)
    assert hub.calls["blob"] == 3


def test_an_unchanged_dataset_makes_no_commit(hub):
    dataset = dataset_of(WORDS)
    dataset.push_to_hub(NAME)
    dataset.push_to_hub(NAME)
    assert hub.calls["commit"] == hub.calls["blob"] == 1


def test_a_rebuild_replaces_stale_rows_at_once_and_deletes_only_our_files(hub, small_limits, tmp_path):
    dataset_of(WORDS, tmp_path).push_to_hub(NAME)
    repo = hub.repos[NAME]
    theirs = {"notes.txt": b"mine", "data/train/extra.parquet": b"mine", f"copy/{parts(repo.files)[0]}": b"mine"}
    repo.add(theirs)
    start, uploads = len(repo.commits), hub.calls["blob"]
    changed = [*(f"new {number}" for number in range(8)), *WORDS[8:]]
    dataset_of(changed, tmp_path).push_to_hub(NAME)
    assert hub.calls["blob"] - uploads == 8
    assert [key for key, _ in itertools.groupby(map(texts, repo.commits[start:]))] == [WORDS, changed]
    assert theirs.items() <= repo.files.items() and len(parts(repo.files)) == 12 + 1


def test_an_emptied_dataset_leaves_no_rows(hub):
    dataset_of(WORDS).push_to_hub(NAME)
    built(gm.from_data(pa.table({"text": pa.array([], pa.string())}))).push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == [] and len(parts(hub.repos[NAME].files)) == 1


def test_the_users_part_of_the_card_is_kept_even_if_edited_meanwhile(hub):
    card = "---\nlicense: mit\ndataset_info:\n  features: []\n"
    card += "configs:\n- config_name: raw\n  data_files: a.csv\n---\n# Mine\n"
    hub.repos[NAME] = repo = Repo()
    repo.add({"README.md": card.replace("\n", "\r\n").encode()})
    dataset_of(WORDS).push_to_hub(NAME)
    hub.before["commit"] = [lambda: repo.add({"README.md": repo.files["README.md"] + b"A late note.\n"})]
    built(gm.from_data({"text": ["a"], "<b>[x](y)|": [1]})).push_to_hub(NAME)
    text, found = repo.files["README.md"].decode(), metadata(repo.files)
    assert "# Mine" in text and text.endswith("A late note.\n") and text.count("| Split |") == 1
    assert "<b>" not in text and "[x]" not in text
    assert found["license"] == "mit" and found["configs"][1] == {"config_name": "raw", "data_files": "a.csv"}
    assert "dataset_info" not in found and texts(repo.files) == ["a"]


def test_no_local_path_or_traceback_is_uploaded(hub, tmp_path):
    files = sorted(write_signals(tmp_path / "secret/in").iterdir())
    (notes := tmp_path / "secret/notes.txt").touch()

    def annotate(row):
        assert row["draw"] != 3, "Fails on purpose"
        return {"notes": [notes], "where": {"file": str(notes)}, "url": "/api/v1/x", "text": "/usr/bin is a folder"}

    dataset = built(gm.plan(files, 20).windows("signal", 2).map(annotate), tmp_path / "out", workers=0, on_error="skip")
    dataset.push_to_hub(NAME)
    uploaded = rows(hub.repos[NAME].files)
    everything = b"".join([*hub.received, *hub.repos[NAME].files.values(), repr(uploaded).encode()])
    assert not any(word.encode() in everything for word in (str(tmp_path), "secret", "Traceback", "on purpose"))
    assert [row["path"] for row in uploaded] == [Path(row["path"]).name for row in dataset]
    expected = {"notes": ["notes.txt"], "where": {"file": "notes.txt"}, "url": "/api/v1/x", "text": dataset[0]["text"]}
    assert expected.items() <= uploaded[0].items()


def test_a_learnt_vocabulary_goes_with_its_ids(hub):
    for words in ["a b", "b"], ["c"]:
        dataset = built(gm.from_data(words).tokenize(gm.Words()))
        dataset.push_to_hub(NAME)
        [vocabulary] = [data for path, data in hub.repos[NAME].files.items() if "vocab" in path]
        assert json.loads(vocabulary) == list(dataset.tokenizer.vocab)


@pytest.mark.parametrize("action", ["create", "info", "validate", "commit"])
def test_passing_errors_are_retried(hub, action):
    hub.refuse(action, 429, 500, 502, 503)
    dataset_of(WORDS[:2]).push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == WORDS[:2] and not hub.before[action] and hub.calls["blob"] == 1


def test_the_wait_that_the_hub_asks_for_is_kept(hub, monkeypatch):
    waits = []
    monkeypatch.setattr(uploading.Upload, "_wait", lambda _, seconds, __: waits.append(seconds))
    hub.refuse("create", 429, Retry_After="120")
    hub.refuse("info", 429, RateLimit='"api";r=0;t=55')
    dataset_of(WORDS[:1]).push_to_hub(NAME)
    assert waits == [120, 55]


def test_commits_slow_down_before_the_hubs_limit(hub, monkeypatch, small_limits):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    clock = Clock()
    monkeypatch.setattr(hub_repository, "time", clock)
    monkeypatch.setattr(hub_repository, "QUICK_COMMITS", 2)
    monkeypatch.setattr(uploading.Upload, "_wait", lambda _, seconds, __: setattr(clock, "now", clock.now + seconds))
    dataset_of(WORDS).push_to_hub(NAME)
    assert hub.calls["commit"] == 4 and clock.now == 2 * hub_repository.SECONDS_BETWEEN_LATER_COMMITS


def test_a_commit_whose_answer_is_lost_is_not_doubled(hub):
    hub.refuse("commit", 504, afterwards=True)
    dataset_of(WORDS).push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == WORDS and len(hub.repos[NAME].commits) == 2


def test_a_failed_upload_is_reported_and_resumes(hub, small_limits):
    dataset = dataset_of(WORDS)
    hub.refuse("commit", None, None, *[500] * 100)
    with pytest.raises(gm.GristmillError, match=r"answered 500.*push it again"):
        dataset.push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == WORDS[:6] and b"6 so far" in hub.repos[NAME].files["README.md"]
    hub.before.clear()
    dataset.push_to_hub(NAME)
    assert texts(hub.repos[NAME].files) == WORDS and hub.calls["blob"] == 12


def test_bad_requests_are_explained_without_retrying(hub):
    dataset = dataset_of(WORDS[:1])
    with pytest.raises(gm.GristmillError, match=r"401.*hf auth login"):
        dataset.push_to_hub(NAME, token="wrong")
    assert hub.calls["create"] == 1
    for name, options, message in [
        ("a/b/c", {}, "not the name of a repository"),
        (NAME, {"split": "../x"}, "split must be"),
        (NAME, {"private": None}, "True or False"),
    ]:
        with pytest.raises(gm.GristmillError, match=message):
            dataset.push_to_hub(name, **options)


def test_a_damaged_shard_is_not_published(hub):
    dataset = dataset_of(WORDS[:1])
    [shard] = dataset.path.glob("shards/*")
    shard.write_bytes(shard.read_bytes().replace(b"word 0", b"ward 0"))
    with pytest.raises(gm.GristmillError, match="damaged"):
        dataset.push_to_hub(NAME)
    assert not hub.blobs


def test_the_command_pushes(hub, tmp_path):
    dataset_of(WORDS, tmp_path)
    result = command("push", tmp_path, NAME)
    assert f"Uploaded 12 rows to {hub.url}/datasets/{NAME} (private)" in result.stderr
    assert texts(hub.repos[NAME].files) == WORDS


@given(st.lists(st.lists(st.none() | st.integers(0, 6), max_size=10), min_size=1, max_size=4))
def test_parts_hold_each_finished_shard_once_and_in_order_whatever_was_uploaded(histories):
    uploaded, schema = {}, pa.schema([])
    for numbers in histories:
        size = hub_parts.PART_BYTES // 3
        pieces = [None if n is None else hub_parts.Piece(Path(f"key-{n}.arrow"), n, size) for n in numbers]
        found = hub_parts.parts_of(pieces, schema, uploaded)
        assert [piece for part in found for piece in part.pieces] == [piece for piece in pieces if piece and piece.rows]
        assert len({part.name for part in found}) == len(found) and all(len(part.pieces) <= 3 for part in found)
        assert all(uploaded.setdefault(part.name, part.pieces) == part.pieces for part in found)
        assert all(part.name in uploaded for part in hub_parts.parts_of(pieces, schema, uploaded))
