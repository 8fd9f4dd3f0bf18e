"""Print the code for 64-bit Arm of a kernel that uses the tokenizer's hand-written LLVM IR."""

import numba
import numpy as np
from llvmlite import binding

from gristmill.native import atomics, lanes, strings, vectors
from gristmill.native.jit import OPTIONS

TRIPLE = "aarch64-unknown-linux-gnu"


@numba.njit(**OPTIONS)
def every_instruction(spans, text, ids, words, at):
    strings.prefetch_text(spans, 0, 0, at)
    end = strings.copy_utf8(spans, 0, 0, at, text, 0)
    mask = vectors.moved_up(vectors.in_range(text, at, 1, end), vectors.first_bits(end), 1)
    count = vectors.append_positions(ids, at, vectors.without_lowest_bit(mask), vectors.lowest_bit(mask))
    low, high = vectors.load_masked_pair(text, count, words, at)
    vectors.store_pair(words, at, low, high)
    vectors.widen_triples(
        ids, count, words, vectors.highest_bit(mask) + vectors.bits_set(vectors.high_product(low, high))
    )
    lanes.fill_lanes(ids, at, lanes.either(count > at, lanes.least_lane(ids, end), atomics.load_acquire(words, at)))
    if atomics.compare_and_swap(words, at, low, high):
        atomics.store_release(words, end, atomics.fetch_add(words, 0, 1))


if __name__ == "__main__":
    arrays = np.zeros((1, 3), np.int64), *(np.zeros(1, kind) for kind in (np.uint8, np.uint32, np.uint64))
    signature = tuple(map(numba.typeof, (*arrays, 0)))
    every_instruction.compile(signature)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine()
    module = binding.parse_assembly(every_instruction.inspect_llvm(signature))
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    print(machine.emit_assembly(module))
