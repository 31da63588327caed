"""The patterns and the model that a workspace has in use."""

from agentlab.api.patterns import Patterns
from agentlab.api.selection import Selection
from agentlab.errors import AgentlabError
from agentlab.patterns import saved


class Active(Selection):
    """A workspace's saved results."""

    @property
    def active_patterns(self) -> Patterns:
        """The behaviour patterns that reports and SQL use: the last fitted, or given to ``use``."""
        return Patterns._of(self, self._ask(saved.workspace_patterns), True)

    def use(self, result: Patterns) -> None:
        """Save the patterns of a selection as this workspace's, in place of those that it had.

        Examples
        --------
        >>> ws.use(ws.between("2026-03-01", "2026-03-08").patterns())
        """
        if not isinstance(result, Patterns) or result._selection._store.path != self._store.path:
            raise AgentlabError("use() takes the result of patterns() on this workspace's traces.")
        self._ask(lambda scope: saved.adopt(scope, result._shared.fit))
