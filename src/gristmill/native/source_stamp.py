"""A hash of one of our modules and of all that it imports from us, for keying what its code produced."""

import functools
import os
import re
from pathlib import Path

import xxhash

SOURCE_ROOT = Path(__file__).parents[2]
OWN_IMPORT = re.compile(rb"^from (gristmill[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def source_stamp(module: str) -> str:
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources and (source := _source(name)) is not None:
            sources[name] = source
            pending += _imports(source)
    return xxhash.xxh3_128_hexdigest(b"\0".join(sources[name] for name in sorted(sources)))


@functools.cache
def _imports(source: bytes) -> list[str]:
    """Each imported name may be a module too."""
    found = []
    for package, names in OWN_IMPORT.findall(source):
        found += [package, *(package + b"." + name for name in re.findall(rb"\w+", names))]
    return [name.decode() for name in found]


@functools.cache
def _source(module: str) -> bytes | None:
    stem = os.path.join(SOURCE_ROOT, *module.split("."))
    files = filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))
    return next((Path(file).read_bytes() for file in files), None)
