"""The fields that set some runs apart from the rest, by their Shapley values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.contrast import drawn
from agentlab.diagnosis.facts import DESCRIBED, facts_of
from agentlab.store.scope import Scope

_SAMPLE = 1500  # of each side
_FEWEST = 5
_MOST_FACTS = 200
_NUMBERS = ("steps", "duration_ms", "input_tokens", "output_tokens", "cost")
_SCORES = ("grounding", "coverage", "coherence")
_COLUMNS = ("kind", "field", "share", "value", "here", "elsewhere")


def drivers(scope: Scope) -> pd.DataFrame:
    """Tell a scope's runs from the others with trees, and share out the trees' SHAP values.

    For a whole workspace, failed runs are told from healthy ones. ``here`` and ``elsewhere`` are
    an amount's median, a score's mean, or how often a fact holds; for a dimension, its most telling
    ``value``. A field in which they are alike would tell a reader nothing, and is left out.
    """
    import shap
    from sklearn.ensemble import RandomForestClassifier

    everyone = judge.outcomes(scope.whole).table
    own = np.asarray(pc.is_in(everyone["trace_id"], scope.restrict(everyone)["trace_id"]))
    failed = everyone["failed"].cast(pa.float64()).to_numpy()
    sides = [failed == 1, failed == 0] if own.all() else [own, ~own]
    if min(map(np.sum, sides)) < _FEWEST:
        return pd.DataFrame(columns=_COLUMNS)
    kept = drawn(sides, _SAMPLE)
    inside, (table, features) = sides[0][kept], _features(scope, everyone.filter(kept))
    values = features.fillna(features.median()).fillna(0).to_numpy()
    # A forest spreads credit over fields that say the same thing, where one tree would pick one.
    forest = RandomForestClassifier(40, max_depth=5, class_weight="balanced", random_state=0)
    explained = shap.TreeExplainer(forest.fit(values, inside)).shap_values(values[inside][:300])
    credit = np.abs(explained[:, :, 1]).mean(axis=0)
    table["share"], amount = credit, (table.kind == "number") & table.field.isin(_NUMBERS)
    for name, side in (("here", features[inside]), ("elsewhere", features[~inside])):
        table[name] = np.where(amount, side.median(), side.mean())
    telling = table.assign(gap=table.here - table.elsewhere).sort_values("gap", ascending=False)
    fields = telling.groupby(["kind", "field"], as_index=False).agg(
        share=("share", "sum"), **{name: (name, "first") for name in _COLUMNS[3:]}
    )
    fields = fields[(fields.share > 0) & ~np.isclose(fields.here, fields.elsewhere, 0.01, 0)]
    fields = fields.assign(share=fields.share / fields.share.sum())
    return fields.sort_values("share", ascending=False, ignore_index=True)


def _features(scope: Scope, sample: pa.Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each feature's ``kind``, ``field`` and ``value``, and a column for each."""
    few = scope.among(sample)
    runs = few.query(
        f"select {', '.join(DESCRIBED + _NUMBERS + _SCORES)}, peer_group "
        "from traces join scored using (trace_id)",
        scored=judge.signals(few),
    )
    runs = runs.take(pc.index_in(sample["trace_id"], runs["trace_id"]))
    numbers = runs.select(_NUMBERS + _SCORES).to_pandas().astype(float).dropna(axis=1, how="all")
    facts = facts_of(few, runs)
    common = np.argsort(-facts.sums(), kind="stable")[:_MOST_FACTS]
    held = np.zeros((len(runs), len(facts.about)), bool)
    held[facts.row, facts.fact] = True
    about = [("number", name, "") for name in numbers]
    about += zip(*facts.about.take(common).to_pydict().values(), strict=True)
    features = pd.DataFrame(np.hstack([numbers, held[:, common]]))
    return pd.DataFrame(about, columns=["kind", "field", "value"]), features
