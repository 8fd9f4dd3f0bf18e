import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import gristmill as gm
from tests.support import BERT, command, python, shard_names, start, wait_until


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_any_executor_gives_the_same_shards(source, out):
    pipeline = gm.read(source).map(lambda row, rng: {"x": rng.random()}).tokenize(BERT)
    with ThreadPoolExecutor(3) as executor:
        assert shard_names(pipeline.build(out, executor=executor)) == shard_names(pipeline.build(workers=0))


def test_the_command_runs_on_a_cluster(client, source, out):
    done = command("build", source, out, "--tokenizer", BERT, "--cluster", client.scheduler.address)
    assert done.returncode == 0, done.stderr
    assert shard_names(gm.open(out)) == shard_names(gm.read(source).tokenize(BERT).build())


def test_a_cluster_build_survives_the_death_of_a_worker_and_then_of_the_driver(client, source, out, calls, tmp_path):
    script = f"""
import os, sys, time, distributed, gristmill as gm
def slow(row):
    print(os.getpid(), file=open({calls.log!r}, "a"), flush=True)
    time.sleep(float(os.path.exists({str(tmp_path / "slowly")!r})) / 4)
    return [row, row]
client = distributed.Client(sys.argv[2]) if sys.argv[2:] else None
gm.read({str(source)!r}).flat_map(slow).build(sys.argv[1], executor=client)
"""
    (tmp_path / "slowly").touch()
    workers = set(client.run(os.getpid).values())
    with start("-c", script, out, client.scheduler.address) as driver:
        wait_until(lambda: len(set(calls.peek())) == 2)
        assert {int(pid) for pid in calls.peek()} == workers
        os.kill(workers.pop(), signal.SIGKILL)
        wait_until(lambda: len(list(out.rglob("*.arrow"))) >= 2)
        driver.kill()
    (tmp_path / "slowly").unlink()
    resumed = python("-c", script, out, client.scheduler.address)
    assert "finished input" in resumed.stderr
    python("-c", script, tmp_path / "undisturbed")
    assert shard_names(gm.open(out)) == shard_names(gm.open(tmp_path / "undisturbed"))


def test_a_crash_on_a_cluster_is_pinned_on_its_input(client, out):
    pipeline = gm.from_data({"n": range(6)}).map(lambda row: os._exit(1) if row["n"] == 3 else {})
    dataset = pipeline.build(out, executor=client, on_error="skip")
    assert ([row["n"] for row in dataset], dataset.failures["record"].to_pylist()) == ([0, 1, 2, 4, 5], [3])
