"""The fields that set some runs apart from the rest, by their Shapley values."""

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.contrast import facts_of
from agentlab.store.frames import to_frame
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
    medians of a number, or how often a fact holds; for a dimension, its most telling ``value``.
    """
    import shap
    from sklearn.ensemble import RandomForestClassifier

    sides = _sides(scope)
    inside = sides["inside"].to_numpy()
    if min(inside.sum(), (~inside).sum()) < _FEWEST:
        return pd.DataFrame(columns=_COLUMNS)
    features = _features(scope.among(sides)).reindex(sides["trace_id"].to_pylist())
    values = features.fillna(features.median()).fillna(0).to_numpy()
    # A forest spreads credit over fields that say the same thing, where one tree would pick one.
    forest = RandomForestClassifier(40, max_depth=5, class_weight="balanced", random_state=0)
    explained = shap.TreeExplainer(forest.fit(values, inside)).shap_values(values[inside][:300])
    credit = np.abs(explained[:, :, 1]).mean(axis=0)
    table = pd.DataFrame(features.columns.tolist(), columns=["kind", "field", "value"])
    table["share"] = credit / max(credit.sum(), 1e-12)
    for name, side in (("here", features[inside]), ("elsewhere", features[~inside])):
        table[name] = np.where(table.kind == "number", side.median(), side.mean())
    telling = table.assign(gap=table.here - table.elsewhere).sort_values("gap", ascending=False)
    fields = telling.groupby(["kind", "field"], as_index=False).agg(
        share=("share", "sum"), **{name: (name, "first") for name in _COLUMNS[3:]}
    )
    return fields[fields.share > 0].sort_values("share", ascending=False, ignore_index=True)


def _sides(scope: Scope) -> pa.Table:
    everyone = judge.outcomes(scope.whole).table
    own = scope.restrict(everyone)
    inside = (
        "failed" if own.num_rows == everyone.num_rows else "trace_id in (select trace_id from own)"
    )
    return scope.whole.query(
        f"""
        select trace_id, {inside} as inside from everyone where inside is not null
        qualify row_number() over (partition by inside order by md5(trace_id)) <= {_SAMPLE}
        order by trace_id
        """,
        everyone=everyone,
        own=own,
    )


def _features(scope: Scope) -> pd.DataFrame:
    numbers = scope.query(
        f"select trace_id, {', '.join(_NUMBERS + _SCORES)} "
        "from traces join scored using (trace_id)",
        scored=judge.signals(scope),
    )
    table = to_frame(numbers).set_index("trace_id").astype(float).dropna(axis="columns", how="all")
    table.columns = pd.MultiIndex.from_tuples([("number", name, "") for name in table.columns])
    facts = to_frame(facts_of(scope)).assign(holds=1.0)
    if facts.empty:
        return table
    held = facts.pivot_table("holds", "trace_id", ["kind", "subject", "value"], "max")
    held = held[held.count().sort_values(ascending=False, kind="stable").index[:_MOST_FACTS]]
    return pd.concat([table, held.reindex(table.index).fillna(0)], axis="columns")
