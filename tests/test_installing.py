"""The wheel, in an environment that has nothing else. `GRISTMILL_TEST_PYTHONS` lists other interpreters to try."""

import os
import subprocess
import sys
import zipfile

import pytest

from benchmarks.harness import ROOT
from tests.support import BERT, python

PYTHONS = os.environ.get("GRISTMILL_TEST_PYTHONS", sys.executable).split()
NEEDING_EXTRAS = {
    "torch": "list(ds.batches(2, format='torch'))",
    "gensim": "gm.WordVectors(['a'], [[1.0]]).to_gensim()",
    "hdf5": "gm.plan({'path': ['empty.h5']}, 1).windows('x', 1).build()",
    "pdf": "gm.read('empty.pdf').build()",
    "images": "list(gm.from_data([b'']).build().batches(1, columns=(gm.image('bytes', 8),)))",
    "cuda": "gm.Tokenizer.from_pretrained(BERT, device='cuda')",
}


def uv(*arguments):
    done = python("-m", "uv", *arguments, "--quiet")
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_is_pure_and_typed(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    assert "gristmill/py.typed" in zipfile.ZipFile(wheel).namelist()


@pytest.mark.parametrize("interpreter", PYTHONS)
def test_the_main_job_needs_no_extra_and_the_others_name_theirs(wheel, interpreter, tmp_path):
    def run(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [tmp_path / "env" / "bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    uv("venv", "--python", interpreter, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", "--constraint", ROOT / "constraints.txt", wheel)
    assert "202 rows" in run("gristmill", "build", ROOT / "LICENSE", "out", "--tokenizer", BERT).stderr
    (tmp_path / "empty.h5").touch()
    (tmp_path / "empty.pdf").touch()
    script = f"""
import gristmill as gm
BERT, ds = {BERT!r}, gm.open("out")
print(sum(len(batch["input_ids"]) for batch in ds.batches(64)))
for call in {list(NEEDING_EXTRAS.values())}:
    try:
        eval(call)
    except gm.GristmillError as error:
        print(repr(error))
"""
    done = run("python", "-c", script)
    assert done.returncode == 0, done.stderr
    rows, *errors = done.stdout.splitlines()
    assert rows == "202"
    for extra, error in zip(NEEDING_EXTRAS, errors, strict=True):
        assert f'pip install ".[{extra}]"' in error
    assert ".[dask]" in run("gristmill", "build", ROOT / "LICENSE", "out", "--cluster", "127.0.0.1:1").stderr
