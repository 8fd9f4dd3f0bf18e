"""Sixteen int32 at a time, and other instructions that the tokenizer's models need."""

from typing import Any

from llvmlite import ir
from numba import types

from gristmill.native.vectors import I1, I32, I64, Emitter, instruction

LANES = 16
LANES_TYPE = ir.VectorType(I32, LANES)


@instruction(types.int64)
def least_lane(emit: Emitter, data: Any, at: Any) -> Any:
    """The least of `data[at : at + 16]`, none of which is negative."""
    return emit.builder.zext(emit.call("llvm.vector.reduce.umin.v16i32", I32, emit.load(data, at, LANES_TYPE)), I64)


@instruction(types.void)
def fill_lanes(emit: Emitter, data: Any, at: Any, value: Any) -> None:
    emit.store(data, at, emit.splat(value, LANES_TYPE))


@instruction(types.uint64)
def either(emit: Emitter, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for a condition that no branch predictor can guess."""
    choice = emit.builder.select(emit.builder.trunc(condition, I1), chosen, otherwise)
    choice.set_metadata("unpredictable", emit.builder.module.add_metadata([]))
    return choice
