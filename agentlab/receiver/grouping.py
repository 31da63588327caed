"""Many requests in one commit."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from agentlab.loaders.model import Found
from agentlab.receiver.intake import Intake, Receipt

_Request = tuple[Sequence[Found], Future[Receipt]]

_log = logging.getLogger("agentlab.receiver")


class Grouper:
    """Takes all waiting requests at once, and reads them while the group before is committed.

    So a lone request never waits for company, and the busier the receiver, the larger its commits.
    """

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._waiting: SimpleQueue[_Request] = SimpleQueue()
        self._threads = ThreadPoolExecutor(2)
        self._reading, self._writing = threading.Lock(), threading.Lock()

    def submit(self, found: Sequence[Found]) -> Future[Receipt]:
        """Return a receipt that is ready once these spans are on the disk."""
        receipt: Future[Receipt] = Future()
        receipt.set_running_or_notify_cancel()  # from now on it cannot be cancelled
        self._waiting.put((found, receipt))
        self._threads.submit(self._store, [])
        return receipt

    def close(self) -> None:
        """Finish what was submitted."""
        self._threads.shutdown()

    def _store(self, group: list[_Request]) -> None:
        try:
            with self._reading:
                group = group or [self._waiting.get() for _ in range(self._waiting.qsize())]
                if not group:
                    return
                delivery = self._intake.read([found for found, _ in group])
            with self._writing:
                for (_, future), receipt in zip(group, self._intake.commit(delivery), strict=True):
                    future.set_result(receipt)
                self._tidy()
        except Exception as error:
            if len(group) == 1:
                group[0][1].set_exception(error)
            else:  # one request that trips the recogniser must not fail the others
                for request in group:
                    self._store([request])

    def _tidy(self) -> None:
        try:
            self._intake.tidy()
        except Exception as error:
            _log.error("Could not compact the workspace: %s", error)
