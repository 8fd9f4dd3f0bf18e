"""Progress and messages, on standard error: bars on a terminal or in a notebook, and plain lines in a log."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

from gristmill.errors import printable

SECONDS_TO_FIRST_LINE = 5
SECONDS_BETWEEN_LINES = 30


Advance = Callable[[float, bool], None]  # An amount of work, and whether it was merely reused.


def amount_text(amount: float, unit: str) -> str:
    if unit != "bytes":
        return f"{amount:,.{int(amount < 10 and amount != int(amount))}f} {unit}"
    scales = ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)
    return next((f"{amount / size:,.1f} {name}" for name, size in scales if amount >= size), f"{amount:.0f} bytes")


def duration_text(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(datetime.timedelta(seconds=round(seconds)))


class _Meter:
    def __init__(self, total: float | None, unit: str) -> None:
        self.total, self.unit = total, unit
        self.done = self.worked = 0.0
        self.start = time.monotonic()

    def advance(self, amount: float, reused: bool) -> None:
        self.done += amount
        self.worked += 0 if reused else amount

    def __str__(self) -> str:
        rate = self.worked / max(time.monotonic() - self.start, 1e-9)
        text = amount_text(self.done, self.unit)
        if self.total:
            text = f"{min(self.done / self.total, 1):.0%} of {amount_text(self.total, self.unit)}"
        if rate:
            text += f", {amount_text(rate, self.unit)}/s"
        if rate and self.total:
            text += f", {duration_text(max(self.total - self.done, 0) / rate)} left"
        return text


class Reporter:
    def __init__(self, *, quiet: bool = False, plain: bool = False) -> None:
        self._quiet = quiet
        self._live = not plain and (sys.stderr.isatty() or _in_notebook())

    def say(self, message: str) -> None:
        if not self._quiet:
            print(printable(message), file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def bar(self, label: str, total: float | None, unit: str) -> Iterator[Advance]:
        meter = _Meter(total, unit)
        if self._live and not self._quiet:
            with _live_bar(printable(label), meter):
                yield meter.advance
            return
        due = meter.start + SECONDS_TO_FIRST_LINE

        def advance(amount: float, reused: bool) -> None:
            nonlocal due
            meter.advance(amount, reused)
            if time.monotonic() >= due:
                due = time.monotonic() + SECONDS_BETWEEN_LINES
                self.say(f"{label}: {meter}")

        yield advance


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextlib.contextmanager
def _live_bar(label: str, meter: _Meter) -> Iterator[None]:
    if _in_notebook():
        with _notebook_bar(label, meter):
            yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def render() -> Table:
        grid = Table.grid(padding=(0, 1))
        name = Text(label)
        name.truncate(32, overflow="ellipsis")
        grid.add_row(name, ProgressBar(meter.total, meter.done, width=20), Text(str(meter)))
        return grid

    with Live(get_renderable=render, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield


@contextlib.contextmanager
def _notebook_bar(label: str, meter: _Meter) -> Iterator[None]:
    """Rich needs ipywidgets to draw in a notebook, and a display handle does not."""
    import html
    import threading

    from IPython.display import HTML, display

    def render() -> object:
        value = f'value="{meter.done}" max="{meter.total}"' if meter.total else ""
        return HTML(f"{html.escape(label)} <progress {value}></progress> {meter}")

    handle, stopped = display(render(), display_id=True), threading.Event()

    def refresh() -> None:
        while not stopped.wait(0.5):
            handle.update(render())

    thread = threading.Thread(target=refresh, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        handle.update(HTML(""))
