"""Arrow imports pandas on making its first array, which takes as long as all the rest of a process's start."""

import sys

import pyarrow as pa


def keep_arrow_from_importing_pandas() -> None:
    """Only where no code of the user's will run: Arrow looks once, and would never again know pandas' values."""
    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(refusal)


class _Refusal:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
