"""DataFrames that remember what they answer, and so can say more."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab.api.asking import Asking
from agentlab.errors import AgentlabError
from agentlab.store.filters import Filter
from agentlab.store.scope import Scope

if TYPE_CHECKING:
    from agentlab.api.selection import Selection

_T = TypeVar("_T")


class Answer(pd.DataFrame, Generic[_T]):
    """A result's main table. A slice or a copy of it is a plain DataFrame."""

    _internal_names_set: ClassVar[set[str]] = {*pd.DataFrame._internal_names_set, "_origin"}  # type: ignore[attr-defined]
    _origin: tuple[Asking, _T] | None = None

    @classmethod
    def _of(cls, table: pd.DataFrame, asked: Asking, result: _T) -> Self:
        answer: Self = cls(table)
        answer._origin = asked, result
        return answer

    def __getstate__(self) -> Any:
        return pd.DataFrame(self).__getstate__()

    @property
    def _asked(self) -> Asking:
        return self._known()[0]

    @property
    def _result(self) -> _T:
        return self._known()[1]

    def _known(self) -> tuple[Asking, _T]:
        if self._origin is None:
            raise AgentlabError("This is a copy of a result, with only its table; ask for it anew.")
        return self._origin

    def _position(self, row: int) -> int:
        """Check a row's label, which is its place in the result as it was made."""
        if not isinstance(row, int | np.integer) or row not in self.index:
            rows = f"give one from 0 to {len(self) - 1}" if len(self) else "the table is empty"
            raise AgentlabError(f"row cannot be {row!r}; {rows}.")
        return int(row)

    def _selection(self, ids: Callable[[Scope], pa.Table], title: str) -> "Selection":
        from agentlab.api.selection import Selection

        return Selection(self._asked._store, Filter(ids=self._asked._ask(ids), title=title))
