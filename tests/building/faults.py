"""Builds that are killed, starved of disk and damaged at random: `python -m tests.building.faults KILLS [SEED]`."""

import os
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

import gristmill as gm
from gristmill.runner import tasks
from gristmill.sources import cutting
from gristmill.store.folder import clean
from tests.support import BERT, files_in, shard_names, start

FAULTS = ("full disk", "truncated", "bit flipped")


def pieces(row, rng):
    tasks.SLICE_SECONDS = 0.02  # Here, so that it holds in workers too. Small builds then save many parts.
    time.sleep(0.004)
    return [{"text": f"{word} {rng.integers(1000)}"} for word in row["text"].split()]


def build(source, out, workers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cutting, "MEAN_RUN_COST", 20 * cutting.COST_OF_A_FILE)  # Many shards from little data.
        patch.setattr(tasks, "SLICE_SECONDS", tasks.SLICE_SECONDS)
        steps = gm.read(source).flat_map(pieces).map_batches(lambda group: {"n": range(len(group["text"]))}, 7)
        return steps.tokenize(BERT).build(out, workers=workers, quiet=True)


class Ordeal:
    def __init__(self, folder, seed):
        self.rng = random.Random(seed)
        self.source, self.out = folder / "source", folder / "out"
        self.source.mkdir()
        self.endured = Counter()
        self.complete = None  # The rows of the last build that ended.

    def round(self, fault):
        """Change the source, and build it through kills and one other fault."""
        for number in self.rng.sample(range(100), 60):
            path = self.source / f"{number}.txt"
            path.write_text(" ".join(map(str, self.rng.sample(range(10**6), self.rng.randrange(9)))))
            if self.rng.random() < 0.1:
                path.unlink()
        expected = build(self.source, None, 0)
        if fault == "full disk":
            self.fill_disk(expected)
        while not self.finishes_before_a_kill():
            self.endured["SIGKILL"] += 1
            self.check_readable(expected)
        self.check_finished(expected)
        if fault != "full disk":
            self.damage(fault)
            build(self.source, self.out, 0)
            self.check_finished(expected)
        self.endured[fault] += 1

    def begin(self, workers, **options):
        return start("-m", __spec__.name, "build", self.source, self.out, workers, **options)

    def finishes_before_a_kill(self):
        """The moment is counted in changes to the folder, so that it falls among the writes on any machine."""
        changes, seen, work = self.rng.randrange(1, 50), None, self.out / ".gristmill" / "work"
        with self.begin(self.rng.choice([0, 0, 1, 2, 3])) as process:
            while changes and process.poll() is None:
                before, seen = seen, work.exists() and work.stat().st_mtime_ns
                changes -= seen != before
                time.sleep(0.002)
            process.kill()
            assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            return process.returncode == 0

    def fill_disk(self, expected):
        size = self.rng.randrange(100, 2500)
        process = self.begin(2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
        assert "Free some space" in process.communicate()[1]
        self.check_readable(expected)

    def damage(self, fault):
        path = self.out / "shards" / self.rng.choice(shard_names(gm.open(self.out)))
        data, status = bytearray(path.read_bytes()), path.stat()
        place = self.rng.randrange(len(data))
        data[place] ^= 1 << self.rng.randrange(8)
        path.write_bytes(data[:place] if fault == "truncated" else data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # Rot leaves no trace.
        with pytest.raises(gm.GristmillError, match=path.name):
            gm.dataset.verify(self.out)

    def check_readable(self, expected):
        if self.complete is None and not (self.out / "gristmill.json").exists():
            return
        dataset = gm.open(self.out)
        dataset.verify()
        assert dataset.to_arrow().to_pylist() in (self.complete, expected.to_arrow().to_pylist())

    def check_finished(self, expected):
        dataset = gm.open(self.out)
        dataset.verify()
        assert shard_names(dataset) == shard_names(expected)
        self.complete = dataset.to_arrow().to_pylist()
        assert self.complete == expected.to_arrow().to_pylist()
        assert not list(self.out.rglob("*-draft"))
        clean(self.out, everything=False)
        clean(expected.path, everything=False)
        assert files_in(self.out) == files_in(expected.path)


def endure(kills, seed):
    with tempfile.TemporaryDirectory() as folder:
        ordeal = Ordeal(Path(folder), seed)
        rounds = 0
        while rounds < len(FAULTS) or ordeal.endured["SIGKILL"] < kills:
            ordeal.round(FAULTS[rounds % len(FAULTS)])
            rounds += 1
        return ordeal.endured


if __name__ == "__main__":
    from tests.building import faults  # By its own name, so that its steps have the same fingerprint everywhere.

    if sys.argv[1] == "build":
        faults.build(sys.argv[2], sys.argv[3], int(sys.argv[4]))
        os._exit(0)
    print(dict(faults.endure(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
