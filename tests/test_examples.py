import re
import runpy
import sys

import h5py
import numpy as np
import pytest

import gristmill as gm
from benchmarks.harness import ROOT
from benchmarks.jobs.examples import catalogue, comments, flowers, write_table

LICENSE = ROOT / "LICENSE"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_bert_comments(run, tmp_path):
    source = write_table(tmp_path / "comments.csv", comments(LICENSE.read_text().split("\n\n"), 100))
    assert "100 comments" in run("bert_comments", source, "out")


def test_language_model(run, tmp_path):
    (tmp_path / "corpus").mkdir()
    for number, text in enumerate(LICENSE.read_text().split("\n\n") * 4):
        (tmp_path / "corpus" / f"{number}.out").write_text(text)
    tokens = int(re.search(r"of ([\d,]+) tokens", run("language_model", "corpus", "out"))[1].replace(",", ""))
    assert 0.9 < tokens / gm.open(tmp_path / "out").num_tokens <= 1.1


def test_word_vectors(run, tmp_path):
    assert "Nearest to work:" in run("word_vectors", LICENSE, "vectors.bin", "work")
    assert gm.WordVectors.load(tmp_path / "vectors.bin")["license"].shape == (300,)


def test_hdf5_windows(run, tmp_path):
    for name in "abc":
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["signal"] = np.arange(5000, dtype=np.float32)
    files = write_table(tmp_path / "files.csv", catalogue(f"{name}.h5" for name in "abc"))
    assert "50 windows of shape (1500,)" in run("hdf5_windows", files, 50, "out")


def test_minibatches(run, tmp_path):
    printed = run("minibatches", write_table(tmp_path / "iris.csv", flowers(150)))
    assert int(re.search(r"Accuracy: (\d+)%", printed)[1]) >= 80
