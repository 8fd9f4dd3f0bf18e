"""Kernels that turn narrow ids into the padded int64 rows of one batch, and make its mask.

Row i of `out` is the sequence from `edges[first + i]` to the next edge. Rows are written in whole vectors, with no
branch on their length, which a processor could not predict.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gristmill.native.indexing import Array, Ints
from gristmill.native.jit import inlined, kernel
from gristmill.native.vectors import I64, Emitter, instruction, prefetch

LANES = 8
MARGIN = LANES  # The spare items that `pad_rows` needs before and after the ids.
AHEAD = 1024  # Ids. Another core wrote them, so they are slow to come.
WIDE = ir.VectorType(I64, LANES)


def _inside(emit: Emitter, place: Any, length: Any) -> Any:
    """Which of the places from this one on lie within a sequence."""
    places = emit.builder.add(emit.splat(place, WIDE), WIDE(list(range(LANES))))
    return emit.builder.icmp_unsigned("<", places, emit.splat(length, WIDE))


@instruction(types.void)
def _store_ids(emit: Emitter, out: Any, at: Any, ids: Any, index: Any, place: Any, length: Any, fill: Any) -> None:
    dtype, builder = ids[0].dtype, emit.builder
    narrow = emit.load(ids, index, ir.VectorType(ir.IntType(dtype.bitwidth), LANES))
    wide = (builder.sext if dtype.signed else builder.zext)(narrow, WIDE)
    emit.store(out, at, builder.select(_inside(emit, place, length), wide, emit.splat(fill, WIDE)))


@instruction(types.void)
def _store_mask(emit: Emitter, out: Any, at: Any, place: Any, length: Any) -> None:
    lanes = ir.VectorType(emit.context.get_data_type(out[0].dtype), LANES)
    emit.store(out, at, emit.builder.zext(_inside(emit, place, length), lanes))


@inlined
def _row(edges: Ints, row: int, left: bool, width: int) -> tuple[int, int, int]:
    """Its start, its length and the padding before it."""
    length = edges[row + 1] - edges[row]
    return edges[row], length, width - length if left else 0


@kernel
def pad_rows(ids: Array, edges: Ints, first: int, fill: int, left: bool, out: Ints) -> None:
    width = out.shape[1]
    for i in range(len(out)):
        start, length, before = _row(edges, first + i, left, width)
        if width < LANES:
            for k in range(width):
                out[i, k] = np.int64(ids[MARGIN + start + k - before]) if 0 <= k - before < length else fill
            continue
        for k in range(0, width, LANES):
            at = min(k, width - LANES)
            index = MARGIN + start + max(-MARGIN, min(at - before, length))
            prefetch(ids, min(index + AHEAD, len(ids) - 1))
            _store_ids(out, i * width + at, ids, index, at - before, length, fill)


@kernel
def mask_rows(edges: Ints, first: int, left: bool, out: Array) -> None:
    """One where `pad_rows` puts an id, and zero where it pads."""
    width = out.shape[1]
    for i in range(len(out)):
        _, length, before = _row(edges, first + i, left, width)
        if width < LANES:
            for k in range(width):
                out[i, k] = 0 <= k - before < length
            continue
        for k in range(0, width, LANES):
            at = min(k, width - LANES)
            _store_mask(out, i * width + at, at - before, length)
