"""Atomic access to the 64-bit items of an array that threads share."""

from typing import Any

from numba import types

from gristmill.native.vectors import I64, Emitter, instruction


@instruction(types.uint64)
def load_acquire(emit: Emitter, array: Any, index: Any) -> Any:
    """Whoever sees what `store_release` stored also sees all that its thread wrote before."""
    return emit.builder.load_atomic(emit.pointer(array, index, I64), "acquire", 8)


@instruction(types.void)
def store_release(emit: Emitter, array: Any, index: Any, value: Any) -> None:
    emit.builder.store_atomic(value, emit.pointer(array, index, I64), "release", 8)


@instruction(types.boolean)
def compare_and_swap(emit: Emitter, array: Any, index: Any, expected: Any, value: Any) -> Any:
    outcome = emit.builder.cmpxchg(emit.pointer(array, index, I64), expected, value, "acquire")
    return emit.builder.extract_value(outcome, 1)


@instruction(types.int64)
def fetch_add(emit: Emitter, array: Any, index: Any, amount: Any) -> Any:
    """Returns the value from before."""
    return emit.builder.atomic_rmw("add", emit.pointer(array, index, I64), amount, "monotonic")
