"""The fresh process in which one contender runs one job."""

import json
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import OURS, Run

if __name__ == "__main__":
    module, job_name, name, scratch = sys.argv[1:]
    job = next(job for job in import_module(module).JOBS if job.name == job_name)
    run = Run(Path(scratch, "work"))
    run.scratch.mkdir()
    output = (job.ours if name == OURS else job.peers[name])(run)
    result = {"seconds": run.seconds / run.share, "share": run.share, "output": output}
    Path(scratch, "result.json").write_text(json.dumps(result))
