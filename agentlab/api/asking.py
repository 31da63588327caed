"""What every part of a selection's interface rests on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from agentlab.store.filters import Filter
from agentlab.store.folder import Store
from agentlab.store.scope import Scope

_T = TypeVar("_T")


class Asking(ABC):
    """A store, a filter, and a way to put a question to the traces that pass it."""

    _store: Store
    _filter: Filter

    @abstractmethod
    def _ask(self, question: Callable[[Scope], _T]) -> _T: ...
