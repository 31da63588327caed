"""The fields of the nodes, gathered into themes that a person can read."""

from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from agentlab.features.codes import CODES


class Theme(NamedTuple):
    """Some fields, and what it means when they are above and below the usual."""

    fields: str  # patterns; of the themes that match a field, the first has it
    high: str
    low: str = ""


# fmt: off
THEMES = {
    "agreement": Theme(
        "*.trust *.agreement peers tool_compared tool_peers",
        "how far other runs agree with one another"),
    "status": Theme("failed tool_failing", "the call fails", "the call succeeds"),
    "empty result": Theme("empty", "the call finds nothing", "the call finds something"),
    "tone": Theme(
        "admits falls_back upset asks promises",
        "it apologises, asks or complains", "it neither apologises nor asks"),
    "claim": Theme("claims unbacked", "it says that something was done", "it claims no change"),
    "unsourced figures": Theme(
        "invented calculated repeated",
        "it has figures that no source has", "its figures all have a source"),
    "unsourced words": Theme(
        "new_share", "much of it is in no source", "it keeps to its sources"),
    "use of the request": Theme(
        "from_user told", "it repeats what was said before", "it takes little from the dialogue"),
    "use of the result": Theme(
        "result_used taken_up source_used",
        "later steps lean on it", "the answer hardly depends on its result"),
    "echo": Theme(
        "echoed", "the result repeats the arguments", "the result does not match the arguments"),
    "length": Theme("size figures output_tokens", "it is long", "it is short"),
    "result size": Theme(
        "result_size source_size input_tokens", "it has much to read", "it has little to read"),
    "relevance": Theme("source_score", "the source is relevant", "the source is hardly relevant"),
    "time": Theme("duration_ms tool_time", "it is slow", "it is quick"),
    "repetition": Theme(
        "again tool_calls", "the tool is called repeatedly", "the tool is called little"),
    "place": Theme("place left final writes_before", "where it stands in the run"),
    "choice of step": Theme(
        "step.* tool_unusual", "peers rarely take this step", "peers take this step too"),
    "skipped tool": Theme(
        "tool_skipped", "peers call it and this run does not", "the run calls what peers call"),
    "order": Theme(
        "order.* peer_order.* sequel.*",
        "other runs do something else at this point", "other runs go on in the same way"),
    "content": Theme(
        "terms.* peer_figures.* call.* habit.*",
        "its words or arguments differ from other runs'",
        "its words or arguments match other runs'"),
    "result": Theme(
        "same_call.* same_result.* peer_result.* shape.*",
        "its result differs from what such a call returns in other runs",
        "its result matches other runs'"),
    "arguments": Theme(
        "other_call.*",
        "other runs got this result with other arguments", "its arguments fit its result"),
    "effort": Theme("count.* more.*", "the run takes many steps", "the run takes few steps"),
    "calls of the run": Theme(
        "run_tools.* run_calls.* run_results.* run_returned.*",
        "the run's calls differ from its peers'", "the run's calls match its peers'"),
    "changes of the run": Theme(
        "run_writes.* run_arguments.* run_identifiers.*",
        "the run's changes differ from its peers'", "the run's changes match its peers'"),
    "answer of the run": Theme(
        "run_*", "the run's answer differs from its peers'", "the run's answer matches its peers'"),
    "kind": Theme("is.* tool_writes tool_hands_off", "the kind of step that it is"),
    **{
        code: Theme(f"finding.{code}", f"the agent {meaning.phrase}", "a usual finding is absent")
        for code, meaning in CODES.items()
    },
    "check": Theme("finding.check", "it fails one of your checks", "it passes your checks"),
    "text": Theme("text", "its wording"),
}
# fmt: on


@cache
def theme_of(field: str) -> int:
    """Return the place in THEMES of a field's theme."""
    patterns = (theme.fields.split() for theme in THEMES.values())
    return next(n for n, own in enumerate(patterns) if any(fnmatchcase(field, p) for p in own))
