"""What tests of every package need."""

import os
import subprocess
import sys
import time
from pathlib import Path

BERT = "google-bert/bert-base-uncased"


def command(*arguments, **options):
    """Run `gristmill` to its end."""
    return python("-m", "gristmill", *arguments, **options)


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def shard_names(dataset):
    """These hold the checksums, so equal names mean equal bytes."""
    return [Path(entry.file).name for entry in dataset._view.manifest.shards]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


class Calls:
    """Counts calls from any process. It holds a str, since a captured Path would count as input."""

    def __init__(self, folder):
        self.log = str(folder / "calls.log")

    def __call__(self, value=""):
        with open(self.log, "a") as file:
            file.write(f"{value}\n")

    def peek(self):
        return Path(self.log).read_text().splitlines() if os.path.exists(self.log) else []

    def take(self):
        lines = self.peek()
        Path(self.log).unlink(missing_ok=True)
        return lines
