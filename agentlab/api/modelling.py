"""Training a model."""

from typing import TYPE_CHECKING

from agentlab.api.asking import Asking
from agentlab.gnn import saving
from agentlab.judge.learned import learn

if TYPE_CHECKING:
    from agentlab.api.model import Model


class Modelling(Asking):
    """Learning from these traces."""

    def train(self, *, groups: str | None = None, budget: float = 60, seed: int = 0) -> "Model":
        """Learn which runs fail and at which step, and check that on held-out runs.

        It learns from outcomes if ten runs have one, and otherwise from quality scores. A workspace
        saves and uses the model. A selection only returns it, until ``Workspace.use``.

        Parameters
        ----------
        groups
            A tag, such as a task's id, whose runs must stay in one fold. By default, runs of one
            request or conversation do.
        budget
            Seconds for learning, once the traces are read. Large data is sampled to fit.
        seed
            The same seed and traces give the same model, unless the budget runs out.

        Examples
        --------
        >>> ws.train(groups="task").card
        >>> ws.between(end="2026-03-08").train().predict(ws.between("2026-03-08"))
        """
        from agentlab.api.model import Model

        trained = self._ask(lambda scope: learn(scope, groups, budget, seed))
        if not str(self._filter):
            saving.save(self._store, trained)
        return Model(self, trained)
