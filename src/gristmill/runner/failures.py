"""The error that ends a build in which some inputs failed."""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from gristmill.errors import GristmillError, counted
from gristmill.flow.rows import Failure, failures_to_table
from gristmill.store.files import replacing
from gristmill.store.folder import FAILURES, Folder

FAILURES_SHOWN = 3
FAILURES_KEPT = 10_000


class BuildError(GristmillError):
    """Some inputs failed. `failures` is a table of the first 10,000: path, record, step, error and traceback."""

    def __init__(self, message: str, failures: pa.Table) -> None:
        super().__init__(message)
        self.failures = failures

    def __reduce__(self) -> tuple[Any, ...]:
        return BuildError, (str(self), self.failures)


def build_error(folder: Folder, failures: Iterable[Failure], *, stopped_early: bool, any_rows: bool) -> BuildError:
    kept: list[Failure] = []
    count = 0
    log = folder.private / FAILURES
    with replacing(log, folder.work) as file:
        for count, failure in enumerate(failures, 1):
            origin, step, error, traceback = failure
            record = {**origin._asdict(), "step": step, "error": error, "traceback": traceback}
            file.write(json.dumps(record).encode() + b"\n")
            kept += [failure] * (count <= FAILURES_KEPT)
    inputs = counted(count, "input")
    lines = [f"The build stopped early, as its first {inputs} all failed." if stopped_early else f"{inputs} failed."]
    lines += describe(kept[:FAILURES_SHOWN])
    if count > FAILURES_SHOWN:
        lines.append(f"All are listed in {log}.")
    if stopped_early:
        lines.append('If the rest is sound, on_error="skip" (--on-error skip) goes on past them.')
    elif any_rows:
        lines.append(
            "The rest is finished and kept: build again to retry only what failed, "
            'or leave it out with on_error="skip" (--on-error skip).'
        )
    if any(failure.traceback for failure in kept):
        lines.append("Build with workers=0 to use a debugger in your function.")
    return BuildError("\n".join(lines), failures_to_table(kept))


def describe(failures: list[Failure]) -> list[str]:
    lines = [f"  {origin}, in {step}: {error}" for origin, step, error, _ in failures]
    return lines + [failure.traceback.rstrip() for failure in failures if failure.traceback][:1]
