"""How a report speaks to its reader: in which language, and whether it may quote traces.

Every value on its way into a layout, a chart or the JSON summary passes :meth:`Voice.gate`. For a
summary audience that lets through only text that the voice itself made and a list of plain names,
so a layout that forgets to leave something out prints "(withheld)".
"""

import math
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from agentlab.diagnosis.advice import OTHER_TOOLS, Advice
from agentlab.errors import AgentlabError
from agentlab.features.codes import CHECK_PREFIX, CODES, describe
from agentlab.judge.learned import FAULTS
from agentlab.patterns import phrases
from agentlab.reports import wording
from agentlab.store.assembly import PATH_SEPARATOR

LANGUAGES = ("en", "zh")
AUDIENCES = ("full", "summary")

_LONGEST = 1000  # of any text that a layout has not cut, so that no name can swell a page
_SLACK = 30
_MOST_ROWS = 60
_MOST_CALLS = 14
_GATED = "gated"
_HORIZONS = ("fix", "today", "fortnight", "quarter")
_FILTERS = (
    *("count", "amount", "change", "day", "moment", "clock", "listed", "capital", "small"),
    *("finding", "pattern", "does", "advice", "term", "quote", "route"),
)
#: Keys of the JSON summary whose values are agentlab's own terms.
_TERMS = (
    *("source", "code", "metric", "change", "basis", "kind", "verdict", "standing"),
    *("fault", "target"),
)
_TERM = re.compile(r"[\w.]+|by rule")


@dataclass(frozen=True, repr=False)
class Block:
    """A piece of HTML in which all trace text is escaped."""

    html: str

    def _repr_html_(self) -> str:
        # The classes stop JupyterLab reading the text between two prices as a formula.
        return f'<div class="agentlab tex2jax_ignore mathjax_ignore">{self.html}</div>'

    def __repr__(self) -> str:
        return "<a section of a report>"


def check_reader(language: object, audience: object) -> None:
    """Refuse a language or an audience that reports do not have."""
    for name, value, choices in (
        ("language", language, LANGUAGES),
        ("audience", audience, AUDIENCES),
    ):
        if value not in choices:
            raise AgentlabError(f"{name} cannot be {value!r}; use {' or '.join(choices)}.")


@cache
def catalogue(language: str) -> dict[str, str]:
    """Return a language's texts, keyed by their English."""
    file = Path(__file__).with_name(f"{language}.toml")
    return {} if language == "en" else tomllib.loads(file.read_text("utf-8"))


