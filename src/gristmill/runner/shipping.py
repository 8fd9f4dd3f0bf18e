"""Getting a stage to a worker exactly as it was when its fingerprint was taken."""

import contextlib
import functools
import io
import marshal
import os
import pickle
import sys
import traceback
import types
from typing import Any

import cloudpickle

from gristmill.errors import GristmillError
from gristmill.flow.splits import GuessFailedError
from gristmill.runner.fingerprint import is_users_module
from gristmill.runner.stages import Stage

CACHED_FUNCTION = type(functools.cache(id))


def pack(stage: Stage) -> bytes:
    """The user's modules travel by value: a worker that imported them might find other code, or none."""
    names = {name for _, identity, _ in stage.planned for name in identity.modules} - {"__main__"}
    names -= cloudpickle.list_registry_pickle_by_value()
    with contextlib.suppress(Exception), contextlib.ExitStack() as registered:
        for module in filter(None, map(sys.modules.get, names)):
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return _dumps(stage)
    try:  # One of those modules holds something that cannot travel, such as a lock, so workers import them.
        return _dumps(stage)
    except Exception as error:
        raise GristmillError(
            f"{stage.label} cannot be sent to a worker: {error}. Open files and connections inside the function, "
            "or build with workers=0."
        ) from None


def _dumps(stage: Stage) -> bytes:
    file = io.BytesIO()
    file.write(os.urandom(8))  # So that an executor's worker never takes this build's stage for an earlier one's.
    _Pickler(file).dump(stage)
    return file.getvalue()


def unpack(packed: bytes) -> Stage:
    try:
        stage: Stage = pickle.loads(memoryview(packed)[8:])
    except Exception as error:
        raise GristmillError(
            f"A worker could not load the steps ({type(error).__name__}: {error}). Install the same packages on it."
        ) from None
    return stage


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # `functools.cache` pickles by name, and a worker has no such name if it was made in a script.
        if isinstance(value, CACHED_FUNCTION) and is_users_module(value.__module__):
            return _cached_again, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, types.CodeType):  # cloudpickle would drop the file name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _cached_again(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def portable(error: Exception) -> Exception:
    """An error that stops the build, in a form that is sure to reach the driver."""
    if isinstance(error, GuessFailedError):
        return error
    if isinstance(error, GristmillError):
        return GristmillError(str(error))
    return RuntimeError("A worker failed:\n" + "".join(traceback.format_exception(error)))
