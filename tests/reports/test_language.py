"""Whatever a report can say has its Chinese."""

import ast
import json
import re
from pathlib import Path
from string import Formatter

import jinja2
import pytest
from jinja2 import nodes

from agentlab import reports, schema
from agentlab.diagnosis.advice import built_in
from agentlab.diagnosis.compare import SLOW
from agentlab.diagnosis.measures import METRICS
from agentlab.features.codes import CODES
from agentlab.gnn.fields import PARTS
from agentlab.gnn.themes import THEMES
from agentlab.judge.learned import FAULTS
from agentlab.judge.risk import FACTORS
from agentlab.reports.runner import NOTEBOOKS
from agentlab.reports.voice import catalogue
from agentlab.reports.wording import FAILED

FOLDER = Path(reports.__file__).parent
LAYOUTS = {
    path.name: jinja2.Environment().parse(path.read_text())
    for path in sorted(FOLDER.glob("layouts/*.j2"))
    if path.name not in ("page.html.j2", "style.html.j2")
}


def in_layouts():
    for layout in LAYOUTS.values():
        for call in layout.find_all(nodes.Call):
            if getattr(call.node, "name", "") == "_":
                yield call.args[0].value
        for used in layout.find_all(nodes.Filter):
            if used.name == "count" and used.args:
                yield "{n} " + used.args[0].value


def in_python():
    sources = [
        path.read_text() for path in (*FOLDER.glob("*.py"), *FOLDER.parent.glob("api/*ting.py"))
    ]
    for path in NOTEBOOKS.glob("templates/*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        sources += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        speaks = isinstance(node, ast.Call) and re.fullmatch(
            r"voice|self|report\.open|Voice\(.*\)", ast.unparse(node.func)
        )
        if speaks and isinstance(node.args[0], ast.Constant):
            yield node.args[0].value


def terms():
    for mode in built_in():
        yield from (mode.fix, mode.today, mode.fortnight, mode.quarter)
    yield from (one.title for one in (*CODES.values(), *METRICS.values(), SLOW))
    yield from (factor.reason for factor in FACTORS.values())
    meanings = [text for theme in THEMES.values() for text in theme[1:] if text]
    yield from (text for text in meanings if not text.startswith("the agent "))
    yield from (*FAULTS.values(), *PARTS, *FAILED.values(), *schema.KINDS, *schema.OUTCOMES)


def test_every_text_has_its_chinese():
    said = {*in_layouts(), *in_python(), *terms()}
    assert len(said) > 300
    assert sorted(said - catalogue("zh").keys()) == []


def test_translations_keep_their_fields_and_tags():
    def marks(text):
        fields = {name for _, name, _, _ in Formatter().parse(text) if name}
        return fields, sorted(re.findall(r"</?\w+>", text))

    for english, chinese in catalogue("zh").items():
        assert marks(english) == marks(chinese), english


@pytest.mark.parametrize("name", LAYOUTS)
def test_no_layout_has_words_of_its_own(name):
    data = "".join(node.data for node in LAYOUTS[name].find_all(nodes.TemplateData))
    assert re.findall("[A-Za-z]+", re.sub("<[^>]*>", "", data)) == []
