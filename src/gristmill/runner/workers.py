"""Where tasks run: in this process, in a process of their own, or on someone's executor."""

import contextlib
import functools
import gc
import os
import pickle
import signal
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from typing import Any

from gristmill.errors import GristmillError
from gristmill.flow.without_pandas import keep_arrow_from_importing_pandas
from gristmill.native.lifetime import die_with_parent
from gristmill.native.threads import cpu_count
from gristmill.runner import shipping
from gristmill.runner.stages import Stage
from gristmill.runner.tasks import Outcome, Task, TaskRunner

THREAD_VARIABLES = [
    *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")),
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "OPENCV_FOR_THREADS_NUM",
]
SECONDS_BETWEEN_HEAD_COUNTS = 5


class WorkerDiedError(Exception):
    pass


class Worker:
    """Runs tasks in the thread that asks."""

    can_die = False
    ready = True

    def __init__(self, stage: Stage) -> None:
        self._runner = TaskRunner(stage)

    def start(self) -> None:
        pass

    def run(self, task: Task) -> Outcome:
        return self._runner.run(task)

    def stop(self) -> None:
        """Called in the worker's own lane."""
        self._runner.forget_split()

    def abort(self) -> None:
        """Called from any thread."""


class ProcessWorker(Worker):
    """A loky process, which unlike one of `multiprocessing` neither forks nor runs the user's script again."""

    can_die = True

    def __init__(self, packed_stage: bytes, threads: int) -> None:
        self.ready = False
        self._packed_stage = packed_stage
        self._environment = {name: os.environ.get(name, str(threads)) for name in THREAD_VARIABLES}
        # By default glibc keeps only 7 freed blocks of a size at hand, which costs PDFium a tenth of its time.
        self._environment["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", "glibc.malloc.tcache_count=1024")
        self._process: Any = None
        self._aborted = False

    def start(self) -> None:
        from loky.backend import get_context

        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, os.getpid()), env=self._environment)
        process.start()
        self._process = process
        theirs.close()
        try:
            self._ask(self._packed_stage)
        except WorkerDiedError as death:
            if not self._aborted:
                raise GristmillError(f"A worker could not start. {death} Try workers=0 to see why.") from None
        self.ready = True

    def run(self, task: Task) -> Outcome:
        if self._process is None:
            self.start()
        outcome: Outcome = self._ask(pickle.dumps(task, pickle.HIGHEST_PROTOCOL))
        return outcome

    def _ask(self, message: bytes) -> Any:
        try:
            self._pipe.send_bytes(message)
            # A child of the worker may hold the pipe open, so its end alone would not show a death.
            while not self._pipe.poll(0.5):
                if not self._process.is_alive():
                    raise EOFError
            answer = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            process = self._process
            self.stop()
            raise WorkerDiedError(_cause_of_death(process.exitcode)) from None
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def stop(self) -> None:
        if self._process is not None:
            self._pipe.close()
            self._process.join()
            self._process = None

    def abort(self) -> None:
        self._aborted = True
        if (process := self._process) is not None and process.exitcode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The worker process exited with status {exit_code}."
    name = signal.Signals(-exit_code).name
    return f"The worker process died of {name}{', which usually means that memory ran out' * (name == 'SIGKILL')}."


def _serve(pipe: Any, parent: int) -> None:
    die_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the driver's to handle.
    runner = None
    with contextlib.suppress(EOFError, ConnectionError):
        while message := pipe.recv_bytes():
            answer: object = None
            try:
                if runner is None:
                    runner = TaskRunner(stage := shipping.unpack(message))
                    if not stage.runs_users_code:
                        keep_arrow_from_importing_pandas()
                else:
                    answer = runner.run(pickle.loads(message))
            except Exception as error:
                answer = shipping.portable(error)
            pipe.send_bytes(pickle.dumps(answer))
    gc.freeze()  # The driver waits for this process to end, most of which would go on collecting garbage.


class ExecutorWorker(Worker):
    can_die = True

    def __init__(self, packed_stage: bytes, executor: Executor) -> None:
        self._packed_stage, self._executor = packed_stage, executor
        self._future: Future[Outcome] | None = None

    def run(self, task: Task) -> Outcome:
        try:
            self._future = self._executor.submit(_run_packed, self._packed_stage, task)
            return self._future.result()
        except BrokenExecutor as error:
            raise GristmillError(
                f"The executor lost a worker and takes no more tasks ({type(error).__name__}). Run the build again; "
                "finished work is kept. Without executor=, a crash is pinned on the input that caused it."
            ) from error
        except Exception as error:
            if type(error).__name__ == "KilledWorker":  # Dask has tried the task on several workers.
                raise WorkerDiedError("The cluster's workers died while they ran it.") from None
            raise

    def stop(self) -> None:
        """The executor is its owner's to stop."""

    def abort(self) -> None:
        if self._future is not None and not self._future.done():
            self._future.cancel()


def _run_packed(packed_stage: bytes, task: Task) -> Outcome:
    return _runner_for(packed_stage).run(task)


@functools.lru_cache(maxsize=1)
def _runner_for(packed_stage: bytes) -> TaskRunner:
    stage = shipping.unpack(packed_stage)
    if stage.work is None or not stage.work.is_dir():
        raise GristmillError(f"A worker cannot see {stage.work}. Build on a file system that all workers share.")
    return TaskRunner(stage)


@dataclass(frozen=True)
class Crew:
    make: Callable[[], Worker]
    size: Callable[[], int]
    inline: bool = False


def hire(stage: Stage, workers: int | None, executor: Any, *, releases_gil: bool) -> Crew:
    if executor is not None:
        if hasattr(executor, "get_executor"):  # A Dask client.
            executor = executor.get_executor(pure=False)
        make = functools.partial(ExecutorWorker, shipping.pack(stage), executor)
        return Crew(make, (lambda: workers) if workers else _head_counter(executor))
    if workers == 0:
        return Crew(lambda: Worker(stage), lambda: 0, inline=True)
    if releases_gil:
        # One more than the cores, which works while another waits for the disk.
        return Crew(lambda: Worker(stage), lambda: workers or cpu_count() + 1)
    count = workers or cpu_count()
    packed = functools.cache(lambda: shipping.pack(stage))
    return Crew(lambda: ProcessWorker(packed(), max(1, cpu_count() // count)), lambda: count)


def _head_counter(executor: Any) -> Callable[[], int]:
    @functools.lru_cache(maxsize=1)
    def count(_period: float) -> int:
        if client := getattr(executor, "_client", None):
            return max(1, sum(client.nthreads().values()))
        return int(getattr(executor, "_max_workers", None) or cpu_count())

    return lambda: count(time.monotonic() // SECONDS_BETWEEN_HEAD_COUNTS)
