"""A Dask cluster, as a pool of workers. Dask is imported only when one is named."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from agentlab.errors import AgentlabError

_WAIT_SECONDS = 10
#: The open client of each scheduler.
_clients: dict[str, Any] = {}


def address_of(client: Any) -> str:
    """Return a client's scheduler, which from now on is reached through that client."""
    if client.scheduler is None:
        raise AgentlabError("workers is a Dask client that is closed; give one that is running.")
    _clients[address := str(client.scheduler.address)] = client
    return address


class Pool:
    """The workers of a cluster. Dask repeats a lost worker's tasks on the others."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def size(self) -> int:
        """Count the workers' threads."""
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[[Any], Any], item: Any) -> Any:
        """Start a call, wrapped so that the scheduler neither searches nor unpickles it."""
        import cloudpickle  # type: ignore[import-untyped]

        return self._client.submit(_agentlab, cloudpickle.dumps((function, item)), pure=False)


def _agentlab(call: bytes) -> Any:
    """Dask's dashboard shows tasks by this function's name."""
    function, item = pickle.loads(call)
    return function(item)


@contextmanager
def connected(address: str) -> Iterator[Pool]:
    """Reach a cluster that has a worker, and put its failures into plain words."""
    try:
        import distributed
    except ImportError:
        raise AgentlabError(
            f"workers names a Dask scheduler ({address}), but Dask is not installed; install "
            "agentlab-workbench[dask], or set workers to a number."
        ) from None
    try:
        if (client := _clients.get(address)) is None or client.status != "running":
            connect: Any = distributed.Client
            client = connect(address, timeout=_WAIT_SECONDS, set_as_default=False)
            _clients[address] = client
        client.wait_for_workers(1, timeout=6 * _WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise AgentlabError(
            f"No Dask worker answers at {address} ({error}); start the cluster, or set workers "
            "to a number."
        ) from None
    try:
        yield Pool(client)
    except (distributed.KilledWorker, CancelledError) as error:
        raise AgentlabError(
            f"The Dask cluster at {address} gave up on a task ({type(error).__name__}); check "
            "that it is running and its workers have enough memory, and repeat."
        ) from error
