"""A diagnosis as a notebook shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from agentlab.charts.steps import PathGraph
from agentlab.diagnosis import diagnose
from agentlab.diagnosis.drivers import drivers
from agentlab.diagnosis.paths import path_graph
from agentlab.reports import sections
from agentlab.reports.voice import Voice
from agentlab.reports.wording import FAILED
from agentlab.store.scope import Scope


@dataclass(frozen=True, repr=False)
class Diagnosis(diagnose.Diagnosis):
    __doc__ = diagnose.Diagnosis.__doc__

    _ask: Callable[[Callable[[Scope], Any]], Any]

    @cached_property
    def drivers(self) -> pd.DataFrame:
        """The fields that set these runs apart from the rest, each with its ``share`` by SHAP."""
        table: pd.DataFrame = self._ask(drivers)
        return table

    @cached_property
    def graph(self) -> PathGraph:
        """The routes through the tools, with counts and failure rates on the edges."""
        return PathGraph(self._ask(path_graph), FAILED[self.source])

    def __repr__(self) -> str:
        word = FAILED[self.source]
        lines = ["{failures:,} of {judged:,} runs {word}".format(word=word, **self.totals)]
        return "\n".join(lines + [f"- {fix.advice.fix} ({fix.touches:,})" for fix in self.fixes])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        voice = Voice(titles=dict(zip(self.findings.code, self.findings.title, strict=True)))
        display(voice.render("style"), *sections.details(self, voice=voice))  # type: ignore[no-untyped-call]
        # These take seconds, in which the rest can be read.
        more = sections.render("drivers", self, drivers=sections.driver_rows(self.drivers))
        display(more, self.graph)  # type: ignore[no-untyped-call]
