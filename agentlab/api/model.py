"""A trained model, and its card."""

from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from agentlab.api.asking import Asking
from agentlab.api.explanation import Explanation
from agentlab.errors import AgentlabError
from agentlab.gnn.saving import Trained
from agentlab.judge.learned import FAULTS, Standing, predictions, standing
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_LEARNERS = {
    "graph": "PathGNN",
    "trees": "boosted trees",
    "words": "TF-IDF",
    "rules": "rule risk",
    "blend": "blend",
    "mean": "constant",
}
_COLUMNS = {"graph": "pathgnn", "words": "tf_idf"}
_TARGETS = {
    "outcomes": "outcomes",
    "scores": "your scores, as too few runs have each outcome",
    "quality": "quality scores, as too few runs have each outcome",
}


@dataclass(frozen=True, repr=False)
class Card:
    """What a model learnt from, and how well it does on runs that it had not seen.

    Attributes
    ----------
    target
        "outcomes", "scores" (yours) or "quality".
    runs, failures, folds, split
        How many runs it learnt from and how many had failed; and what stayed in one fold.
    scores
        Each learner's held-out ``auroc`` (without outcomes, its ``mae``) with a 95% interval, its
        Brier score, and its ``weight`` in the risk that is served.
    served
        The learner that ``predict`` uses, or "blend".
    trusted, set_aside
        Whether a workspace would use it now, and if not, why.
    planted
        Of faults planted in held-out runs, how many had their step ranked first, and of how many.
    blamed_steps
        How many of your ``faulty_step`` labels it learnt from.
    trained, seconds, cut_short, device, seed
        When and how; ``cut_short`` if the budget ran out.
    """

    target: str
    runs: int
    failures: int | None
    folds: int
    split: str
    scores: pd.DataFrame
    served: str
    trusted: bool
    set_aside: str | None
    planted: tuple[int, int]
    blamed_steps: int
    trained: datetime
    seconds: float
    cut_short: bool
    device: str
    seed: int

    def __repr__(self) -> str:
        first, *rest = self._lines()
        return "\n".join([first, self.scores.to_string(na_rep=""), *rest])

    def _repr_html_(self) -> str:
        first, *rest = (f"<p>{escape(line)}</p>" for line in self._lines())
        return "".join([first, self.scores.to_html(na_rep=""), *rest])

    def _lines(self) -> list[str]:
        failed = "" if self.failures is None else f" ({self.failures:,} failed)"
        serves = "a blend of log-odds, by these weights" if self.served == "blend" else self.served
        use = "fills in unknown verdicts and " * (self.target == "outcomes")
        lines = [
            f"Learnt from {_TARGETS[self.target]}: {self.runs:,} runs{failed}. Scores are on "
            f"held-out runs, in {self.folds} folds by {self.split}.",
            f"predict() serves {serves}.",
            f"Set aside: {self.set_aside}."
            if self.set_aside
            else f"Trusted: as a workspace's model, it {use}ranks steps to inspect.",
            "It put the right step first for {:,} of {:,} planted faults.".format(*self.planted)
            * bool(self.planted[1]),
            "The time budget cut training short." * self.cut_short,
        ]
        return list(filter(None, lines))


def _card(now: Standing) -> Card:
    stored = msgspec.structs.asdict(now.card)
    scores = pd.DataFrame(msgspec.to_builtins(stored["scores"])).set_index("learner")
    scores = scores.assign(weight=pd.Series(stored["weights"])).round(3).rename(index=_LEARNERS)
    metric = "auroc" if now.card.target == "outcomes" else "mae"
    shown: dict[str, Any] = {
        "scores": scores.rename(columns={"score": metric}).rename_axis(None),
        "served": _LEARNERS[now.card.served],
        "trusted": not now.fault,
        "set_aside": now.fault and FAULTS[now.fault],
    }
    return Card(**{name: (stored | shown)[name] for name in Card.__annotations__})


class Model:
    """PathGNN with two simpler learners, as ``train()`` returns it.

    Examples
    --------
    >>> model = ws.train()
    >>> model.card
    >>> model.explain(model.predict().nlargest(1, "risk").trace_id.item())
    """

    def __init__(self, selection: Asking, trained: Trained) -> None:
        self._selection, self._trained = selection, trained

    @property
    def card(self) -> Card:
        """Held-out scores beside the baselines, and whether the model is still trusted."""
        return _card(self._selection._ask(lambda scope: standing(scope, self._trained)))

    def predict(self, selection: Asking | None = None) -> pd.DataFrame:
        """Return each trace's calibrated ``risk``, and each learner's own estimate.

        A run that the model learnt from is scored by the fold that held it out.

        Parameters
        ----------
        selection
            Any selection or workspace; by default, the one that it was trained on.

        Examples
        --------
        >>> model.predict(ws.between("2026-03-08")).nlargest(20, "risk")
        """
        from scipy.special import expit

        found = self._of(selection)._ask(lambda scope: predictions(scope, self._trained))
        table = to_frame(found.drop_columns("rules")).set_index(["trace_id", "risk"])
        return pd.DataFrame(expit(table)).round(5).rename(columns=_COLUMNS).reset_index()

    def explain(self, trace_id: str | Asking) -> Explanation:
        """Say which steps, sources and fields PathGNN's risk rests on.

        Parameters
        ----------
        trace_id
            A trace of the workspace; or a selection or pattern, to sum over a sample of its runs.

        Examples
        --------
        >>> model.explain("r1").steps
        >>> model.explain(ws.patterns()[1]).fields
        """
        if isinstance(trace_id, Asking):
            return trace_id._ask(lambda scope: Explanation._of(trace_id, scope, self._trained))

        def explain(scope: Scope) -> Explanation:
            one = scope.among(pa.table({"trace_id": [str(trace_id)]}))
            if not one.count():
                raise AgentlabError(
                    f"There is no trace {trace_id!r}; take a trace_id from traces()."
                )
            return Explanation._of(self._selection, one, self._trained)

        return self._selection._ask(explain)

    def _of(self, selection: Any) -> Asking:
        if not isinstance(selection, Asking | None):
            raise AgentlabError(
                f"predict() takes a workspace or a selection, not a {type(selection).__name__}; "
                "load the traces first."
            )
        return self._selection if selection is None else selection

    def __repr__(self) -> str:
        return repr(self.card)

    def _repr_html_(self) -> str:
        return self.card._repr_html_()
