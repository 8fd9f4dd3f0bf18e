"""Run one job's contenders in turn, each in a fresh process, and compare their times and outputs."""

import contextlib
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("GRISTMILL_BENCH_DATA", ROOT / "data" / "benchmarks"))
OURS = "gristmill"


@dataclass
class Run:
    """What a contender is handed: `with run:` around the timed part, and an empty folder to write in."""

    scratch: Path
    seconds: float = 0.0
    # A peer too slow for the whole job does a share of it and says so here. The report shows that it did.
    share: float = 1.0

    def __enter__(self):
        self._start = time.perf_counter()

    def __exit__(self, *_):
        self.seconds += time.perf_counter() - self._start


# Returns a small JSON value, such as a hash of its output, for the comparison.
Contender = Callable[[Run], Any]


@dataclass
class Job:
    name: str
    ours: Contender
    peers: dict[str, Contender] = field(default_factory=dict)
    prepare: Callable[[], Any] = lambda: None  # Makes the input under DATA, unless it is there.
    agree: Callable[[Any, Any], bool] = operator.eq
    amount: Callable[[], tuple[float, str]] | None = None  # For a rate: (79.6, "MB").
    memory: bool = False  # Sampling it takes CPU time, so it is off unless it is the point.
    pythons: dict[str, Callable[[], Path]] = field(default_factory=dict)  # Peers with their own environment.
    warm_up: bool = True  # An untimed run of ours first, which compiles the kernels and fills the page cache.


def measure(module: str, job: Job, rounds: int) -> bool:
    """Print the job's medians. False if a peer's output differs from ours."""
    job.prepare()
    if job.warm_up:
        _spawn(module, job, OURS)
    results = {name: [] for name in (OURS, *job.peers)}
    for _ in range(rounds):
        for name, runs in results.items():
            runs.append(_spawn(module, job, name))
    print(job.name)
    agreed = True
    for name, runs in results.items():
        seconds = statistics.median(run["seconds"] for run in runs)
        line = f"  {name:28} {seconds:9.4f} s"
        if job.amount:
            amount, unit = job.amount()
            line += f"  {amount / seconds:13,.1f} {unit}/s"
        if job.memory:
            line += f"  peak {max(run['peak'] for run in runs) / 1e6:,.0f} MB"
        if name != OURS:
            pairs = list(zip(results[OURS], runs, strict=True))
            line += f"  ours is {statistics.median(peer['seconds'] / ours['seconds'] for ours, peer in pairs):.2f}x"
            if runs[0]["share"] < 1:
                line += f"  (scaled from {runs[0]['share']:.1%} of the job)"
            if not all(job.agree(ours["output"], peer["output"]) for ours, peer in pairs):
                line += f"  OUTPUT DIFFERS: {runs[0]['output']} against our {results[OURS][0]['output']}"
                agreed = False
        print(line, flush=True)
    return agreed


def _spawn(module: str, job: Job, name: str) -> dict:
    python = job.pythons[name]() if name in job.pythons else sys.executable
    environment = {**os.environ, "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory(dir=DATA) as scratch, tempfile.TemporaryFile("w+") as log:
        command = [python, "-m", "benchmarks.contender", module, job.name, name, scratch]
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log)
        peak = 0
        while job.memory and process.poll() is None:
            peak = max(peak, _anonymous_bytes(process.pid))
            time.sleep(0.02)
        if process.wait():
            log.seek(0)
            sys.exit(f"{name} failed on {job.name}:\n{log.read()[-4000:]}")
        return {**json.loads(Path(scratch, "result.json").read_text()), "peak": peak}


def _anonymous_bytes(pid: int) -> int:
    """Of a process and all its descendants. Linux only."""
    total = 0
    with contextlib.suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_anonymous_bytes(int(child)) for child in children.read_text().split())
    return total
