"""What a run's text showed, kept in attributes for when the text itself is not kept."""

from typing import NamedTuple

import msgspec

from agentlab.features.run import SEALED, Finding, Run
from agentlab.features.scores import SIGNALS, Scores

_EVIDENCE = "Found at load time; the text was not kept."
#: Findings that more spans of the trace may overturn.
_PROVISIONAL = (
    "run.no_answer",
    "run.missing_spans",
    "logic.hidden_failure",
    "logic.claimed_action",
)


class Seal(msgspec.Struct, omit_defaults=True):
    """The value of a step's SEALED attribute. Only a run's last step has more than findings."""

    findings: list[tuple[str, str | None, bool]] = []  # code, tool, firm
    steps: int = 0
    scores: dict[str, float] = {}
    manner: tuple[bool, bool, bool, bool, int, int] | None = None


class Sealed(NamedTuple):
    """A run's seals, put together."""

    scores: Scores
    manner: tuple[object, ...]
    findings: list[Finding]

    def merged(self, fresh: list[Finding]) -> list[Finding]:
        """Add findings that need no text to these, keeping their fuller evidence."""
        kept = {(finding.step.step_id, finding.code): finding for finding in self.findings}
        for finding in fresh:
            key = (finding.step.step_id, finding.code)
            kept[key] = kept[key]._replace(evidence=finding.evidence) if key in kept else finding
        return list(kept.values())


def unseal(run: Run) -> Sealed | None:
    """Read a run's seals, and mark the calls whose results showed an error or nothing."""
    if SEALED not in run.supplied:
        return None
    findings, whole = [], None
    for step in run.steps:
        try:
            seal = msgspec.json.decode((step.attributes or {}).get(SEALED, "{}"), type=Seal)
        except msgspec.DecodeError:
            continue
        codes = {code for code, _, _ in seal.findings}
        step.failed |= "tool.error_in_result" in codes
        step.empty |= "tool.empty_result" in codes
        findings += [
            Finding(step, code, _EVIDENCE, firm, name or "") for code, name, firm in seal.findings
        ]
        if seal.manner and (whole is None or seal.manner[0] or not (whole.manner or [0])[0]):
            whole = seal
    if whole is None or whole.manner is None:
        return None
    if whole.steps != len(run.steps):
        findings = [finding for finding in findings if finding.code not in _PROVISIONAL]
    scores: Scores = {name: value for name, value in whole.scores.items() if name in SIGNALS}
    return Sealed(scores, whole.manner, findings)
