"""The decorators that compile hot loops, and the disk cache for their machine code.

Numba's own cache watches only a function's file, so an edit to a callee leaves stale code, and it fails without
a writable folder. Ours is keyed by every module that the kernel's module imports.
"""

import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from gristmill.native import disk_cache
from gristmill.native.source_stamp import source_stamp

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime, arrays are not reference-counted as they pass between functions, and nothing can allocate.
OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL, allocates nothing and is cached on disk."""
    return _cached(function, nogil=True)


def kernel_with_gil(function: Function) -> Function:
    """Like `kernel`, for code that touches Python objects."""
    return _cached(function, nogil=False)


def helper(function: Function) -> Function:
    """Let kernels call a function, on the CPU and on CUDA. From Python it stays an ordinary function."""
    return cast(Function, register_jitable(**OPTIONS)(_name_by_closure(function)))


def inlined(function: Function) -> Function:
    """Like `helper`, but always inlined."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(_name_by_closure(function)))


def _cached(function: Function, *, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, no_cfunc_wrapper=True, **OPTIONS)(_name_by_closure(function))
    dispatcher._cache = _MachineCodeCache(function)
    # Numba would first import every package that extends it, which takes longer than loading our kernels.
    dispatcher._compilation_chain_init_hook = lambda: None
    return cast(Function, dispatcher)


def _name_by_closure(function: Function) -> Function:
    """Functions made by one factory would otherwise share a symbol, and a place in the cache."""
    if function.__closure__:
        captured = [_identity(cell.cell_contents) for cell in function.__closure__]
        function.__qualname__ += "_" + xxhash.xxh3_64_hexdigest(repr(captured).encode())
    return function


def _identity(value: Any) -> str:
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__} {source_stamp(value.__module__)}"
    return repr(value)


class _MachineCodeCache:
    """What a Numba dispatcher asks of its cache. One file a signature, so that processes never race on an index."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._identity = _identity(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = disk_cache.load(self._file(signature, context.codegen()))
        if stored is None:
            _announce_compiling()
            return None
        rtsys.initialize(context)  # Numba would refresh the whole context here, which only compiling needs.
        return CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            disk_cache.save(self._file(signature, result.codegen), serialize.dumps(result._reduce()))

    def _file(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        key = self._identity, str(signature), codegen.magic_tuple(), numba.config.BOUNDSCHECK, versions
        return f"kernels/{self._name}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"


@functools.cache
def _announce_compiling() -> None:
    print("Gristmill is compiling its kernels for this machine. This happens once.", file=sys.stderr)
