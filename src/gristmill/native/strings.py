"""Read texts where they lie, in Arrow buffers or inside Python's `str` objects, without the GIL.

A span is a row of three int64: an address, a length in code units, and an encoding. Whoever holds spans keeps
the owner of that memory alive. No function here reads a byte outside its span.
"""

# mypy: disable-error-code="no-any-return"

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gristmill.native.jit import helper, inlined, kernel_with_gil
from gristmill.native.vectors import BLOCK, BLOCK_TYPE, I1, I8, I32, I64, Emitter, instruction, prefetch_address

Spans = NDArray[np.int64]

ADDRESS, LENGTH, ENCODING = range(3)
# Python's three encodings go by their bytes a code unit.
NOT_A_STRING, UTF8, LATIN1, UCS2, UCS4 = -1, 0, 1, 2, 4
# `copy_utf8` may scribble on this many bytes after those that it writes.
COPY_SLACK = 64
REPLACEMENT = 0xFFFD
LANES = 16

_TYPE_OFFSET = object.__basicsize__ - 8
_STR_SUBCLASS_FLAG = 1 << 28


def spans_of_list(items: list[Any]) -> tuple[Spans, int]:
    """A span for each item, and how many are NOT_A_STRING. Nobody may change `items` while the spans are in use."""
    spans = np.empty((len(items), 3), np.int64)
    return spans, _describe_items(id(items), spans)


def spans_of_arrow(array: Any) -> Spans:
    """For an Arrow array of string or large_string. A null is an empty span."""
    spans = np.zeros((len(array), 3), np.int64)
    _, offset_buffer, data = array.buffers()
    if len(array) and data is not None:
        width = np.int64 if array.type == "large_string" else np.int32
        offsets = np.frombuffer(offset_buffer, width, array.offset + len(array) + 1)[array.offset :]
        np.add(offsets[:-1], data.address, out=spans[:, ADDRESS], dtype=np.int64)
        np.subtract(offsets[1:], offsets[:-1], out=spans[:, LENGTH])
        if array.null_count:
            spans[array.is_null().to_numpy(zero_copy_only=False), LENGTH] = 0
    return spans


def slice_spans(spans: Spans, starts: Any, stops: Any) -> Spans:
    """The code units from `starts` to `stops` of each span."""
    addresses = spans[:, ADDRESS] + starts * np.maximum(spans[:, ENCODING], 1)
    return np.stack([addresses, stops - starts, spans[:, ENCODING]], axis=1)


@kernel_with_gil
def _describe_items(list_address: int, spans: Spans) -> int:
    others = 0
    for row in range(len(spans)):
        spans[row, ADDRESS], spans[row, LENGTH], spans[row, ENCODING] = _describe_item(list_address, row)
        others += spans[row, ENCODING] == NOT_A_STRING
    return others


@instruction(types.UniTuple(types.int64, 3))
def _describe_item(emit: Emitter, list_address: Any, index: Any) -> Any:
    builder, python = emit.builder, emit.context.get_python_api(emit.builder)
    item = python.list_getitem(builder.inttoptr(list_address, python.pyobj), index)
    item_type = builder.load(builder.bitcast(builder.gep(item, [I64(_TYPE_OFFSET)]), python.pyobj.as_pointer()))
    flags = emit.call("PyType_GetFlags", python.ulong, item_type)
    span = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, [I64(0), I64(0), I64(NOT_A_STRING)]))
    with builder.if_then(cgutils.is_not_null(builder, builder.and_(flags, flags.type(_STR_SUBCLASS_FLAG)))):
        _, data, length, width, is_ascii, _ = python.string_as_string_size_and_kind(item)
        encoding = builder.select(cgutils.is_not_null(builder, is_ascii), I64(UTF8), builder.zext(width, I64))
        builder.store(cgutils.pack_array(builder, [builder.ptrtoint(data, I64), length, encoding]), span)
    return builder.load(span)


@inlined
def most_utf8_bytes(spans: Spans, row: int, units: int) -> int:
    """What `units` code units of the row can take as UTF-8."""
    return units * min(spans[row, ENCODING] + 1, 4)


@inlined
def code_unit(spans: Spans, row: int, index: int) -> int:
    return _load_unit(spans[row, ADDRESS], index, spans[row, ENCODING])


@helper
def copy_utf8(spans: Spans, row: int, start: int, stop: int, target: NDArray[np.uint8], at: int) -> int:
    """Write a row's code units from `start` to `stop` to `target[at:]` as UTF-8, and return where they end.

    A surrogate becomes U+FFFD. `target` needs room for `most_utf8_bytes` and COPY_SLACK.
    """
    address, encoding = spans[row, ADDRESS], spans[row, ENCODING]
    if encoding == UTF8:
        _copy_bytes(target, at, address + start, stop - start)
        return at + stop - start
    while start + LANES <= stop:
        at = _append_units(target, at, address + start * encoding, encoding)
        start += LANES
    for index in range(start, stop):
        at = _append_unit(target, at, _load_unit(address, index, encoding))
    return at


