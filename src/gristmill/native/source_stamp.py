"""A hash of one of our modules and of all that it imports from us, for keying what its code produced."""

import functools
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
            for package, names in OWN_IMPORT.findall(source):
                pending.append(package.decode())
                pending += [b".".join((package, item)).decode() for item in re.findall(rb"\w+", names)]
    return xxhash.xxh3_128_hexdigest(b"\0".join(sources[name] for name in sorted(sources)))


@functools.cache
def _source(module: str) -> bytes | None:
    stem = SOURCE_ROOT.joinpath(*module.split("."))
    files = (path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file())
    return next((path.read_bytes() for path in files), None)
