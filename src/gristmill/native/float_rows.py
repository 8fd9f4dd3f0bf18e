"""Arithmetic on whole rows of a float32 matrix, as portable LLVM IR that is unrolled for one width.

The matrix is a flat array that starts on a cache line, and its width is a multiple of LANES. Rows go by their index,
and any two may be the same row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gristmill.native.aligning import aligned
from gristmill.native.vectors import I1, I8, I32, I64, Emitter, instruction

LANES = 16
FLOAT = ir.FloatType()
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(I32, LANES)
FUSED = ("contract",)
WRITE = 1
MOST_SUMS = 24  # Vectors that can stay in registers.

# `learn` scores two inputs. Each has half of the lanes: first those of the negatives, and then its target's.
HALF = LANES // 2
NEGATIVES = TARGET_LANE = 5
LARGEST_SCORE = 6.0  # Past this a pair teaches nothing, as in the original word2vec.
# The rows of a meter. A likelihood would underflow, so it is kept as a mantissa and a power of two.
RATE, MANTISSA, EXPONENT = range(3)


def new_matrix(rows: int, width: int) -> NDArray[np.float32]:
    return aligned(np.zeros, rows * width, np.float32).reshape(rows, width)


class RowInstructions(NamedTuple):
    average: Callable[..., None]
    spread: Callable[..., None]
    learn: Callable[..., None]
    merge: Callable[..., None]


class _Rows:
    """What the instructions write their IR with."""

    def __init__(self, emit: Emitter, matrix: Any, width: int) -> None:
        self.emit, self.builder, self.parts = emit, emit.builder, width // LANES
        self._matrix, self._width = matrix, width

    def row(self, index: Any) -> Any:
        start = self.builder.mul(index, I64(self._width))
        whole = self.emit.pointer(self._matrix, start, ir.ArrayType(FLOATS, self.parts))
        return self.builder.bitcast(whole, FLOATS.as_pointer())

    def listed(self, indices: Any, at: Any, offset: int = 0) -> Any:
        """The row whose index is in an int32 array."""
        return self.row(self.builder.zext(self.emit.load(indices, self.builder.add(at, I64(offset)), I32), I64))

    def around(self, indices: Any, at: Any, centre: Any) -> Any:
        """Like `listed`, as if `indices[centre]` were not there."""
        return self.listed(
            indices, self.builder.add(at, self.builder.zext(self.builder.icmp_signed(">=", at, centre), I64))
        )

    def load(self, row: Any, part: Any) -> Any:
        return self.builder.load(self.builder.gep(row, [part]))

    def store(self, row: Any, part: Any, value: Any) -> None:
        self.builder.store(value, self.builder.gep(row, [part]))

    def add_product(self, total: Any, one: Any, other: Any) -> Any:
        return self.builder.fadd(total, self.builder.fmul(one, other, flags=FUSED), flags=FUSED)

    def blocks(self) -> list[list[Any]]:
        return [[*map(I64, range(self.parts)[first : first + MOST_SUMS])] for first in range(0, self.parts, MOST_SUMS)]

    def fetch(self, rows: list[Any], part: Any) -> None:
        """For writing: a line that another core holds would otherwise have to be asked for twice."""
        for row in rows:
            line = self.builder.bitcast(self.builder.gep(row, [part]), I8.as_pointer())
            self.emit.call("llvm.prefetch.p0", ir.VoidType(), line, I32(WRITE), I32(3), I32(1))

    def sums_of(self, vectors: list[Any]) -> Any:
        """A vector whose lane i is the sum of `vectors[i]`, or 0 where that is None."""
        builder, half = self.builder, LANES
        while half := half // 2:
            firsts = [lane if lane & half == 0 else LANES + lane - half for lane in range(LANES)]
            picks = INTS(firsts), INTS([lane + half for lane in firsts])
            pairs = [[_every(0) if one is None else one for one in vectors[i::half]] for i in range(half)]
            vectors = [builder.fadd(*(builder.shuffle_vector(*pair, pick) for pick in picks)) for pair in pairs]
        return vectors[0]

    def gradients(self, scores: Any, wanted: Any, meter: Any) -> Any:
        """The steps that raise the likelihood of the `wanted` lanes. The meter records it as it was."""
        builder, emit = self.builder, self.emit
        signs = FLOATS([1.0 if lane % HALF == TARGET_LANE else -1.0 for lane in range(LANES)])
        margins = builder.fmul(scores, signs)
        size = emit.call("llvm.fabs.v16f32", FLOATS, margins)
        learns = builder.fcmp_ordered("<", size, _every(LARGEST_SCORE))
        limit = emit.call("llvm.copysign.v16f32", FLOATS, _every(LARGEST_SCORE), margins)
        x = builder.select(learns, margins, limit)
        # The logistic function less a half is tanh(x/2)/2, and this Padé approximant of it is within 1e-5.
        square, above, below = builder.fmul(x, x), _every(1), _every(112)
        for upper, lower in (1512, 50400), (277200, 3991680), (8648640, 34594560):
            above, below = (
                self.add_product(_every(upper), above, square),
                self.add_product(_every(lower), below, square),
            )
        centred = builder.fdiv(builder.fmul(above, x), below)
        likelihood = builder.select(wanted, builder.fadd(_every(0.5), centred), _every(1))
        self._record(likelihood, meter)
        rates = builder.fmul(emit.load(meter, I64(RATE * LANES), FLOATS), signs)
        steps = builder.fmul(builder.fsub(_every(0.5), centred), rates)
        return builder.select(builder.and_(wanted, learns), steps, _every(0))

    def _record(self, likelihood: Any, meter: Any) -> None:
        builder, emit, mantissa_bits, bias = self.builder, self.emit, 23, 127
        bits = builder.bitcast(builder.fmul(emit.load(meter, I64(MANTISSA * LANES), FLOATS), likelihood), INTS)
        power = builder.sub(builder.lshr(bits, INTS([mantissa_bits] * LANES)), INTS([bias] * LANES))
        emit.store(meter, I64(MANTISSA * LANES), builder.sub(bits, builder.shl(power, INTS([mantissa_bits] * LANES))))
        total = builder.fadd(emit.load(meter, I64(EXPONENT * LANES), FLOATS), builder.sitofp(power, FLOATS))
        emit.store(meter, I64(EXPONENT * LANES), total)


def _every(value: float) -> Any:
    return FLOATS([float(value)] * LANES)


def row_instructions(width: int, fetched: int) -> RowInstructions:
    """For a matrix of this width. Each `learn` also starts fetching `fetched` rows, a little at a time."""

    def average(emit: Emitter, matrix: Any, mean: Any, cleared: Any, indices: Any, *bounds: Any) -> None:
        """Set `mean` to that of the rows `indices[low:high]` but `indices[centre]`, and `cleared` to zero."""
        (low, centre, high), rows, builder = bounds, _Rows(emit, matrix, width), emit.builder
        stop = builder.sub(high, I64(1))
        count = builder.sitofp(emit.call("llvm.smax.i64", I64, builder.sub(stop, low), I64(1)), FLOAT)
        share = emit.shuffle(builder.insert_element(_every(0), builder.fdiv(FLOAT(1), count), I32(0)), [0] * LANES)
        for block in rows.blocks():
            sums = [cgutils.alloca_once_value(builder, _every(0)) for _ in block]
            with cgutils.for_range_slice(builder, low, stop, I64(1)) as (at, _):
                row = rows.around(indices, at, centre)
                for part, total in zip(block, sums, strict=True):
                    builder.store(builder.fadd(builder.load(total), rows.load(row, part)), total)
            for part, total in zip(block, sums, strict=True):
                rows.store(rows.row(mean), part, builder.fmul(builder.load(total), share))
                rows.store(rows.row(cleared), part, _every(0))

    def spread(emit: Emitter, matrix: Any, source: Any, indices: Any, low: Any, centre: Any, high: Any) -> None:
        """Add `source` to the rows `indices[low:high]` but `indices[centre]`."""
        rows, builder = _Rows(emit, matrix, width), emit.builder
        for block in rows.blocks():
            values = [rows.load(rows.row(source), part) for part in block]
            with cgutils.for_range_slice(builder, low, builder.sub(high, I64(1)), I64(1)) as (at, _):
                row = rows.around(indices, at, centre)
                for part, value in zip(block, values, strict=True):
                    rows.store(row, part, builder.fadd(rows.load(row, part), value))

    def learn(emit: Emitter, matrix: Any, meter: Any, indices: Any, at: Any, ahead: Any, lanes: Any, *six: Any) -> None:
        """One step of logistic regression for two inputs, each against its target and NEGATIVES shared rows.

        The negatives are `indices[at:]`, and the rows to fetch `indices[ahead:]`. `lanes` is the mask of the pairs
        that count. Then come two inputs, the two rows that take their updates, and their two targets.
        """
        rows, builder = _Rows(emit, matrix, width), emit.builder
        inputs, updated, targets = ([rows.row(index) for index in six[first : first + 2]] for first in (0, 2, 4))
        negatives = [rows.listed(indices, at, offset) for offset in range(NEGATIVES)]
        coming = [rows.listed(indices, ahead, offset) for offset in range(fetched)]
        outputs = [*((row, [k, HALF + k]) for k, row in enumerate(negatives))]
        outputs += [(row, [side * HALF + TARGET_LANE]) for side, row in enumerate(targets)]

        sums = {lane: cgutils.alloca_once_value(builder, _every(0)) for _, used in outputs for lane in used}
        with cgutils.for_range(builder, I64(rows.parts)) as loop:
            rows.fetch(coming[: fetched // 3], loop.index)
            given = [rows.load(row, loop.index) for row in inputs]
            for row, used in outputs:
                value = rows.load(row, loop.index)
                for lane in used:
                    builder.store(rows.add_product(builder.load(sums[lane]), given[lane // HALF], value), sums[lane])
        scores = rows.sums_of([builder.load(sums[lane]) if lane in sums else None for lane in range(LANES)])
        steps = rows.gradients(scores, _wanted(emit, indices, at, lanes, six[4:]), meter)

        step = {lane: emit.shuffle(steps, [lane] * LANES) for lane in sums}
        with cgutils.for_range(builder, I64(rows.parts)) as loop:
            rows.fetch(coming[fetched // 3 :], loop.index)
            given, errors = [rows.load(row, loop.index) for row in inputs], [_every(-0.0)] * 2
            for row, used in outputs:
                value = changed = rows.load(row, loop.index)
                for lane in used:
                    errors[lane // HALF] = rows.add_product(errors[lane // HALF], step[lane], value)
                    changed = rows.add_product(changed, step[lane], given[lane // HALF])
                rows.store(row, loop.index, changed)
            for row, error in zip(updated, errors, strict=True):
                rows.store(row, loop.index, builder.fadd(rows.load(row, loop.index), error))

    def merge(emit: Emitter, matrix: Any, indices: Any, at: Any, distance: Any) -> None:
        """`indices[at:]` has a shared row and an old copy of it, and a newer copy lies `distance` rows before that.

        Add what the copy has gained to the shared row, and make all three equal. If the two are one row, do nothing.
        """
        rows, builder = _Rows(emit, matrix, width), emit.builder
        shared, old = rows.listed(indices, at), rows.listed(indices, at, 1)
        with builder.if_then(builder.icmp_unsigned("!=", shared, old)):
            new = builder.gep(old, [builder.mul(distance, I64(-rows.parts))])
            with cgutils.for_range(builder, I64(rows.parts)) as loop:
                gain = builder.fsub(rows.load(new, loop.index), rows.load(old, loop.index))
                value = builder.fadd(rows.load(shared, loop.index), gain)
                for row in shared, old, new:
                    rows.store(row, loop.index, value)

    bodies: list[Callable[..., None]] = [average, spread, learn, merge]
    return RowInstructions(*map(instruction(types.void), bodies))


def _wanted(emit: Emitter, indices: Any, at: Any, lanes: Any, targets: Any) -> Any:
    """`lanes` as a vector, without the negatives that are their input's own target."""
    builder, half = emit.builder, ir.VectorType(I32, HALF)
    negatives = emit.shuffle(emit.load(indices, at, half), [lane % HALF for lane in range(LANES)])
    own = builder.shuffle_vector(*(emit.splat(target, half) for target in targets), INTS(list(range(LANES))))
    flags = ir.VectorType(I1, LANES)
    is_target = flags([lane % HALF == TARGET_LANE for lane in range(LANES)])
    differs = builder.or_(builder.icmp_unsigned("!=", negatives, own), is_target)
    return builder.and_(builder.bitcast(builder.trunc(lanes, ir.IntType(LANES)), flags), differs)
