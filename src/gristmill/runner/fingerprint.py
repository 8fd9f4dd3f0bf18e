"""A hash of what a function does: its code, defaults, closure and the globals that it reaches.

It follows the user's own modules. Installed packages count by their version. Comments, line numbers, file names
and the hash seed leave no trace.
"""

import copyreg
import dis
import functools
import importlib
import importlib.metadata
import importlib.util
import logging
import os
import pickle
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import xxhash

from gristmill.errors import GristmillError
from gristmill.flow.hashing import key_of
from gristmill.runner.stamps import stamp

PLAIN = frozenset({str, bytes, int, float, complex, bool, type(None)})
STATELESS = (type(threading.Lock()), type(threading.RLock()), threading.local, logging.Logger)
GENERATORS = {"numpy.Generator", "numpy.RandomState", "numpy.BitGenerator", "random.Random", "torch.Generator"}
CLASS_BOOKKEEPING = {
    "__doc__",
    "__module__",
    "__dict__",
    "__weakref__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
}
CLASS_BOOKKEEPING |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}
JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
LARGEST_FILE_HASHED = 64 << 20


class UnfingerprintableError(Exception):
    pass


class Fingerprinter:
    def __init__(self, label: str) -> None:
        self.reaches: dict[str, str] = {}
        self.modules: set[str] = set()
        self.obstacle: str | None = None  # The first thing met that cannot be hashed.
        self._label = label
        self._seen: dict[int, tuple[Any, str]] = {}
        self._names = ["the function"]  # Of the variables that led to the value at hand.
        self._inside_library = 0

    def of(self, value: Any) -> str:
        if type(value) in PLAIN:
            return key_of(type(value).__name__, hex(value) if type(value) is int else value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle {type(value).__name__} {getattr(value, '__qualname__', '')}"
            try:
                digest = key_of(*self._parts(value))
            except (UnfingerprintableError, RecursionError):
                self.obstacle = self.obstacle or f"{self._names[-1]}, a {type(value).__name__}"
                digest = ""
            self._seen[id(value)] = value, digest
        return self._seen[id(value)][1]

    def _each(self, values: Iterable[Any]) -> list[str]:
        values = list(values)
        return [key_of(values)] if PLAIN.issuperset(map(type, values)) else [self.of(value) for value in values]

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return kind.__name__, *self._each(value)
        if kind in (dict, types.MappingProxyType):
            return "dict", *self._each(value.keys()), *self._each(value.values())
        if isinstance(value, set | frozenset):
            return "set", sorted(ascii(item) if type(item) in PLAIN else self.of(item) for item in value)
        if isinstance(value, PurePath):
            return "path", self._path(value)
        if isinstance(value, types.ModuleType):
            return self._module(value, None)
        if isinstance(value, types.CodeType):
            return self._code(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.MethodType):
            return "method", self.of(value.__func__), self.of(value.__self__)
        if isinstance(value, property):
            return "property", *self._each([value.fget, value.fset])
        if isinstance(value, functools.cached_property):
            return "property", self.of(value.func)
        if isinstance(value, (*STATELESS, types.MemberDescriptorType, types.GetSetDescriptorType)):
            return [kind.__name__]
        return self._instance(value)

    def _instance(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        lineage = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
        if lineage & GENERATORS:
            if self._inside_library:  # Not the user's to replace, and its state differs in every process.
                return ["generator"]
            raise GristmillError(
                f"{self._label} captures a random generator ({self._names[-1]}). Every worker would clone it and draw "
                "the same numbers. Give the function an `rng` parameter instead: it gets a generator for each row."
            )
        if "torch.Tensor" in lineage:  # Its pickle holds addresses.
            flat = value.detach().cpu().to_dense().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
            return str(value.dtype), tuple(value.shape), self.of(flat.numpy())
        if isinstance(value, np.ndarray) and kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return str(value.dtype), value.shape, xxhash.xxh3_128_digest(content.data)
        if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
            return self.of(kind), self.of(value.__wrapped__)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except Exception as error:
            raise UnfingerprintableError from error
        if isinstance(reduced, str):
            return reduced, _version_of(getattr(value, "__module__", None) or kind.__module__)
        library = (
            not is_users_module(kind.__module__) and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
        )
        self._inside_library += library
        try:
            return [self.of(list(part) if isinstance(part, Iterator) else part) for part in reduced]
        finally:
            self._inside_library -= library

    def _path(self, path: PurePath) -> str:
        """A folder counts by name alone: one new file in it must not invalidate every row."""
        if not os.path.isfile(path):
            return str(path)
        self.reaches[f"the file {path.name}"] = digest = file_digest(Path(path))
        return digest

    def _function(self, function: types.FunctionType) -> Iterable[Any]:
        module = function.__globals__.get("__name__")
        captured = dict(zip(function.__code__.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
        if not is_users_module(module):  # But it may be a decorator's wrapper around the user's code.
            inner = [item for item in captured.values() if callable(item) or type(item) in PLAIN]
            inner += [getattr(function, "registry", None)]  # Where `functools.singledispatch` keeps its cases.
            return function.__qualname__, _version_of(module), *map(self.of, inner)
        self.modules.add(module or "__main__")
        instructions = list(_all_instructions(function.__code__))
        attributes = {step.argval for step in instructions if isinstance(step.argval, str)}
        for name in (step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")):
            if name in function.__globals__:
                captured[name] = function.__globals__[name]
            elif name == "globals":
                self.obstacle = self.obstacle or f"globals(), in {function.__qualname__}"
        parts = [
            self.of(function.__code__),
            *self._each([function.__defaults__, function.__kwdefaults__, vars(function)]),
        ]
        self.reaches[function.__qualname__] = key_of(parts)
        for name, value in captured.items():
            parts += name, self._variable(name, value, attributes)
        return *parts, *self._imports(instructions, function.__globals__.get("__package__"), attributes)

    def _variable(self, name: str, value: Any, attributes: set[str]) -> str:
        self._names.append(f"`{name}`")
        try:
            digest = key_of(*self._module(value, attributes)) if isinstance(value, types.ModuleType) else self.of(value)
        finally:
            self._names.pop()
        if not (callable(value) or isinstance(value, types.ModuleType | PurePath)):
            self.reaches[name] = digest
        return digest

    def _imports(self, instructions: list[dis.Instruction], package: str | None, attributes: set[str]) -> Iterator[str]:
        for place, step in enumerate(instructions):
            if step.opname == "IMPORT_NAME":
                level, names = instructions[place - 2].argval, instructions[place - 1].argval
                name = importlib.util.resolve_name("." * level + step.argval, package)
                if not is_users_module(name):
                    yield _version_of(name)
                    continue
                try:
                    module = importlib.__import__(name, fromlist=names or ())
                except ImportError:
                    continue
                yield self._variable(name, module, attributes | set(name.split(".")))

    def _module(self, module: types.ModuleType, attributes: set[str] | None) -> Iterable[Any]:
        """Only the attributes that the code names, unless it may look others up."""
        if not is_users_module(module.__name__):
            return module.__name__, _version_of(module.__name__)
        self.modules.add(module.__name__)
        used = vars(module).keys() & (attributes or set())
        if attributes is None or not used or attributes & {"getattr", "vars", "__dict__"}:
            names = sorted(name for name in vars(module) if not name.startswith("__"))
            return [(name, self.of(vars(module)[name])) for name in names]
        return [(name, self._variable(name, vars(module)[name], attributes - {name})) for name in sorted(used)]

    def _class(self, kind: type) -> Iterable[Any]:
        if not is_users_module(kind.__module__):
            return kind.__module__, kind.__qualname__, _version_of(kind.__module__)
        self.modules.add(kind.__module__)
        members = sorted(vars(kind).keys() - CLASS_BOOKKEEPING)
        members = [name for name in members if not name.startswith("__pydantic_")]
        return kind.__name__, *self._each(kind.__bases__), members, *(self.of(vars(kind)[name]) for name in members)

    def _code(self, code: types.CodeType) -> Iterable[Any]:
        steps = _instructions(code)
        offsets = np.array([step.offset for step in steps])

        def number(offset: int) -> int:
            return int(offsets.searchsorted(offset))

        handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        return (
            (code.co_argcount, code.co_kwonlyargcount, code.co_varnames),
            [(step.opname, number(step.argval) if step.opcode in JUMPS else self.of(step.argval)) for step in steps],
            [(number(handler.start), number(handler.end), number(handler.target)) for handler in handlers],
        )


def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    """Without those that depend on how the source is laid out in lines."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    return [
        step._replace(argval=code.co_consts[step.arg or 0]) if step.opname == "KW_NAMES" else step for step in steps
    ]


def _all_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from _instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _all_instructions(constant)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def file_digest(path: Path) -> str:
    """By content where that is quick, so that a copy or a fresh checkout changes nothing."""
    if path.is_file() and path.stat().st_size <= LARGEST_FILE_HASHED:
        return key_of(path.name, path.read_bytes())
    return key_of(path.name, stamp(str(path)))


def is_users_module(name: str | None) -> bool:
    """Anything outside the standard library and site-packages, editable installs included."""
    top = (name or "__main__").partition(".")[0]
    if top == "gristmill":
        return False
    module = sys.modules.get(top)
    spec = getattr(module, "__spec__", None) if module or top == "__main__" else importlib.util.find_spec(top)
    if top == "__main__" or spec is None:
        return top not in sys.stdlib_module_names
    place = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return place not in (None, "built-in", "frozen") and not os.path.realpath(str(place)).startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), *(p for p in sys.path if p.endswith(("site-packages", "dist-packages")))]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@functools.cache
def _version_of(module: str | None) -> str:
    top = (module or "builtins").partition(".")[0]
    if top in sys.stdlib_module_names:
        return top
    if top == "gristmill":
        return str(sys.modules[top].__version__)
    try:
        return f"{top} {importlib.metadata.version(top)}"
    except importlib.metadata.PackageNotFoundError:  # Its distribution has another name, which is slow to find.
        return f"{top} {[importlib.metadata.version(name) for name in sorted(_distributions().get(top, ()))]}"


_distributions = functools.cache(importlib.metadata.packages_distributions)
