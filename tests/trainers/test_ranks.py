import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trainers.lessons import ROWS, falls, labelled_tokens

LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    ds, folder, processes = labelled_tokens(), tmp_path_factory.mktemp("ranks"), []
    try:
        for rank in "01":
            place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
            environment = {**os.environ, **LOOPBACK, **place, "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-m", "tests.trainers.rank", ds.path, folder, rank]
            processes.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment))
        assert [process.wait() for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("loop", ["plain", "budget", "trainer"])
def test_two_ranks_learn_and_see_each_row_once_an_epoch(results, loop):
    (first, losses), (second, _) = (result[loop] for result in results)
    steps = [one + other for one, other in zip(first, second, strict=True)]
    rows = [row for step in steps for row in step]
    assert len(rows) == 4 * ROWS and falls(losses)
    assert all(sorted(rows[start : start + ROWS]) == list(range(ROWS)) for start in range(0, len(rows), ROWS))


def test_two_ranks_resume_under_trainer(results):
    assert all(result["resumed"][0] == result["trainer"][0][21:] for result in results)
