"""The arrays in an HDF5 file: opening it, finding them, and giving their values Arrow types."""

import contextlib
import errno
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from gristmill.errors import GristmillError, import_extra
from gristmill.flow.values import Converter
from gristmill.sources.typed_files import listed

# h5py gives each of the library's errors the Python type that seems nearest.
DAMAGE = (OSError, EOFError, ValueError, KeyError, RuntimeError, TypeError)


def open_file(source: Any, kind: Any = None, **options: Any) -> Any:
    """From a path or a stream, for reading. `kind` is a subclass of `h5py.File`."""
    kind = kind or import_extra("h5py", "hdf5").File
    try:
        return kind(source, "r", **options)
    except OSError as error:
        # Many network shares cannot lock. One that can, and says that a writer has the file, is to be believed.
        if error.errno == errno.EAGAIN or "unable to lock" not in str(error):
            raise
        return kind(source, "r", locking=False, **options)


@contextlib.contextmanager
def opened_root(source: Any) -> Iterator[Any]:
    """Of a path or a stream. Without an `h5py.File` if all is well: making one takes as long as reading 100 windows."""
    h5py = import_extra("h5py", "hdf5")
    with contextlib.ExitStack() as stack:
        try:
            file = h5py.h5f.open(os.fsencode(source), h5py.h5f.ACC_RDONLY, _access_without_cache())
            root = h5py.Group(h5py.h5g.open(file, b"/"))
        except DAMAGE:
            root = stack.enter_context(open_file(source, rdcc_nbytes=0))
        yield root  # The file closes with the last reference to anything in it.


@contextlib.contextmanager
def opened_datasets(path: str, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    with opened_root(path) as root:
        yield {name: find_dataset(root, name) for name in names}


@functools.cache
def _access_without_cache() -> Any:
    """Each chunk is asked for once, and with a cache HDF5 would read all of a plain one for a few rows."""
    h5p = import_extra("h5py").h5p
    access = h5p.create(h5p.FILE_ACCESS)
    elements, slots, _, preference = access.get_cache()
    access.set_cache(elements, slots, 0, preference)
    return access


def load_plugins() -> None:
    """Filters such as Blosc and Zstandard. A worker has not run the script that imported them."""
    with contextlib.suppress(ImportError):
        import_module("hdf5plugin")


def datasets_in(file: Any) -> dict[str, Any]:
    """By name, as `group/name`."""
    names: list[str] = []
    file.visit_links(names.append)
    return {name: dataset for name in names if (dataset := _dataset_named(file, name)) is not None}


def _dataset_named(file: Any, name: str | bytes) -> Any:
    """None unless it is a dataset with a shape. `file[name]` would make an `h5py.File`."""
    h5py = import_extra("h5py")
    try:
        found = h5py.h5o.open(file.id, name if isinstance(name, bytes) else name.encode())
    except KeyError:
        return None
    dataset = h5py.Dataset(found, readonly=True) if isinstance(found, h5py.h5d.DatasetID) else None
    return None if getattr(dataset, "shape", None) is None else dataset


def other_files(objects: Iterable[Any], path: str) -> frozenset[str]:
    """Where the values of these datasets lie, or may lie, besides the file that they were found in."""
    h5py, found = import_extra("h5py"), set()
    for item in objects:
        found.add(os.fsdecode(h5py.h5f.get_name(item.id)))
        if isinstance(item, h5py.Dataset) and item.id.get_offset() is None:
            found.update(name for name, *_ in item.external or ())
            found.update(*sources_of(item).values())
    return frozenset(map(os.path.abspath, found - {path}))


def sources_of(dataset: Any) -> dict[str, tuple[str, ...]]:
    """For each file that a virtual dataset is made of, the places where HDF5 looks for it."""
    if not dataset.is_virtual:
        return {}
    folder, names = os.path.dirname(dataset.file.filename), {source.file_name for source in dataset.virtual_sources()}
    return {
        name: (name, os.path.join(folder, name), os.path.join(folder, os.path.basename(name)))
        for name in sorted(names - {"."})
        if "%b" not in name
    }


def find_dataset(file: Any, name: str) -> Any:
    if (dataset := _dataset_named(file, name)) is None:
        shapes = {name: dataset.shape for name, dataset in datasets_in(file).items()}
        raise GristmillError(f"It has no dataset {name!r}. Its datasets are: {listed(shapes)}.")
    return dataset


def leaves(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """A compound type gives an array for each field, as `name/field`."""
    if not array.dtype.names:
        return {name: array}
    return {key: leaf for field in array.dtype.names for key, leaf in leaves(f"{name}/{field}", array[field]).items()}


def to_table(arrays: Mapping[str, np.ndarray], encoding: str | None = None) -> pa.Table:
    """Rows lie along the first axis."""
    return Converter().from_columns({name: _storable(array, encoding or "utf-8") for name, array in arrays.items()})


def _storable(array: np.ndarray, encoding: str) -> np.ndarray:
    if array.dtype.kind == "c":  # Arrow has no complex numbers.
        return np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind == "S" or (array.dtype.kind == "O" and isinstance(next(array.flat, None), bytes)):
        return np.frompyfunc(lambda text: text.decode(encoding), 1, 1)(array)  # type: ignore[no-any-return]
    return array
