"""One line that says what a slow call is doing. It shows only when a person is waiting."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_DELAY, _REFRESH = 2.0, 0.25  # seconds


class Bar:
    """How far some work has come. With no unit, only its share shows."""

    def __init__(self, what: str, total: float | None, unit: str) -> None:
        self.n: float = 0
        self._what, self._total, self._unit, self._began = what, total, unit, time.monotonic()

    def update(self, more: float = 1) -> None:
        """Count more of it as done."""
        self.n += more

    def __str__(self) -> str:
        from tqdm import tqdm

        shape = "{l_bar}{bar:16}| {elapsed}" if self._total else "{desc}... {elapsed}"
        return tqdm.format_meter(
            self.n,
            self._total or 0,
            time.monotonic() - self._began,
            prefix=self._what,
            unit=self._unit,
            unit_scale=self.n >= 10_000,
            bar_format=shape + ", {n_fmt}{unit}" * bool(self._unit),
        )


#: The main thread's open bars, of which the last is shown.
_bars: list[Bar] = []


@contextmanager
def progress(what: str = "Working", total: float | None = None, unit: str = "") -> Iterator[Bar]:
    """Count some work. The line shows once the outermost work has taken two seconds."""
    bar = Bar(what, total, unit)
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            if not _bars and (draw := _screen()):
                stack.enter_context(_showing(draw))
            _bars.append(bar)
            stack.callback(_close, bar)
        yield bar


def _close(bar: Bar) -> None:
    """Later bars go too: an error may have left a generator's open."""
    if bar in _bars:
        del _bars[_bars.index(bar) :]


@contextmanager
def _showing(draw: Callable[[str], None]) -> Iterator[None]:
    done = threading.Event()

    def tick() -> None:
        if not done.wait(_DELAY):
            while not done.is_set():
                draw("".join(map(str, _bars[-1:])))
                done.wait(_REFRESH)
            draw("")

    (thread := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _screen() -> Callable[[str], None] | None:
    """Return a way to replace the line: in a terminal or a running cell, and never in a log."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if kernel := getattr(shell, "kernel", None):
        return _cell_line() if kernel.get_parent().get("msg_type") == "execute_request" else None
    if sys.stderr.isatty():
        return lambda line: print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
    return None


def _cell_line() -> Callable[[str], None]:
    """An output that is emptied at the end, where a stream would leave a red box."""
    from IPython.display import DisplayHandle

    handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
    show = handle.display

    def draw(line: str) -> None:
        nonlocal show
        show({"text/plain": line} if line else {}, raw=True)
        show = handle.update

    return draw
