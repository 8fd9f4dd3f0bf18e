"""Instructions for hash tables and for sorting."""

from typing import Any

from llvmlite import ir
from numba import types

from gristmill.native.vectors import I32, I64, Emitter, instruction

BUCKET = 8
SLOTS = ir.VectorType(I32, BUCKET)


@instruction(types.uint64)
def matching_slots(emit: Emitter, slots: Any, at: Any, bits: Any, value: Any) -> Any:
    """The mask of the slots in `slots[at : at + BUCKET]` that equal `value` in these bits."""
    builder = emit.builder
    differences = builder.and_(
        builder.xor(emit.load(slots, at, SLOTS), emit.splat(value, SLOTS)), emit.splat(bits, SLOTS)
    )
    return builder.zext(builder.bitcast(builder.icmp_unsigned("==", differences, SLOTS(None)), ir.IntType(BUCKET)), I64)


@instruction(types.uint64)
def load_big_endian(emit: Emitter, data: Any, at: Any) -> Any:
    """The eight bytes that start at `data[at]`, as a number that compares as they do."""
    return emit.builder.bswap(emit.load(data, at, I64))
