"""One file kept open from row to row, for a step whose rows come grouped by file."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from gristmill.flow.steps import Call

SLOW_SECONDS = 0.1


class KeptOpen(threading.local):
    def __init__(self) -> None:
        self._key: object = None
        self._file: Any = None
        self._close: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return KeptOpen, ()

    def get(self, key: object, open: Callable[[], Any], call: Call | None = None) -> Any:
        """The file stays open until the next one's turn.

        With `call` it is closed when that ends, so that a build holds no lock once it is over. What was slow to open is
        kept for the rest of the split.
        """
        if key != self._key or not self._close.alive:
            if self._close is not None:
                self._close()
            start, stack = time.monotonic(), contextlib.ExitStack()
            self._key = self._file = None
            file = open()
            if hasattr(file, "__enter__"):
                file = stack.enter_context(file)
            elif hasattr(file, "close"):
                stack.callback(file.close)
            self._key, self._file = key, file
            keeper = self if call is None else call.split_work if time.monotonic() - start > SLOW_SECONDS else call
            self._close = weakref.finalize(keeper, stack.close)
        return self._file
