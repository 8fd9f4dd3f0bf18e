"""Run the jobs of benchmarks/jobs beside their peers."""

import argparse
import dataclasses
import pkgutil
import re
import sys
from importlib import import_module

from benchmarks import jobs
from benchmarks.harness import DATA, measure

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose names match this expression")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--peers", default="", help="run only the peers whose names match this expression")
parser.add_argument("--list", action="store_true", help="name the jobs and stop")
options = parser.parse_args()

DATA.mkdir(parents=True, exist_ok=True)
agreed = True
for found in pkgutil.iter_modules(jobs.__path__, f"{jobs.__name__}."):
    for job in import_module(found.name).JOBS:
        if not re.search(options.pattern, job.name):
            continue
        if options.list:
            print(job.name)
        else:
            peers = {name: peer for name, peer in job.peers.items() if re.search(options.peers, name)}
            agreed &= measure(found.name, dataclasses.replace(job, peers=peers), options.rounds)
sys.exit(not agreed)
