"""The questions about what went wrong, which any set of traces answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import pandas as pd

from agentlab import judge
from agentlab.errors import AgentlabError
from agentlab.features.scores import SIGNALS
from agentlab.judge.verdicts import Source
from agentlab.store.folder import Store
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope, View

_T = TypeVar("_T")

VIEWS = {
    "signals": View(
        judge.signals, (*SIGNALS, "peer_group", "risk", "rule_verdict", "verdict", "verdict_source")
    ),
    "findings": View(judge.findings),
    "suspects": View(judge.suspects),
}


class Findings(pd.DataFrame):
    """A DataFrame of findings that can also say which of them matter. A slice is a plain one."""

    _internal_names_set: ClassVar[set[str]] = {*pd.DataFrame._internal_names_set, "_asked"}  # type: ignore[attr-defined]
    _asked: "Judging | None" = None

    def summary(self, *, source: Source | None = None) -> pd.DataFrame:
        """Return each code's rate on failures and on successes, and its effect among peers.

        ``standing`` is "holds" if runs with the finding fail more often than their peers, "noise"
        if they do not, "unproven" if there is too little evidence, and "by rule" if there are no
        labels and the finding itself decides the verdict.

        Parameters
        ----------
        source
            Where outcomes come from: "label" or "rule". By default labels, if there are enough.

        Examples
        --------
        >>> ws.findings().summary().query("standing == 'holds'")
        """
        if self._asked is None:
            raise AgentlabError("This is a copy of some findings; call findings().summary() anew.")
        return to_frame(self._asked._ask(lambda scope: judge.finding_summary(scope, source)))

    def __getstate__(self) -> Any:
        return pd.DataFrame(self).__getstate__()


class Judging(ABC):
    """Signals, findings and suspects."""

    _store: Store

    @abstractmethod
    def _ask(self, question: Callable[[Scope], _T]) -> _T: ...

    def signals(self) -> pd.DataFrame:
        """Return one row for each trace: its scores, ``risk`` and ``verdict``.

        ``risk`` and ``rule_verdict`` come from the traces alone. ``verdict`` is your label where
        there is one. A score that the data does not allow is null.

        Examples
        --------
        >>> ws.signals().nlargest(20, "risk")
        >>> ws.where("verdict = 'failure' and grounding < 0.5")
        """
        return to_frame(self._ask(judge.signals))

    def findings(self) -> Findings:
        """Return one row for each thing that looks wrong at a step, with its evidence.

        Examples
        --------
        >>> ws.findings().query("decisive")
        >>> ws.findings().summary()
        """
        found = Findings(to_frame(self._ask(judge.findings)))
        found._asked = self
        return found

    def suspects(self) -> pd.DataFrame:
        """Return the steps to inspect in each trace, ranked, each with a reason.

        Examples
        --------
        >>> ws.where("verdict = 'failure'").suspects().query("rank == 1")
        """
        return to_frame(self._ask(judge.suspects))


class Checking:
    """A workspace's own checks."""

    _store: Store
