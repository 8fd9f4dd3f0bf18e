"""Finding and copying bytes, for the kernels that read files."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gristmill.native.indexing import Bytes
from gristmill.native.jit import inlined
from gristmill.native.vectors import BLOCK, I1, I8, I64, Emitter, bits_set, in_range, instruction, lowest_bit

TAB, LF, CR, SPACE = b"\t\n\r "


@inlined
def find_any(data: Bytes, at: int, stop: int, first: int, second: int, third: int) -> int:
    """Where the next of these three bytes stands, or `stop`."""
    while at < stop and at + BLOCK <= len(data):
        found = in_range(data, at, first, first) | in_range(data, at, second, second) | in_range(data, at, third, third)
        if found:
            return min(at + int(lowest_bit(found)), stop)
        at += BLOCK
    while at < stop and data[at] != first and data[at] != second and data[at] != third:
        at += 1
    return min(at, stop)


@inlined
def count_any(data: Bytes, first: int, second: int) -> int:
    whole, count = len(data) - len(data) % BLOCK, 0
    for at in range(0, whole, BLOCK):
        count += bits_set(in_range(data, at, first, first) | in_range(data, at, second, second))
    for at in range(whole, len(data)):
        count += data[at] == first or data[at] == second
    return count


@inlined
def line_end(data: Bytes, at: int, stop: int) -> int:
    return find_any(data, at, stop, LF, CR, CR)


@inlined
def past_line_end(data: Bytes, at: int, stop: int) -> int:
    """Step over the LF, CR or CRLF at `at`."""
    return min(stop, at + 1 + (at + 1 < stop and data[at] == CR and data[at + 1] == LF))


@inlined
def skip_blanks(data: Bytes, at: int, stop: int) -> int:
    while at < stop and (data[np.uint64(at)] == SPACE or data[np.uint64(at)] == TAB):
        at += 1
    return at


@instruction(types.int64)
def append_bytes(emit: Emitter, target: Any, at: Any, source: Any, start: Any, stop: Any) -> Any:
    """Copy `source[start:stop]` to `target[at:]`, and return where it ends there."""
    length = emit.builder.sub(stop, start)
    with emit.builder.if_then(emit.builder.icmp_signed(">", length, I64(0))):
        places = emit.pointer(target, at, I8), emit.pointer(source, start, I8)
        emit.call("llvm.memmove.p0.p0.i64", ir.VoidType(), *places, length, I1(0))
    return emit.builder.add(at, length)
