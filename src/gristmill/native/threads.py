"""Run GIL-free work on all cores. Numba's `parallel=True` is no use here: it aborts after a fork."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_local = threading.local()


@functools.cache
def cpu_count() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())


def thread_count() -> int:
    """The threads that the caller may keep busy."""
    return getattr(_local, "limit", None) or cpu_count()


@contextlib.contextmanager
def thread_limit(limit: int) -> Iterator[None]:
    """Cap `thread_count` in this thread, for callers that are themselves one of many workers."""
    before, _local.limit = getattr(_local, "limit", None), limit
    try:
        yield
    finally:
        _local.limit = before


def parallel_map(function: Callable[[int], Result], count: int) -> list[Result]:
    """`[function(i) for i in range(count)]` on `thread_count()` threads, the caller's among them."""
    threads = min(count, thread_count()) if count > 1 else 1
    if threads == 1:
        return [function(i) for i in range(count)]
    results: dict[int, Result] = {}
    indices = iter(range(count))

    def drain() -> None:
        try:
            with thread_limit(1):
                for i in indices:
                    results[i] = function(i)
        finally:
            for _ in indices:  # After an error or Ctrl-C, leave the others nothing to start.
                pass

    others = [_pool().submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        errors = [other.exception() for other in others if not other.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[i] for i in range(count)]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="gristmill")


def _forget_parent() -> None:
    _pool.cache_clear()
    cpu_count.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