class Voice:
    """Calling it translates an English text, and fills in its fields.

    Parameters
    ----------
    names
        For a summary audience, the only words from traces that may show. None lets all through.
    titles
        What the user calls their checks, by code.
    """

    def __init__(
        self,
        language: str = "en",
        names: Collection[str] | None = None,
        titles: Mapping[str, str] | None = None,
    ) -> None:
        self.language, self.quotes, self._titles = language, names is None, titles or {}
        self._cleared = set(names or ())
        #: Patterns' names and descriptions for this reader, by their usual ones.
        self.renamed: dict[str, str] = {}
        #: Tells whether a run may be quoted. A peer can lie outside the report's selection.
        self.covers: Callable[[str], bool] = lambda trace_id: True

    def __call__(self, english: str, /, **fields: object) -> str:
        filled = {name: self.gate(value) for name, value in fields.items()}
        return self.own(self._translated(english).format(**filled))

    def term(self, english: str) -> str:
        """Translate one of agentlab's own terms. Any other text is treated as a trace's."""
        ours = english in catalogue("zh")
        return self.own(self._translated(english)) if ours else str(self.gate(english))

    def own(self, text: str) -> str:
        """Vouch that a text holds nothing from any trace."""
        if not self.quotes:
            self._cleared.add(text)
        return text

    def gate(self, value: object) -> Any:
        """Return a value as this reader may see it."""
        if isinstance(value, Markup | int | float | np.number):
            return value
        text = "" if value is None else str(value)
        if self.quotes:
            return self._cut(text, _LONGEST)
        return text if self.shows(text) or not text else self("(withheld)")

    def shows(self, text: str) -> bool:
        """Tell whether this reader may see a text."""
        return self.quotes or text in self._cleared

    def render(self, layout: str, **values: Any) -> Block:
        """Fill one of the layouts."""
        return Block(self._layouts.get_template(f"{layout}.html.j2").render(values))

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pass every text in a table's cells through the gate."""
        texts = table.select_dtypes(["object", "string", "category"])
        gated = {str(name): texts[name].map(self.gate, na_action="ignore") for name in texts}
        return table.assign(**gated)

    def vetted(self, thing: Any) -> Any:
        """Return a thing to display, unless it could hold text that this reader may not see."""
        if self.quotes or isinstance(thing, Block):
            return thing
        if isinstance(thing, pd.DataFrame):
            table = self.table(pd.DataFrame(thing).reset_index(drop=True))
            return Block(table.to_html(index=False, border=0, max_rows=_MOST_ROWS))
        if getattr(getattr(thing, "layout", None), "meta", None) == _GATED:
            return thing
        raise AgentlabError(
            f"A summary cannot show a {type(thing).__name__}, which may hold trace text; show a "
            "DataFrame, or a chart from report.voice.chart()."
        )

    def chart(self, draw: Callable[..., Any], table: pd.DataFrame, *options: Any) -> Any:
        """Draw a table's texts as this reader may see them, and translate the chart's own."""
        figure = draw(self.table(table), *options)
        figure.layout.meta = _GATED
        for axis in (*figure.select_xaxes(), *figure.select_yaxes()):
            axis.title.text = axis.title.text and self._translated(axis.title.text)
        figure.for_each_annotation(lambda note: note.update(text=self._translated(note.text)))
        for trace in figure.data:
            trace.name = trace.name and self._translated(trace.name)
            if "hovertemplate" in trace and isinstance(trace.hovertemplate, str):
                pieces = re.split(r"(</?extra>)", trace.hovertemplate)
                trace.hovertemplate = "".join(map(self._translated, pieces))
        return figure

    def data(self, value: Any, key: object = None) -> Any:
        """Turn results into values for JSON. The keys of a dict must not come from traces."""
        if isinstance(value, pd.DataFrame):
            value = value.to_dict("records")
        if isinstance(value, Advice):
            worded = self.advice(value)
            value = {name: getattr(worded, name) for name in _HORIZONS}
        if isinstance(value, Mapping):
            return {name: self.data(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, key) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
            return None
        if isinstance(value, datetime):
            return value.isoformat()
        if not isinstance(value, str):
            return self.gate(value)
        return value if key in _TERMS and _TERM.fullmatch(value) else self.pattern(value)

    def count(self, number: int, noun: str = "") -> str:
        """Spell a count, with its noun in the right number."""
        text = self(f"{{n}} {noun}", n=self.own(f"{number:,.0f}")) if noun else f"{number:,.0f}"
        return self.own(text + "s" * (bool(noun) and number != 1 and self.language == "en"))

    def day(self, time: datetime) -> str:
        """Spell a date that no reader can mistake."""
        month = time.month if self.language == "zh" else self.own(f"{time:%B}")
        return self("{day} {month} {year}", day=time.day, month=month, year=time.year)

    def moment(self, time: datetime) -> str:
        """Spell a date and a time of day."""
        if pd.isna(time):
            return self.own("–")
        return self("{day}, {time}", day=self.day(time), time=self.clock(time))

    def clock(self, time: datetime) -> str:
        """Spell a time of day."""
        return self.own(f"{time:%H:%M}")

    def amount(self, number: Any, unit: str) -> str:
        """Spell a number that may be unknown."""
        return self.own("–" if pd.isna(number) else wording.UNITS[unit](number))

    def change(self, number: Any, unit: str) -> str:
        """Spell a difference, with its sign. Shares differ by points."""
        if pd.isna(number):
            return self.own("–")
        size = self.amount(float(f"{abs(number):.2g}"), unit)
        if unit == "share":
            size = self("{n} pt", n=self.own(f"{100 * abs(number):.1f}"))
        return self.own("+" * int(number > 0) + "−" * int(number < 0) + size)

    def listed(self, items: Iterable[object], joiner: str = "and") -> str:
        """Join items as "a, b and c"."""
        shown = [self.gate(item) for item in items]
        return self.own(
            phrases.listed(shown, joiner) if self.language == "en" else "、".join(shown)
        )

    def capital(self, text: str) -> str:
        """Raise a text's first letter."""
        return self.own(phrases.sentence_case(self.gate(text)))

    def small(self, text: str) -> str:
        """Lower a text's first letter."""
        text = self.gate(text)
        return self.own(text[:1].lower() + text[1:])

    def finding(self, code: str) -> str:
        """Give the title of a finding's code."""
        title = self._titles.get(code) or describe(code).title
        if code in CODES or self._titles.get(code):
            return self.own(self._translated(title))
        name = self.own(code.removeprefix(CHECK_PREFIX).replace("_", " "))
        return self('Fails the check "{name}"', name=name)

    def pattern(self, text: str) -> str:
        """Give a pattern's name, or its description."""
        return str(self.gate(self.renamed.get(text, text)))

    def does(self, *tools: str) -> str:
        """Say what tools do. Only English can make a sentence of their names."""
        if self.language == "en" and all(map(self.shows, tools)):
            return self.capital(self.own(phrases.does_all(tools)))
        return self("Calls {tool}", tool=self.listed(tools))

    def advice(self, advice: Advice) -> Advice:
        """Word advice for this reader."""
        if (tool := next(iter(advice.tools), "")).startswith("“"):
            named = self.own(f"“{self.pattern(tool[1:-1])}”")  # a pattern
        else:
            tools = (self("another tool") if one == OTHER_TOOLS else one for one in advice.tools)
            named = self.listed(tools, "or")
        worded = Advice.of(advice.mode, advice.tools, named, self._translated)
        for name in _HORIZONS:
            self.own(getattr(worded, name))
        return worded

    def quote(self, text: object, most: int, skim: bool = True) -> str:
        """Show trace text, with any cut stated."""
        text = text if isinstance(text, str) else ""
        if not self.quotes:
            return str(self.gate(text))
        return escape(self._cut(wording.skimmed(text) if skim else text, most))

    def route(self, path: str) -> str:
        """Show the start of a path, with a count in place of repeats."""
        calls = [(name, len(list(same))) for name, same in groupby(path.split(PATH_SEPARATOR))]
        shown = [name + f" ×{times}" * (times > 1) for name, times in calls[:_MOST_CALLS]]
        if left := sum(times for _, times in calls[_MOST_CALLS:]):
            shown.append(self("{n} more", n=self.count(left)))
        return str(self.gate(PATH_SEPARATOR.join(shown)))

    def _cut(self, text: str, most: int) -> str:
        if len(text) <= most + _SLACK:
            return text
        return text[:most].rstrip() + self("… ({n} more characters)", n=f"{len(text) - most:,}")

    def _translated(self, english: str) -> str:
        return catalogue(self.language).get(english, english)

    def _html(self, english: str, /, **fields: object) -> Markup:
        filled = {name: self.gate(value) for name, value in fields.items()}
        return Markup(self._translated(english)).format(**filled)

    @cached_property
    def _layouts(self) -> jinja2.Environment:
        layouts = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "layouts"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=self.gate,
            trim_blocks=True,
        )
        layouts.filters |= {name: getattr(self, name) for name in _FILTERS}
        for unit, spell in wording.UNITS.items():
            layouts.filters[spell.__name__] = partial(self.amount, unit=unit)
        layouts.filters["rows"] = lambda table: table.to_dict("records")
        layouts.tests["shown"] = self.shows
        layouts.globals |= {
            "_": self._html,
            "quotes": self.quotes,
            "covers": self.covers,
            "faults": FAULTS,
        }
        return layouts


#: English, with trace text: what a notebook shows.
PLAIN = Voice()
