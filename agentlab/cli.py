"""The ``agentlab`` command."""

import atexit
import gc
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.api.workspace import Workspace

app = typer.Typer(
    help="Find the runs of an AI agent that went wrong, and what to fix first.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_Output = Annotated[Path, Option("--output", "-o", help="The HTML file to write.")]
_Encoder = Annotated[
    str | None, Option(help="A sentence-transformers model's name or folder, to save as a setting.")
]
_Fields = Annotated[
    list[str] | None,
    Option("--field", metavar="OURS=THEIRS", help="Name a table's column, as in query=Question."),
]
_REJECTIONS_SHOWN = 50


@app.command()
def demo(
    output: _Output = Path("report.html"),
    traces: Annotated[int, Option(min=1, help="How many traces to simulate.")] = 5000,
    workspace: Annotated[Path | None, Option(help="Keep the traces in this workspace.")] = None,
    encoder: _Encoder = None,
) -> None:
    """Simulate two weeks of a shop's support agent, and write a report on them."""
    from agentlab.simulate import generate

    ws = _open(workspace, encoder)
    _load(ws, (trace.request for trace in generate(traces=traces)))
    print(f"Wrote {ws.report(output, title='Shop support agent (simulated traffic)')}")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context) -> None:
    """Open JupyterLab on a tour, copied into this folder. Other options go to JupyterLab."""
    from agentlab.reports.runner import NOTEBOOKS

    tour = Path("agentlab-tour.ipynb")
    if not tour.exists():
        shutil.copyfile(NOTEBOOKS / "tour.ipynb", tour)
    raise typer.Exit(subprocess.call([sys.executable, "-m", "jupyterlab", tour, *context.args]))


@app.command()
def load(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Files, folders or globs.")],
    workspace: Annotated[Path, Option("--workspace", "-w", help="Created if it is missing.")],
    field: _Fields = None,
) -> None:
    """Add traces to a workspace, with personal data redacted."""
    _load(_open(workspace), sources[0] if len(sources) == 1 else sources, field)


@app.command()
def report(
    source: Annotated[str, Argument(help="A workspace; or a file, folder or glob of traces.")],
    output: _Output = Path("report.html"),
    where: Annotated[str | None, Option(help="A SQL condition on the traces to cover.")] = None,
    title: Annotated[str | None, Option(help="The report's heading.")] = None,
    template: Annotated[str, Option(help="A built-in template, or a notebook.")] = "diagnosis",
    field: _Fields = None,
    encoder: _Encoder = None,
) -> None:
    """Write a report: one HTML file that opens with no network."""
    from agentlab.reports.runner import check_output, find_template
    from agentlab.store.folder import is_workspace

    check_output(output)
    find_template(template)
    stored = is_workspace(Path(source).expanduser())
    ws = _open(Path(source) if stored else None, encoder)
    if not stored:
        _load(ws, source, field)
    traces = ws.where(where) if where else ws
    title = title or Path(source).resolve().name
    print(f"Wrote {traces.report(output, template=template, title=title)}")


@app.command()
def forget(
    workspace: Annotated[Path, Argument(help="The workspace's folder.")],
    condition: Annotated[str | None, Argument(help="Such as \"user_id = 'u1'\".")] = None,
    where: Annotated[str | None, Option(help="The condition, as an option.")] = None,
) -> None:
    """Erase the traces that meet a SQL condition from the whole workspace, for good."""
    if bool(condition) == bool(where):
        raise AgentlabError(
            "Give one condition for the traces to erase, such as \"user_id = 'u1'\"."
        )
    erased = _open(workspace, create=False).forget(condition or where or "")
    print(f"Erased {erased:,} trace{'s' * (erased != 1)}.")


def _open(path: Path | None, encoder: str | None = None, create: bool = True) -> "Workspace":
    from agentlab.api.workspace import Workspace

    return Workspace(path, create=create, **({"encoder": encoder} if encoder else {}))


def _load(ws: "Workspace", source: Any, fields: list[str] | None = None) -> None:
    pairs = [field.split("=", 1) for field in fields or ()]
    if any(len(pair) != 2 for pair in pairs):
        raise AgentlabError(f"--field takes OURS=THEIRS, such as query=Question, not {fields}.")
    summary = ws.load(source, fields=dict(pairs) or None)
    print(summary.describe(_REJECTIONS_SHOWN))
    if not (summary.steps or summary.duplicates or summary.forgotten) and len(summary.rejected):
        raise AgentlabError("Nothing could be loaded; see the reasons above.")


def main() -> None:
    """Run the command line. A user's mistake ends in one sentence, not a traceback."""
    # Importing torch and its kin makes millions of objects that the collector would walk for
    # nothing, both as they appear and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # jsonschema would spend over a second building a grammar for IRIs, which notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
    except AgentlabError as error:
        sys.exit(f"agentlab: {error}")
