"""The manual must say what the code does."""

import ast
import doctest
import inspect
import re

import msgspec
import pandas as pd
import pytest
from manual import reference
from manual.pages import PAGES, ROOT, blocks, names, prose, rows

import agentlab as al
from agentlab.diagnosis.advice import Mode
from agentlab.diagnosis.alerts.watches import WATCHED
from agentlab.features.codes import CODES
from agentlab.loaders.tables import names as columns
from agentlab.settings import AlertRule, Check, Settings

SOURCES = [path for path in (ROOT / "agentlab").rglob("*.py") if "frontend" not in path.parts]
CLASSES = {cls.__name__: cls for cls in reference.CLASSES}


def test_the_generated_pages_are_up_to_date():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "run: python tests/manual/reference.py"


@pytest.mark.parametrize("cls", reference.CLASSES)
def test_a_class_documents_its_attributes_and_no_others(cls):
    listed = {name for group, _ in reference.attributes(cls) for name in group}
    fields = {name for name in getattr(cls, "__dataclass_fields__", ()) if name[0] != "_"}
    assert fields - {"trace_id", "metric"} <= listed  # these only repeat what was asked
    for name in listed - fields - set(dir(cls)):
        assert re.search(rf"self\.{name}\b", inspect.getsource(cls)), name


def test_every_finding_is_listed_and_says_when_it_decides():
    listed = {code.strip("`"): bool(decisive) for code, _, decisive in rows("findings")}
    assert listed == {name: bool(code.verdict) for name, code in CODES.items()}
    limits = re.findall(r"`((?:min|max)_\w+)`", prose(PAGES["findings"]))
    assert set(limits) <= set(Settings.__struct_fields__)


def test_the_tables_of_fields_are_whole():
    assert names("alerts", "What is watched") == set(WATCHED)
    assert names("reports", "Your own failure modes") == set(Mode.__struct_fields__)
    assert names("checks") >= set(Check.__struct_fields__)
    assert names("tables") >= {*columns.RUNS} - {"time_of_day"}
    assert names("reports") >= {path.stem for path in ROOT.glob("notebooks/templates/*.ipynb")}
    assert names("install", "The tours") == {
        f"agentlab-{path.name}" for path in ROOT.glob("notebooks/*.ipynb")
    }


def test_an_alert_rules_defaults_are_the_codes():
    listed = {}
    for fields, defaults, _ in rows("alerts", "Your own rules"):
        for at, field in enumerate(fields.split(", ")):
            listed[field.strip("`")] = defaults and defaults.split(", ")[at].strip("`")
    assert listed == {one.name: str(one.default or "") for one in msgspec.structs.fields(AlertRule)}


def test_every_environment_variable_is_listed():
    code = "".join(path.read_text() for path in SOURCES)
    used = re.findall(r'"((?:AGENTLAB|CLICKHOUSE)_[A-Z_]+)"', code)
    assert names("settings", "Environment") == set(used)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_is_dead():
    dead = []
    for path in [*PAGES.values(), ROOT / "CHANGELOG.md", ROOT / "data" / "README.md"]:
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(path)):
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append((path.name, link))
    for path in [*PAGES.values(), *SOURCES]:
        named = re.findall(r"`((?:agentlab|benchmarks|tests)/[\w/.]+\.\w+)`", path.read_text())
        named += re.findall(r"\bdocs/\w+\.md", path.read_text())
        dead += [(path.name, name) for name in named if not (ROOT / name).exists()]
    assert dead == []


def test_the_readme_leads_to_every_page():
    assert set(re.findall(r"docs/(\w+)\.md", prose(PAGES["README"]))) == PAGES.keys() - {"README"}


class Calls(ast.NodeVisitor):
    """Follows agentlab's objects through code that is not run, and checks how they are called."""

    def __init__(self, known=()):
        self.known = {"al": al, "ws": al.Workspace, "patterns": al.Patterns, "model": al.Model}
        self.known |= {"capture": al.capture, "report": al.Report, **dict(known)}

    def visit_Name(self, node):
        return self.known.get(node.id)

    def visit_Assign(self, node):
        self.known[ast.unparse(node.targets[0])] = self.visit(node.value)

    def visit_Attribute(self, node):
        owner = self.visit(node.value)
        if inspect.ismodule(owner):
            return getattr(owner, node.attr)
        if owner not in reference.CLASSES:
            return None
        listed = [name for group, _ in reference.attributes(owner) for name in group]
        has_columns = issubclass(owner, pd.DataFrame)
        assert hasattr(owner, node.attr) or node.attr in listed or has_columns, ast.unparse(node)
        member = reference.members(owner).get(node.attr)
        return returned(member.fget) if isinstance(member, property) else member

    def visit_Call(self, node):
        for argument in [*node.args, *node.keywords]:
            self.visit(argument)
        function = self.visit(node.func)
        if not (inspect.isfunction(function) or inspect.isclass(function)):
            return None
        signature = inspect.signature(function)
        given = [None] * (len(node.args) + ("self" in signature.parameters))
        bound = signature.bind_partial(*given, **{one.arg: None for one in node.keywords})
        assert bound.arguments.get("settings", {}).keys() <= set(Settings.__struct_fields__)
        return function if inspect.isclass(function) else returned(function)


def returned(function):
    annotation = inspect.signature(function).return_annotation
    return CLASSES.get(getattr(annotation, "__name__", annotation))


@pytest.mark.parametrize(
    "code",
    [
        "ws.finding()",
        "ws.patterns().broad.tabel",
        "causes = ws.root_cause()\ncauses.select(0).browse(first=True)",
        "al.Workspace('bot', redact='off')",
    ],
)
def test_a_wrong_call_is_noticed(code):
    with pytest.raises((AssertionError, TypeError)):
        Calls().visit(ast.parse(code))


def test_docstring_examples_name_real_calls_and_arguments():
    things = [*reference.CLASSES, *reference.MODULES]
    things += [one for cls in reference.CLASSES for one in reference.members(cls).values()]
    exported = {k: v for module in reference.MODULES for k, v in reference.exports(module).items()}
    examples = [
        "".join(one.source for one in doctest.DocTestParser().get_examples(thing.__doc__ or ""))
        for thing in [*things, *exported.values()]
    ]
    assert sum(map(bool, examples)) > 50
    for code in examples:
        Calls(exported).visit(ast.parse(code))


@pytest.mark.parametrize("page", PAGES)
def test_the_manual_names_real_calls_and_arguments(page):
    inline = re.findall(
        r"`((?:ws|al|patterns|model|capture|report)\.\w+\(.*?)`", prose(PAGES[page])
    )
    for code in [*inline, *(text for language, text in blocks(page) if language == "python")]:
        Calls().visit(ast.parse(code.replace("..., ", "None, ")))
