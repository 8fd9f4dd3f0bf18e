"""Keeps workers busy on one stage's jobs.

Each worker has a *lane*: a thread here that takes the next task, hands it over and waits. So a worker that dies takes
only its own task with it, and the caller's thread is free to go on reading the source.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from gristmill.flow.rows import Failure
from gristmill.runner.collector import Fault
from gristmill.runner.jobs import Job
from gristmill.runner.slow_work import FAILURES_TO_STOP
from gristmill.runner.stages import Stage
from gristmill.runner.tasks import Outcome, Task, read_marker
from gristmill.runner.workers import Crew, Worker, WorkerDiedError
from gristmill.store.files import DRAFT_SUFFIX

JOBS_READ_AHEAD = 2
CRASH_WEIGHT = 10  # Blaming a crash takes seconds, so fewer of them show that everything is failing.
FILE_WEIGHT = 10
GRACE_SECONDS = 1.0


class EverythingFailsError(Exception):
    pass


class Scheduler:
    def __init__(
        self,
        stage: Stage,
        crew: Crew,
        on_progress: Callable[[float], None],
        on_done: Callable[[Job], None],
        *,
        may_stop_early: bool,
    ) -> None:
        self.adopted = 0
        self.any_success = not may_stop_early
        self._stage, self._crew, self._on_progress, self._on_done = stage, crew, on_progress, on_done
        self._jobs: list[Job] = []
        self._lanes: list[tuple[threading.Thread, Worker]] = []
        self._inline = crew.make() if crew.inline else None
        self._changed = threading.Condition()
        self._failed = 0
        self._failed_files: set[str | None] = set()
        self._error: BaseException | None = None
        self._closed = False

    def submit(self, job: Job) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()
        self._wait(lambda: sum(job.untouched for job in self._jobs) <= JOBS_READ_AHEAD)

    def drain(self) -> None:
        self._wait(lambda: not self._jobs)

    def unfinished_failures(self) -> list[tuple[Job, list[Failure]]]:
        return [(job, job.failures) for job in self._jobs if job.failures]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._inline:
            self._inline.stop()
        deadline = time.monotonic() + GRACE_SECONDS
        for thread, worker in self._lanes:
            if not self._jobs and not worker.ready:
                worker.abort()
            thread.join(max(0.0, deadline - time.monotonic()))
        for _, worker in self._lanes:
            worker.abort()

    def _wait(self, until: Callable[[], bool]) -> None:
        while self._inline and not self._error and (taken := self._take()):
            self._run(self._inline, *taken)
        while not self._error and not (self._inline or self._crew_up(until)):
            pass
        if self._error:
            raise self._error

    def _crew_up(self, until: Callable[[], bool]) -> bool:
        """Wait a while. A cluster may have grown meanwhile, so start the lanes that are lacking first."""
        for _ in range(self._crew.size() - len(self._lanes) if self._jobs else 0):
            worker = self._crew.make()
            thread = threading.Thread(target=self._serve, args=(worker,), name="gristmill-lane", daemon=True)
            self._lanes.append((thread, worker))
            thread.start()
        with self._changed:
            return self._changed.wait_for(lambda: self._error is not None or until(), timeout=1.0)

    def _serve(self, worker: Worker) -> None:
        try:
            worker.start()
            while True:
                with self._changed:
                    while not (self._closed or self._error) and not (taken := self._take()):
                        self._changed.wait()
                    if self._closed or self._error:
                        return
                    self._changed.notify_all()
                assert taken
                self._run(worker, *taken)
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()
        finally:
            worker.stop()

    def _take(self) -> tuple[Job, Task] | None:
        """The oldest job first, so that few are open at once."""
        sharers = max(1, -(-len(self._lanes) // max(1, len(self._jobs))))
        # Towards the end tasks shrink, so that the workers finish together.
        takers = sharers if any(job.untouched for job in self._jobs) else len(self._lanes) or 1
        return next(((job, task) for job in self._jobs if (task := job.next_task(sharers, takers))), None)

    def _run(self, worker: Worker, job: Job, task: Task) -> None:
        assert self._stage.work is not None
        marker = self._stage.work / f".{os.urandom(8).hex()}{DRAFT_SUFFIX}"
        try:
            outcome = worker.run(replace(task, marker=marker) if worker.can_die else task)
        except WorkerDiedError as death:
            with self._changed:
                if not self._closed:
                    fault = Fault(self._stage.label, str(death))
                    self._count_failures(CRASH_WEIGHT * job.record_crash(task, read_marker(marker), fault))
                    self._changed.notify_all()
            return
        finally:
            marker.unlink(missing_ok=True)
        with self._changed:
            before = job.fraction_done
            job.record(task, outcome)
            self._on_progress((job.fraction_done - before) * job.split.weight)
            self.adopted += outcome.adopted
            self.any_success |= outcome.succeeded + outcome.adopted > 0
            if job.shard:
                self._jobs.remove(job)
                self._on_done(job)
            if not self.any_success:
                self._count_failures(self._weigh_failures(job, outcome))
            self._changed.notify_all()

    def _weigh_failures(self, job: Job, outcome: Outcome) -> int:
        if not job.split.fails_by_file:
            return len(outcome.faults) if self._stage.slow or not job.shard else job.shard.failure_count
        files = {failure.origin.path for failure in (job.shard.failures() if job.shard else outcome.failures)}
        files -= self._failed_files
        self._failed_files |= files
        return FILE_WEIGHT * len(files)

    def _count_failures(self, count: int) -> None:
        self._failed += count
        if self._failed >= FAILURES_TO_STOP and not self.any_success:
            self._error = self._error or EverythingFailsError()
