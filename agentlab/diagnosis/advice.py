"""The library of known failure modes: ours, and the user's."""

import re
import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from agentlab.errors import AgentlabError
from agentlab.features.codes import describe
from agentlab.features.encoder import encode
from agentlab.patterns.phrases import listed
from agentlab.store.scope import Scope

# The least cosine between a symptom and a text that shows it. Ours must be closer, since nobody
# chose them for this agent and a wrong fix is worse than a general one.
_ALIKE, _ALIKE_IF_OURS = 0.5, 0.65
#: Stands in a list of tools for those that are not named.
OTHER_TOOLS = "another tool"


class Mode(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A known way to fail, and what to do about it. ``docs/reports.md`` describes the fields."""

    fix: str
    today: str
    fortnight: str = ""
    quarter: str = ""
    matches: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    evidence: str = ""
    symptom: str | tuple[str, ...] = ""
    act_above: float = 0.01

    def __post_init__(self) -> None:
        if not (self.matches or self.tools or self.evidence or self.symptom):
            raise ValueError("give at least one of matches, tools, evidence and symptom")
        if not 0 <= self.act_above <= 1:
            raise ValueError("act_above is a share of all runs, from 0 to 1")
        try:
            re.compile(self.evidence)
        except re.error as error:
            raise ValueError(f"evidence is not a regular expression ({error})") from None

    def triggered(self, code: str, tools: Sequence[str], evidence: Sequence[str]) -> bool:
        """Tell whether a problem has this mode's code, tool and evidence, where it sets them."""
        quoted = sum(bool(re.search(self.evidence, text, re.IGNORECASE)) for text in evidence)
        return (
            code.startswith(self.matches or "")
            and (not self.tools or any(tool in self.tools for tool in tools))
            and (not self.evidence or 2 * quoted > len(evidence))
        )


class Advice(msgspec.Struct, frozen=True):
    """A fix in a few words, and what to do about it over three horizons."""

    fix: str
    today: str
    fortnight: str
    quarter: str
    mode: Mode
    tools: tuple[str, ...]

    @classmethod
    def of(
        cls, mode: Mode, tools: Sequence[str], named: str = "", say: Callable[[str], str] = str
    ) -> "Advice":
        """Word a mode for some tools; or, for another language, with these ``named`` thus."""
        named = named or listed(tools, "or") or say("the tool")
        texts = (mode.fix, mode.today, mode.fortnight, mode.quarter)
        fix, today, fortnight, quarter = (say(text).replace("{tool}", named) for text in texts)
        return cls(fix, today, fortnight, quarter, mode, tuple(tools))

    def __repr__(self) -> str:
        return f"<Advice {self.fix!r}>"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    modes: list[Mode]


class Library:
    """The user's failure modes, and then ours. The first that fits a problem is used."""

    def __init__(self, scope: Scope) -> None:
        self._snapshot = snapshot = scope.snapshot
        files = (Path(name).expanduser() for name in snapshot.settings.failure_modes)
        self.own = [mode for file in files for mode in _read(snapshot.store.path / file)]

    def advise(
        self,
        code: str,
        tools: Sequence[str] = (),
        evidence: Sequence[str] = (),
        runs: Callable[[], Sequence[Sequence[str]]] = tuple,
    ) -> Advice:
        """Return the advice for a finding's code, or for an ``action`` or a ``pattern``.

        Parameters
        ----------
        tools, evidence
            The tools concerned, and a sample of the finding's evidence.
        runs
            Fetches some texts from each of a sample of the failed runs. Meaning is slow to
            compare, so it is called only if a symptom could decide the choice.
        """
        own = [mode for mode in self.own if mode.triggered(code, tools, evidence)]
        ours = _ours(code, evidence)
        mode = self._by_meaning([mode for mode in own if mode.symptom], runs, _ALIKE)
        mode = mode or next((mode for mode in own if not mode.symptom), None)
        if mode is None and not any(ours.matches):  # a user's check, known only by its words
            title = describe(code, self._snapshot.settings.checks).title
            described = [mode for mode in built_in() if mode.symptom]
            mode = self._by_meaning(described, lambda: [[title]], _ALIKE_IF_OURS)
        return Advice.of(mode or ours, tools)

    def _by_meaning(
        self, modes: Sequence[Mode], runs: Callable[[], Sequence[Sequence[str]]], least: float
    ) -> Mode | None:
        """Choose the symptom that most runs show in some text of theirs, if there is one."""
        readable = self._snapshot.settings.redaction != "strict"  # or there may be no encoder
        said = [texts for texts in runs() if texts] if modes and readable else []
        if not said:
            return None
        wordings = [[m.symptom] if isinstance(m.symptom, str) else m.symptom for m in modes]
        distinct = sorted({text for texts in (*wordings, *said) for text in texts})
        vector = dict(zip(distinct, encode(self._snapshot, distinct), strict=True))
        likeness = np.median(
            [
                [max(vector[a] @ vector[b] for a in symptom for b in run) for symptom in wordings]
                for run in said
            ],
            axis=0,
        )
        return modes[int(likeness.argmax())] if likeness.max() >= least else None


def advise(code: str, tool: str | None) -> Advice:
    """Return our own advice for a finding's code, worded for the tool concerned."""
    return Advice.of(_ours(code, ()), [tool] if tool else [])


def _ours(code: str, evidence: Sequence[str]) -> Mode:
    return next(mode for mode in built_in() if mode.matches and mode.triggered(code, (), evidence))


@cache
def built_in() -> list[Mode]:
    """Return the failure modes that ship with agentlab."""
    return _read(Path(__file__).with_suffix(".toml"))


def _read(file: Path) -> list[Mode]:
    try:
        return msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), _File).modes
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise AgentlabError(
            f"Cannot read the failure modes in {file} ({error}); correct the file, or the setting "
            "failure_modes, whose paths start from the workspace's folder."
        ) from None
