"""Rows of numbers as Python lists, several times faster than `tolist`: equal numbers and pairs share their objects."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gristmill.native.jit import inlined, kernel_with_gil
from gristmill.native.vectors import I8, I32, I64, Emitter, instruction

FEW_NUMBERS, MANY_NUMBERS = 1 << 9, 1 << 18
MOST_PAIRS = 1 << 16
# The columns of the table of pairs made so far.
FIRST, SECOND, PAIR = range(3)
OBJECT, VOID = I8.as_pointer(), ir.VoidType()


def as_lists(values: NDArray[np.uint32], bounds: NDArray[np.int64], *, paired: bool = False) -> list[list[Any]]:
    """A list for each `values[bounds[i] : bounds[i + 1]]`. If `paired`, an item is a tuple of two values."""
    rows: list[Any] = [None] * (len(bounds) - 1)
    _, addresses = _numbers(MANY_NUMBERS if len(values) > FEW_NUMBERS else FEW_NUMBERS)
    pairs = np.zeros((min(1 << len(values).bit_length(), MOST_PAIRS) if paired else 0, 3), np.int64)
    if not _make_rows(id(rows), values, bounds, addresses, pairs):
        raise MemoryError
    return rows


@functools.cache
def _numbers(count: int) -> tuple[object, NDArray[np.int64]]:
    """The objects, and their addresses."""
    numbers = np.arange(count).astype(object)
    return numbers, np.frombuffer(numbers.tobytes(), np.int64)


def _python(name: str, result: Any, *parameters: Any) -> Any:
    """A function of Python's C API. To kernels an object is its address, and 0 is none."""

    def call(emit: Emitter, *arguments: Any) -> Any:
        builder = emit.builder
        typed = zip(arguments, parameters, strict=True)
        value = emit.call(name, result, *(builder.inttoptr(it, kind) if kind == OBJECT else it for it, kind in typed))
        return (
            I64(0) if result == VOID else builder.ptrtoint(value, I64) if result == OBJECT else builder.sext(value, I64)
        )

    call.__name__ = name
    return instruction(types.int64)(call)


_new_list = _python("PyList_New", OBJECT, I64)
_copy_list = _python("PyList_GetSlice", OBJECT, OBJECT, I64, I64)
_new_tuple = _python("PyTuple_New", OBJECT, I64)
_new_number = _python("PyLong_FromLongLong", OBJECT, I64)
_new_reference = _python("Py_NewRef", OBJECT, OBJECT)
_set_in_list = _python("PyList_SetItem", I32, OBJECT, I64, OBJECT)
_set_in_tuple = _python("PyTuple_SetItem", I32, OBJECT, I64, OBJECT)
_untrack = _python("PyObject_GC_UnTrack", VOID, OBJECT)
_clear_error = _python("PyErr_Clear", VOID)


@kernel_with_gil
def _make_rows(rows: int, values: Any, bounds: Any, numbers: Any, pairs: Any) -> bool:
    """False if memory ran out."""
    items = 0
    for row in range(len(bounds) - 1):
        first, last = bounds[row], bounds[row + 1]
        repeats = row > 0 and not len(pairs) and _same(values[bounds[row - 1] : first], values[first:last])
        items = _copy_list(items, 0, last - first) if repeats else _new_list(last - first)
        if items:
            # The garbage collector would spend longer on each number than we do, and numbers make no cycles.
            _untrack(items)
            _set_in_list(rows, row, items)
        if not items or not (repeats or _fill_row(items, values, first, last, numbers, pairs)):
            _clear_error()
            return False
    return True


@inlined
def _same(before: Any, values: Any) -> bool:
    """Rows of masks mostly are, and a list is copied faster than it is filled."""
    if len(before) != len(values):
        return False
    differences = 0
    for index in range(len(values)):
        differences |= before[index] ^ values[index]
    return differences == 0


@inlined
def _fill_row(items: int, values: Any, first: int, last: int, numbers: Any, pairs: Any) -> bool:
    for index in range(first, last):
        if len(pairs):
            item = _shared_pair(values[2 * index], values[2 * index + 1], numbers, pairs)
        else:
            item = _number(values[index], numbers)
        if not item:
            return False
        _set_in_list(items, index - first, item)
    return True


@inlined
def _number(value: int, numbers: Any) -> Any:
    return _new_reference(numbers[value]) if 0 <= value < len(numbers) else _new_number(value)


@inlined
def _shared_pair(first: int, second: int, numbers: Any, pairs: Any) -> Any:
    """The table holds no references: the lists keep its pairs alive. Pairs are spans, mostly short."""
    known = pairs[(15 * first + second) & (len(pairs) - 1)]
    if known[PAIR] and known[FIRST] == first and known[SECOND] == second:
        return _new_reference(known[PAIR])
    known[FIRST], known[SECOND], known[PAIR] = first, second, _pair(_number(first, numbers), _number(second, numbers))
    return known[PAIR]


@inlined
def _pair(first: int, second: int) -> Any:
    pair = _new_tuple(2) if first and second else 0
    if pair:
        _set_in_tuple(pair, 0, first)
        _set_in_tuple(pair, 1, second)
        _untrack(pair)
    return pair
