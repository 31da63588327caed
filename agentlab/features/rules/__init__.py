"""The rules that need only one trace. Each takes a run and yields findings."""

from agentlab.features.rules import dialogue, model, tools, truth

#: Rules that take the run alone.
RULES = (*model.RULES, *tools.RULES, *dialogue.RULES)
#: Rules that also take what its sources support.
SUPPORT_RULES = truth.RULES
