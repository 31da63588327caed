"""Findings, risk, verdicts and the steps to inspect."""

from agentlab.judge.assessment import findings
from agentlab.judge.summary import finding_summary
from agentlab.judge.suspicion import suspects
from agentlab.judge.verdicts import Outcomes, outcomes, signals

__all__ = ["Outcomes", "finding_summary", "findings", "outcomes", "signals", "suspects"]
