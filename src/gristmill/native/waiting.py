"""Many small file operations: one after another while they are quick, and many at once when they have to wait."""

import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

CALLS_IN_FLIGHT = 128
SLOW_SECONDS = 200e-6  # Off the CPU for this long in each operation: a network share, or a cold disk.
MOST_AT_ONCE = 4096


def over_ranges(function: Callable[[int, int], Result], count: int) -> list[Result]:
    """`function(start, stop)` over ranges that cover `range(count)`, in order."""
    results, start, size, slow_calls = [], 0, 1, 0
    while start < count:
        stop = min(count, start + size)
        wall, cpu = time.perf_counter(), time.thread_time()
        results.append(function(start, stop))
        waited = time.perf_counter() - wall - (time.thread_time() - cpu)
        slow_calls = slow_calls + 1 if waited > SLOW_SECONDS * (stop - start) else 0
        start, size = stop, 1 if slow_calls else min(8 * size, MOST_AT_ONCE)
        # One slow call may only have waited for a core or the GIL, so it takes a few in a row to be sure.
        if slow_calls == 3:
            return results + _all_at_once(function, start, count)
    return results


def _all_at_once(function: Callable[[int, int], Result], start: int, stop: int) -> list[Result]:
    step = max(1, (stop - start) // (4 * CALLS_IN_FLIGHT))
    return list(_pool().map(lambda at: function(at, min(stop, at + step)), range(start, stop, step)))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CALLS_IN_FLIGHT, thread_name_prefix="gristmill-io")


os.register_at_fork(after_in_child=_pool.cache_clear)