@inlined
def prefetch_text(spans: Spans, row: int, start: int, stop: int) -> None:
    """Start fetching a row's code units, which are soon to be copied."""
    width = max(spans[row, ENCODING], 1)
    for offset in range(start * width, min(stop, spans[row, LENGTH]) * width, BLOCK):
        prefetch_address(spans[row, ADDRESS] + offset)


def _by_encoding(emit: Emitter, encoding: Any, result: Any, load: Any) -> Any:
    """`load(unit_type)`, widened to `result`, for whichever unit the encoding has."""
    builder = emit.builder
    value = cgutils.alloca_once(builder, result)
    with builder.if_else(builder.icmp_signed("==", encoding, I64(UCS2))) as (two, other):
        with two:
            builder.store(builder.zext(load(ir.IntType(16)), result), value)
        with other, builder.if_else(builder.icmp_signed("==", encoding, I64(UCS4))) as (four, one):
            with four:
                builder.store(builder.zext(load(I32), result), value)
            with one:
                builder.store(builder.zext(load(I8), result), value)
    return builder.load(value)


@instruction(types.int64)
def _load_unit(emit: Emitter, address: Any, index: Any, encoding: Any) -> Any:
    def load(unit: Any) -> Any:
        return emit.builder.load(emit.builder.gep(emit.builder.inttoptr(address, unit.as_pointer()), [index]))

    return _by_encoding(emit, encoding, I64, load)


@instruction(types.void)
def _copy_bytes(emit: Emitter, target: Any, at: Any, address: Any, size: Any) -> None:
    builder = emit.builder
    emit.pointer(target, builder.add(at, size), I8)  # For the bounds check.
    cgutils.raw_memcpy(builder, emit.pointer(target, at, I8), builder.inttoptr(address, I8.as_pointer()), size, 1)


def _utf8_forms(emit: Emitter, points: Any) -> tuple[Any, Any]:
    """For a vector of code points: the UTF-8 bytes of each, packed into its lane, and their number."""
    builder = emit.builder

    def every(value: int) -> Any:
        return points.type([value] * points.type.count)

    is_surrogate = builder.icmp_unsigned("==", builder.lshr(points, every(11)), every(0xD800 >> 11))
    points = builder.select(is_surrogate, every(REPLACEMENT), points)
    forms, sizes, tail = points, every(1), every(0)
    for size, lowest, lead in (2, 0x80, 0xC0), (3, 0x800, 0xE0), (4, 0x10000, 0xF0):
        six_bits = builder.and_(builder.lshr(points, every(6 * (size - 2))), every(0x3F))
        tail = builder.shl(builder.or_(tail, builder.or_(six_bits, every(0x80))), every(8))
        form = builder.or_(tail, builder.or_(builder.lshr(points, every(6 * (size - 1))), every(lead)))
        applies = builder.icmp_unsigned(">=", points, every(lowest))
        forms, sizes = builder.select(applies, form, forms), builder.select(applies, every(size), sizes)
    return forms, sizes


def _append_lane_by_lane(emit: Emitter, target: Any, at: Any, points: Any) -> Any:
    forms, sizes = _utf8_forms(emit, points)
    for lane in map(I32, range(points.type.count)):
        emit.store(target, at, emit.builder.extract_element(forms, lane))
        at = emit.builder.add(at, emit.builder.zext(emit.builder.extract_element(sizes, lane), I64))
    return at


@instruction(types.int64)
def _append_unit(emit: Emitter, target: Any, at: Any, point: Any) -> Any:
    return _append_lane_by_lane(emit, target, at, emit.splat(point, ir.VectorType(I32, 1)))


@instruction(types.int64)
def _append_units(emit: Emitter, target: Any, at: Any, address: Any, encoding: Any) -> Any:
    """`_append_unit` for the LANES code units at `address`."""
    builder, wide = emit.builder, ir.VectorType(I32, LANES)

    def load(unit: Any) -> Any:
        return builder.load(builder.inttoptr(address, ir.VectorType(unit, LANES).as_pointer()), align=1)

    points = _by_encoding(emit, encoding, wide, load)
    not_ascii = builder.bitcast(builder.icmp_unsigned(">", points, wide([0x7F] * LANES)), ir.IntType(LANES))
    end = cgutils.alloca_once_value(builder, builder.add(at, I64(LANES)))
    with builder.if_else(cgutils.is_null(builder, not_ascii)) as (all_ascii, mixed):
        with all_ascii:
            emit.store(target, at, builder.trunc(points, ir.VectorType(I8, LANES)))
        with mixed:
            if emit.compresses_quickly:
                forms = builder.bitcast(_utf8_forms(emit, points)[0], BLOCK_TYPE)
                is_first = ir.VectorType(I1, BLOCK_TYPE.count)([1, 0, 0, 0] * LANES)
                used = builder.bitcast(builder.or_(builder.icmp_signed("<", forms, BLOCK_TYPE(None)), is_first), I64)
                emit.store(target, at, emit.compress(forms, used))
                builder.store(builder.add(at, builder.ctpop(used)), end)
            else:
                builder.store(_append_lane_by_lane(emit, target, at, points), end)
    return builder.load(end)
