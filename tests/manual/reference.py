"""Writes the reference pages from the code: ``python tests/manual/reference.py``."""

import inspect
import json
import re
from pathlib import Path

import msgspec
import typer

import agentlab as al
from agentlab import cli, loaders, receiver
from agentlab.api import (
    alerts,
    causes,
    diagnosing,
    explanation,
    judging,
    model,
    monitoring,
    summary,
)
from agentlab.reports.comparison import Comparison
from agentlab.settings import Settings
from agentlab.widgets import browser, explorer, replay

ROOT = Path(__file__).parents[2]
MARK = "<!-- tests/manual/reference.py writes the rest from the code. -->\n"

CLASSES = (
    *(al.Selection, al.Workspace, summary.LoadSummary, judging.Findings, judging.Peers),
    *(al.Patterns, al.Pattern, diagnosing.Diagnosis),
    *(al.Model, model.Card, explanation.Explanation, explanation.RunGraph),
    *(monitoring.Metrics, monitoring.Capabilities, causes.Causes, causes.Drivers, alerts.Alerts),
    *(Comparison, replay.Replay, browser.Browser, explorer.Explorer, al.Report),
    *(al.capture.Capture, receiver.Receiver),
)
MODULES = (al, al.capture, receiver, al.simulate, loaders)

_MADE_BY_USERS = (al.Workspace, al.Report, receiver.Receiver, loaders.Dialect, loaders.Container)
_MADE_BY_USERS += (loaders.Span, loaders.Event)
# OpenTelemetry's SDK and the store call these.
_NOT_FOR_USERS = {"on_start", "on_end", "force_flush", "shutdown", "restart", "read"}
# A value cannot have a docstring.
_VALUES = {
    "agent": 'Decorates the function that handles a request, as `@agent` or `@agent(name="bot")`.',
    "tool": "Decorates a tool, in the same way.",
    "retriever": "Decorates a search, which returns texts, or dicts of `id`, `text` and `score`.",
    "ALL": "The numbers of all the incidents.",
    "INCIDENTS": "Each `Incident`, by its number.",
    "START": "When the two weeks begin by default.",
}


def members(cls):
    """Return the public methods and properties that agentlab gives a class, by name."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("agentlab")]
    return {
        name: member
        for base in ours
        for name, member in vars(base).items()
        if not name.startswith("_") and name not in _NOT_FOR_USERS and _is_code(member)
    }


def attributes(cls):
    """Return the names and the text of each entry under a docstring's Attributes."""
    section = re.search(r"^Attributes\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(cls), re.S | re.M)
    entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", section[1], re.M) if section else []
    return [(names.split(", "), text) for names, text in entries]


def exports(module):
    """Return a module's public names, without the modules among them."""
    found = {name: getattr(module, name) for name in module.__all__ if name not in _NOT_FOR_USERS}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def api():
    return [*_module(al), *(part for cls in CLASSES for part in _class(cls))] + [
        part for module in MODULES[1:] for part in _module(module)
    ]


def commands():
    for name, command in typer.main.get_command(cli.app).commands.items():
        options = [one for one in command.params if one.param_type_name == "option"]
        arguments = [one for one in command.params if one not in options]
        yield f"## {' '.join(['agentlab', name, *map(_metavar, arguments)])}"
        yield _line(command.help)
        if command.params:
            rows = [(f"`{_metavar(one)}`", "", one.help) for one in arguments]
            rows += [(_flags(one), _default(one), one.help) for one in options]
            yield _table(("Argument", "Default", "Meaning"), rows)


def settings():
    defaults = msgspec.to_builtins(Settings())
    rows = [
        (f"`{one.name}`", f"`{json.dumps(defaults[one.name])}`", _described(one))
        for one in msgspec.structs.fields(Settings)
    ]
    return [_table(("Setting", "Default", "Meaning"), rows)]


def pages():
    """Return the text that each generated page should have."""
    texts = {}
    for parts in (api, commands, settings):
        path = ROOT / "docs" / f"{parts.__name__}.md"
        head = path.read_text().split(MARK)[0]
        texts[path] = f"{head}{MARK}\n" + "\n\n".join(parts()) + "\n"
    return texts


def _module(module):
    rows = [
        (
            f"[`{name}`](#{name.lower()})" if value in CLASSES else _call(name, value),
            _summary(value),
        )
        if name not in _VALUES
        else (f"`{name}`", _VALUES[name])
        for name, value in exports(module).items()
    ]
    return [f"## {module.__name__}", _table(("Name", "Is"), rows)]


def _class(cls):
    yield f"## {cls.__name__}"
    base = next((one for one in cls.__mro__[1:] if one in CLASSES), None)
    made = f"{_call(cls.__name__, cls)}: " * (cls in _MADE_BY_USERS)
    more = f" Extends [{base.__name__}](#{base.__name__.lower()})." if base else ""
    yield f"{made}{_summary(cls)}{more}"
    rows = [(", ".join(f"`{n}`" for n in names), _line(text)) for names, text in attributes(cls)]
    rows += [
        (_call(name, member), _summary(member))
        for name, member in sorted(members(cls).items())
        if not (base and name in members(base))
    ]
    if rows:
        yield _table(("Name", "Does"), rows)


def _is_code(member):
    return inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "attrname")


def _call(name, thing):
    if not (inspect.isfunction(thing) or thing in _MADE_BY_USERS):
        return f"`{name}`"
    signature = inspect.signature(thing)
    bare = [
        one.replace(annotation=one.empty, default=_spelled(one.default))
        for one in signature.parameters.values()
        if one.name != "self"
    ]
    return f"`{name}{inspect.Signature(bare)}`".replace("'", '"').replace("<factory>", "{}")


class _Name(str):
    __repr__ = str.__str__


def _spelled(default):
    """A default that is one of the simulator's constants goes by its name."""
    names = [name for name, value in exports(al.simulate).items() if value is default]
    return _Name(names[0]) if names else default


def _summary(thing):
    return _line(inspect.getdoc(thing).split("\n\n")[0])


def _line(text):
    """Turn a docstring's markup into Markdown's."""
    text = re.sub(r":\w+:(?=`)", "", " ".join(text.split())).replace("``", "`")
    return re.sub(r"`docs/(\w+)\.md`", r"[\1.md](\1.md)", text)


def _described(field):
    return re.sub(r"\{.*\}", lambda code: f"`{code[0]}`", field.type.__metadata__[-1].description)


def _metavar(argument):
    name = (argument.metavar or argument.name).upper() + "..." * (argument.nargs < 0)
    return name if argument.required else f"[{name}]"


def _flags(option):
    value = f" {option.metavar}" if option.metavar else ""
    return ", ".join(f"`{flag}{value}`" for flag in option.opts) + " (repeatable)" * option.multiple


def _default(option):
    unset = option.default in (None, "") or option.is_flag
    return "required" if option.required else "" if unset else f"`{option.default}`"


def _table(header, rows):
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
