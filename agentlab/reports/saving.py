"""A report's page and its JSON summary, made from a notebook's outputs and saved together."""

import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from agentlab.errors import AgentlabError
from agentlab.reports import index
from agentlab.reports.embedding import Embedded
from agentlab.reports.voice import Block
from agentlab.store.folder import Store
from agentlab.widgets.pages import EMBED, bundle

CHART = "application/vnd.plotly.v1+json"
#: The media type under which a template hands its :class:`Result` to the runner.
RESULT = "application/vnd.agentlab.report+json"

#: One output of a notebook: its content, by media type.
Output = Mapping[str, Any]

_FORMAT = {"format": "agentlab report 1"}


class Result(msgspec.Struct):
    """All of a report that is not its page. ``erasures`` is their number when it was begun."""

    title: str
    entry: index.Entry
    summary: dict[str, Any]
    erasures: int


def output_of(thing: Any) -> Output:
    """Turn a section, a figure or anything else that a notebook can display into an output."""
    if isinstance(thing, Block | Embedded):
        return {"text/html": thing._repr_html_(), "text/plain": repr(thing)}
    if hasattr(thing, "to_plotly_json"):
        return {CHART: msgspec.json.decode(thing.to_json())}
    from IPython.core.formatters import DisplayFormatter

    return dict(DisplayFormatter().format(thing)[0])  # type: ignore[no-untyped-call]


def check_output(output: Path) -> None:
    """Refuse, before any work is done, a place where a page should not go."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise AgentlabError(f"A report cannot be saved as {output}; name a file ending in .html.")


def output_path(store: Store, path: Any, template: str) -> Path:
    """Return where a report goes: by default, a new dated file in the workspace's folder."""
    if not path:
        folder = Path() if store.temporary else store.reports
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{template}-{datetime.now(UTC):%Y%m%d-%H%M%S}.html"
    file = Path(path).expanduser().absolute()
    check_output(file)
    return file


def save(store: Store, outputs: Sequence[Output], result: Result, path: Path) -> None:
    """Write the page and the summary, and index them. On a failure, the old ones stay."""
    entry, summary = result.entry, _summary_path(path)
    about = {name: getattr(entry, name) for name in ("template", "language", "audience", "traces")}
    times = msgspec.to_builtins({"written": entry.written, "start": entry.start, "end": entry.end})
    content = _FORMAT | {"title": result.title} | about | times | result.summary
    texts = {
        summary: json.dumps(content, ensure_ascii=False, indent=1, allow_nan=False) + "\n",
        path: _page(outputs, result.title, entry.language),
    }
    with store.writing():
        if store.state()["erasures"] != result.erasures:
            raise AgentlabError("Traces were erased while this report was made; run it again.")
        entry.file = store.spelled(path)
        # An erasure finds the files inside the workspace by these lines, so they come first.
        if summary.resolve().is_relative_to(store.path) and summary.parent != store.reports:
            store.audit("report", file=store.spelled(summary), **about)
        store.audit("report", file=entry.file, **about)
        _replace(texts)
        index.add(store, entry)


def _summary_path(page: Path) -> Path:
    """``runs.html`` may be a report on ``runs.json``, which must not be overwritten."""
    file = page.with_suffix(".json")
    if not file.is_file():
        return file
    with file.open("rb") as content:
        ours = _FORMAT["format"].encode() in content.read(64)
    return file if ours else page.with_suffix(".summary.json")


def _replace(texts: Mapping[Path, str]) -> None:
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in texts}
    try:
        try:
            for path, draft in drafts.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_text(texts[path], encoding="utf-8")
            for path, draft in drafts.items():
                draft.replace(path)
        finally:
            for draft in filter(Path.exists, drafts.values()):
                draft.unlink()
    except OSError as error:
        raise AgentlabError(f"Could not write {path}: {error.strerror}.") from None


def _page(outputs: Sequence[Output], title: str, language: str) -> str:
    from plotly.offline import get_plotlyjs

    layouts = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "layouts"), autoescape=True
    )
    return layouts.get_template("page.html.j2").render(
        outputs=outputs,
        title=title,
        language=language,
        chart=CHART,
        plotly=any(CHART in output for output in outputs) and get_plotlyjs(),
        widgets=any(EMBED in output.get("text/html", "") for output in outputs) and bundle(),
        markdown=_markdown,
        nonce=secrets.token_hex(8),
    )


def _markdown(text: str) -> str:
    from nbconvert.filters.markdown import markdown2html

    return str(markdown2html(text))
