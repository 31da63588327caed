"""The patterns and the model that a workspace has in use."""

from agentlab.api.model import Model
from agentlab.api.patterns import Patterns
from agentlab.api.selection import Selection
from agentlab.errors import AgentlabError
from agentlab.gnn import saving
from agentlab.patterns import saved


class Active(Selection):
    """A workspace's saved results."""

    @property
    def active_patterns(self) -> Patterns:
        """The behaviour patterns that reports and SQL use: the last fitted, or given to ``use``."""
        return Patterns._of(self, self._ask(saved.workspace_patterns), True)

    @property
    def active_model(self) -> Model | None:
        """The model last trained on the whole workspace or given to ``use``, if there is one."""
        trained = saving.saved(self._store)
        return Model(self, trained) if trained else None

    def use(self, result: Patterns | Model) -> None:
        """Save the patterns or the model of a selection, in place of this workspace's own.

        Examples
        --------
        >>> ws.use(ws.between("2026-03-01", "2026-03-08").patterns())
        >>> ws.use(ws.where("version = 'v2'").train())
        """
        usable = isinstance(result, Patterns | Model)
        if not usable or result._selection._store.path != self._store.path:
            raise AgentlabError(
                "use() takes the result of patterns() or train() on this workspace's traces."
            )
        if isinstance(result, Model):
            saving.save(self._store, result._trained)
        else:
            self._ask(lambda scope: saved.adopt(scope, result._shared.fit))

    def remove_model(self) -> None:
        """Delete the saved model, so that verdicts come from labels and rules alone.

        Examples
        --------
        >>> ws.remove_model()
        """
        saving.discard(self._store)
