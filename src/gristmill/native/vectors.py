"""Wide loads, 64-byte compares and bit tricks for kernels, as portable LLVM IR.

Every function takes a one-dimensional array and an index, and checks its whole reach under NUMBA_BOUNDSCHECK=1.
A mask is a uint64 whose bit i stands for byte i of a block.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 64
I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BLOCK_TYPE = ir.VectorType(I8, BLOCK)


class Emitter:
    """What the body of an `instruction` writes its IR with."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def pointer(self, array: Any, index: Any, to: Any) -> Any:
        """The address of `array[index]`, as a pointer to the LLVM type `to`."""
        array_type, value = array
        fields = self.context.make_array(array_type)(self.context, self.builder, value)
        if self.context.enable_boundscheck:
            last = max(self.context.get_abi_sizeof(to) * 8 // array_type.dtype.bitwidth - 1, 0)
            for reach in index, self.builder.add(index, I64(last)):
                outside = self.builder.icmp_unsigned(">=", reach, fields.nitems)
                with cgutils.if_unlikely(self.builder, outside):
                    self.context.call_conv.return_user_exc(self.builder, IndexError, ("index is out of bounds",))
        return self.builder.bitcast(self.builder.gep(fields.data, [index]), to.as_pointer())

    def load(self, array: Any, index: Any, to: Any) -> Any:
        return self.builder.load(self.pointer(array, index, to), align=1)

    def store(self, array: Any, index: Any, value: Any) -> None:
        self.builder.store(value, self.pointer(array, index, value.type), align=1)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def prefetch(self, pointer: Any) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    def splat(self, value: Any, to: Any) -> Any:
        lane = self.builder.insert_element(ir.Constant(to, None), self.builder.trunc(value, to.element), I32(0))
        return self.shuffle(lane, [0] * to.count)

    def shuffle(self, vector: Any, lanes: Any) -> Any:
        """The given lanes of `vector`. Those past its end are zero."""
        picks = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(vector, ir.Constant(vector.type, None), picks)

    def compress(self, block: Any, mask: Any) -> Any:
        """The bytes of `block` that `mask` picks, moved to the front."""
        picks = self.builder.bitcast(mask, ir.VectorType(I1, BLOCK))
        return self.call("llvm.experimental.vector.compress.v64i8", BLOCK_TYPE, block, picks, BLOCK_TYPE(None))

    @property
    def compresses_quickly(self) -> bool:
        """Elsewhere LLVM expands `compress` into a store for each byte."""
        return "+avx512vbmi2" in self.context.codegen().magic_tuple()[2]


def instruction(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `body(emitter, *arguments)` into a function for kernels. Integers of any type arrive as 64 bits."""

    def decorate(body: Callable[..., Any]) -> Callable[..., Any]:
        def typed(_: Any, *given: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                arguments = [
                    (kind, value) if isinstance(kind, types.Array) else context.cast(builder, value, kind, types.int64)
                    for kind, value in zip(given, cgutils.unpack_tuple(builder, values[0]), strict=True)
                ]
                return body(Emitter(context, builder), *arguments)

            return result(types.StarArgTuple.from_types(given)), generate

        typed.__name__ = body.__name__
        return intrinsic(typed)  # type: ignore[no-any-return]

    return decorate


@instruction(types.uint64)
def in_range(emit: Emitter, data: Any, at: Any, low: Any, high: Any) -> Any:
    """The mask of the bytes in `data[at : at + 64]` that are from `low` to `high`."""
    builder = emit.builder
    above_low = builder.sub(emit.load(data, at, BLOCK_TYPE), emit.splat(low, BLOCK_TYPE))
    return builder.bitcast(builder.icmp_unsigned("<=", above_low, emit.splat(builder.sub(high, low), BLOCK_TYPE)), I64)


@instruction(types.uint64)
def first_bits(emit: Emitter, count: Any) -> Any:
    """The mask of a block's first `count` bytes: none if `count` is negative, all from 64 on."""
    builder = emit.builder
    some = builder.not_(builder.shl(I64(-1), emit.call("llvm.smax.i64", I64, count, I64(0))))
    return builder.select(builder.icmp_signed(">=", count, I64(BLOCK)), I64(-1), some)


@instruction(types.uint64)
def moved_up(emit: Emitter, mask: Any, mask_before: Any, places: Any) -> Any:
    """Bit i tells of the byte `places` before byte i, which may lie in the block before."""
    return emit.call("llvm.fshl.i64", I64, mask, mask_before, places)


@instruction(types.int64)
def lowest_bit(emit: Emitter, mask: Any) -> Any:
    """The index of the lowest set bit, or 64."""
    return emit.builder.cttz(mask, I1(0))


@instruction(types.int64)
def highest_bit(emit: Emitter, mask: Any) -> Any:
    """The index of the highest set bit, of which there must be one."""
    return emit.builder.xor(emit.builder.ctlz(mask, I1(0)), I64(63))


@instruction(types.int64)
def bits_set(emit: Emitter, mask: Any) -> Any:
    return emit.builder.ctpop(mask)


@instruction(types.uint64)
def high_product(emit: Emitter, one: Any, other: Any) -> Any:
    """The upper 64 bits of the product of two unsigned words."""
    builder, wide = emit.builder, ir.IntType(128)
    return builder.trunc(builder.lshr(builder.mul(builder.zext(one, wide), builder.zext(other, wide)), wide(64)), I64)


@instruction(types.uint64)
def without_lowest_bit(emit: Emitter, mask: Any) -> Any:
    return emit.builder.and_(mask, emit.builder.sub(mask, I64(1)))


@instruction(types.int64)
def append_positions(emit: Emitter, positions: Any, count: Any, mask: Any, base: Any) -> Any:
    """Write `base + i` for each set bit i to the uint32 `positions[count:]`, and return the new count.

    Scribbles on up to 64 entries, so that the usual block takes no branch that depends on its bits.
    """
    builder = emit.builder
    found = builder.ctpop(mask)
    if emit.compresses_quickly:
        half = ir.VectorType(I32, BLOCK // 2)
        packed = emit.compress(BLOCK_TYPE(list(range(BLOCK))), mask)

        def write(first: int) -> None:
            lanes = builder.zext(emit.shuffle(packed, range(first, first + half.count)), half)
            emit.store(positions, builder.add(count, I64(first)), builder.add(lanes, emit.splat(base, half)))

        write(0)
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", found, I64(half.count))):
            write(half.count)
    else:
        unrolled = 16
        rest = cgutils.alloca_once_value(builder, mask)
        with cgutils.for_range_slice(builder, I64(0), found, I64(unrolled)) as (first, _):
            for i in range(unrolled):
                bits = builder.load(rest)
                position = builder.trunc(builder.add(base, builder.cttz(bits, I1(0))), I32)
                # Atomic, or LLVM gathers the stores into vectors, lane by lane, at twice the cost.
                target = emit.pointer(positions, builder.add(builder.add(count, first), I64(i)), I32)
                builder.store_atomic(position, target, "unordered", 4)
                builder.store(builder.and_(bits, builder.sub(bits, I64(1))), rest)
    return builder.add(count, found)


@instruction(types.uint64)
def load_word(emit: Emitter, data: Any, at: Any) -> Any:
    """The eight bytes that start at `data[at]`."""
    return emit.load(data, at, I64)


@instruction(types.void)
def store_word(emit: Emitter, data: Any, at: Any, word: Any) -> None:
    emit.store(data, at, word)


@instruction(types.void)
def store_pair(emit: Emitter, data: Any, at: Any, first: Any, second: Any) -> None:
    emit.store(data, at, emit.builder.insert_element(emit.splat(first, ir.VectorType(I64, 2)), second, I32(1)))


@instruction(types.UniTuple(types.uint64, 2))
def load_masked_pair(emit: Emitter, data: Any, at: Any, masks: Any, index: Any) -> Any:
    """The two words at `data[at]`, and-ed with the two at `masks[index]` and or-ed with the two after those."""
    builder, pair = emit.builder, ir.VectorType(I64, 2)
    kept = builder.and_(emit.load(data, at, pair), emit.load(masks, index, pair))
    words = builder.or_(kept, emit.load(masks, builder.add(index, I64(2)), pair))
    return cgutils.pack_array(builder, [builder.extract_element(words, I32(lane)) for lane in range(2)])


@instruction(types.void)
def widen_triples(emit: Emitter, target: Any, at: Any, source: Any, index: Any) -> None:
    """Write the five 3-byte numbers that start at `source[index]` to the uint32 `target[at:]`, and three zeros."""
    zero = 16
    lanes = [3 * number + byte if number < 5 and byte < 3 else zero for number in range(8) for byte in range(4)]
    emit.store(target, at, emit.shuffle(emit.load(source, index, ir.VectorType(I8, 16)), lanes))


@instruction(types.void)
def keep_apart(emit: Emitter) -> None:
    """Never inline the calling function. In a big caller, a tight loop loses its registers to colder code."""
    emit.builder.function.attributes.discard("alwaysinline")
    emit.builder.function.attributes.add("noinline")


@instruction(types.void)
def prefetch(emit: Emitter, data: Any, at: Any) -> None:
    emit.prefetch(emit.pointer(data, at, I8))


@instruction(types.void)
def prefetch_address(emit: Emitter, address: Any) -> None:
    emit.prefetch(emit.builder.inttoptr(address, I8.as_pointer()))
