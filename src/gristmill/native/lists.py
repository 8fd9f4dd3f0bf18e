"""Rows of numbers as Python lists, several times faster than `tolist`: small numbers share their objects."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gristmill.native.jit import inlined, kernel_with_gil
from gristmill.native.vectors import I8, I32, I64, Emitter, instruction

FEW_NUMBERS, MANY_NUMBERS = 1 << 9, 1 << 18
OBJECT, VOID = I8.as_pointer(), ir.VoidType()


def as_lists(values: NDArray[np.int64], bounds: NDArray[np.int64], *, paired: bool = False) -> list[list[Any]]:
    """A list for each `values[bounds[i] : bounds[i + 1]]`. If `paired`, an item is a tuple of two values."""
    rows: list[Any] = [None] * (len(bounds) - 1)
    _, addresses = _numbers(MANY_NUMBERS if len(values) > FEW_NUMBERS else FEW_NUMBERS)
    if not _make_rows(id(rows), values, bounds, paired, addresses):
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
_new_tuple = _python("PyTuple_New", OBJECT, I64)
_new_number = _python("PyLong_FromLongLong", OBJECT, I64)
_new_reference = _python("Py_NewRef", OBJECT, OBJECT)
_set_in_list = _python("PyList_SetItem", I32, OBJECT, I64, OBJECT)
_set_in_tuple = _python("PyTuple_SetItem", I32, OBJECT, I64, OBJECT)
_untrack = _python("PyObject_GC_UnTrack", VOID, OBJECT)
_pause_collector = _python("PyGC_Disable", I32)
_resume_collector = _python("PyGC_Enable", I32)
_clear_error = _python("PyErr_Clear", VOID)


@kernel_with_gil
def _make_rows(rows: int, values: Any, bounds: Any, paired: bool, numbers: Any) -> bool:
    """False if memory ran out."""
    collects = _pause_collector()  # It would walk the new lists again and again, and they hold no cycles.
    row = 0
    while row < len(bounds) - 1 and _make_row(rows, row, values, bounds[row], bounds[row + 1], paired, numbers):
        row += 1
    if collects:
        _resume_collector()
    _clear_error()
    return row == len(bounds) - 1


@inlined
def _make_row(rows: int, row: int, values: Any, first: int, last: int, paired: bool, numbers: Any) -> bool:
    items = _new_list(last - first)
    if not items:
        return False
    _set_in_list(rows, row, items)
    item = 0
    for index in range(first, last):
        if not paired:
            item = _number(values[index], numbers)
        elif item and values[2 * index] == values[2 * index - 2] and values[2 * index + 1] == values[2 * index - 1]:
            _new_reference(item)  # Padding repeats one pair.
        else:
            item = _pair(_number(values[2 * index], numbers), _number(values[2 * index + 1], numbers))
        if not item:
            return False
        _set_in_list(items, index - first, item)
    return True


@inlined
def _number(value: int, numbers: Any) -> Any:
    return _new_reference(numbers[value]) if 0 <= value < len(numbers) else _new_number(value)


@inlined
def _pair(first: int, second: int) -> Any:
    pair = _new_tuple(2) if first and second else 0
    if pair:
        _set_in_tuple(pair, 0, first)
        _set_in_tuple(pair, 1, second)
        _untrack(pair)  # As the collector would, on finding only numbers in it.
    return pair
