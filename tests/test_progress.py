import os
import signal
import sys
import threading

import pytest
from traces import run

from agentlab import progress as module
from agentlab.progress import progress


@pytest.fixture
def terminal(monkeypatch):
    """Return a function that waits until the terminal has been sent some text."""
    shown, changed = [], threading.Condition()

    class Terminal:
        isatty, flush = (lambda self: True), (lambda self: None)

        def write(self, text):
            with changed:
                shown.append(text)
                changed.notify_all()

    def last(text):
        with changed:
            return changed.wait_for(lambda: text in "".join(shown[-2:]), timeout=20)

    monkeypatch.setattr(module, "_DELAY", 0)
    monkeypatch.setattr(module, "_REFRESH", 0.01)
    monkeypatch.setattr(module, "sys", type(sys)("sys"))
    vars(module.sys).update(stderr=Terminal(), modules={})
    return last


def test_the_innermost_work_shows_and_the_line_is_cleared(terminal):
    with progress():
        assert terminal("Working... 00:")
        with progress("Encoding", 400, " texts") as bar:
            bar.update(100)
            assert terminal("Encoding:  25%")
        assert terminal("Working")
    assert terminal("\r\x1b[K")


def test_an_interrupted_generator_leaves_no_bar_behind(terminal):
    def chunks():
        with progress("Loading", 2):
            yield from (1, 2)

    threads, suspended = threading.active_count(), chunks()
    with pytest.raises(KeyboardInterrupt), progress():
        next(suspended)
        raise KeyboardInterrupt
    assert (module._bars, threading.active_count()) == ([], threads)


def test_a_log_gets_nothing(monkeypatch):
    monkeypatch.setattr(module, "_showing", pytest.fail)
    with progress("Loading", 2) as bar:
        bar.update()
    assert bar.n == 1


def test_ctrl_c_stops_a_query_and_the_workspace_goes_on(ws):
    ws.load([run()])
    assert len(ws) == 1
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            ws.sql("select count(*) from range(10_000_000_000_000)")
    finally:
        signal.signal(signal.SIGINT, before)
    assert ws.sql("select count(*) as n from traces").n[0] == 1
