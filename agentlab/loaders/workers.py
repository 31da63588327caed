"""An ordered, bounded map over worker processes or a Dask cluster."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from agentlab.errors import AgentlabError
from agentlab.loaders import cluster

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_THREADS = min(4, os.cpu_count() or 1)
# The workers already fill the cores, so thread pools inside them would only compete.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def ordered_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], *, workers: int | str = 0
) -> Generator[_Result, None, None]:
    """Yield ``function(item)`` for each item, in order, computed in fresh processes.

    Items are drawn only two for each worker ahead of the results, so memory stays bounded. The
    processes need no ``__main__`` guard, and end with the iterator or with this process.

    Parameters
    ----------
    function
        Anything that cloudpickle can send. It is sent again with each item.
    items
        The arguments, one for each call.
    workers
        How many processes. 0 means one for each core, and 1 does the work in this process.
        A text is the address of a Dask scheduler, whose workers then do the work.

    Examples
    --------
    >>> list(ordered_map(abs, [-1, -2], workers=1))
    [1, 2]
    """
    if isinstance(workers, str):
        with cluster.connected(workers) as pool:
            yield from _in_order(partial(pool.submit, function), items, pool.size())
        return
    if workers != 1:
        from joblib.externals import loky

        workers = workers or loky.cpu_count()
    if workers == 1:
        yield from map(function, items)
        return
    # loky replaces a worker that has grown by 300 MB, and loses nothing by it.
    warnings.filterwarnings("ignore", "A worker stopped while", module="joblib.externals.loky")
    local = loky.ProcessPoolExecutor(
        workers, initializer=_follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        _start(local)
        yield from _in_order(partial(local.submit, function), items, workers)
    except loky.process_executor.TerminatedWorkerError as error:
        raise AgentlabError(
            "A worker process was killed, probably for lack of memory; set workers to a lower "
            "number and try again."
        ) from error
    finally:
        # Killing the workers instead races with loky's own thread, which then prints a traceback.
        # After an interruption they finish their items unwatched.
        local.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt))


def threaded_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Do what :func:`ordered_map` does on a few threads, for work that is mostly NumPy's."""
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from _in_order(lambda item: pool.submit(function, item), items, _THREADS)


def _start(pool: Executor) -> None:
    """Start workers that are deaf to Ctrl-C, at which each would print a traceback."""
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            pool.submit(int)
        finally:
            signal.signal(signal.SIGINT, before)


def for_job(workers: int | str, large: bool) -> int | str:
    """Processes are worth starting only for a large job. A cluster is running already."""
    return workers if large or isinstance(workers, str) else 1


def _in_order(
    submit: Callable[[_Item], Future[_Result]], items: Iterable[_Item], workers: int
) -> Iterator[_Result]:
    running: deque[Future[_Result]] = deque()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) >= 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


@contextmanager
def no_collection() -> Iterator[None]:
    """Rows hold no cycles, and the collector would only walk them again and again."""
    if enabled := gc.isenabled():  # otherwise another thread may be about to turn it on again
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _follow_parent(parent: int) -> None:
    """Exit when the parent does: one that was killed cannot shut its pool down."""
    atexit.register(gc.freeze)  # the parent waits for the exit, most of which is a last collection

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
