"""The commands that write a report."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentlab.cli.common import Encoder, Fields, load_into, open_workspace
from agentlab.errors import AgentlabError

_Output = Annotated[Path, Option("--output", "-o", help="The HTML file to write.")]


def demo(
    output: _Output = Path("report.html"),
    traces: Annotated[int, Option(min=1, help="How many traces to simulate.")] = 5000,
    workspace: Annotated[Path | None, Option("--workspace", "-w", help="Keep the traces.")] = None,
    encoder: Encoder = None,
) -> None:
    """Write a report on two simulated weeks of a shop's support agent."""
    from agentlab.simulate import generate

    ws = open_workspace(workspace, encoder)
    load_into(ws, (trace.request for trace in generate(traces=traces)))
    print(f"Wrote {ws.report(output, title='Shop support agent (simulated traffic)')}")


def report(
    source: Annotated[str, Argument(help="A workspace; or a file, folder or glob of traces.")],
    output: _Output = Path("report.html"),
    where: Annotated[str | None, Option(help="A SQL condition on the traces to cover.")] = None,
    title: Annotated[str | None, Option(help="The report's heading.")] = None,
    template: Annotated[
        str, Option(help="diagnosis, comparison, incident, cost, decision, or a notebook.")
    ] = "diagnosis",
    period: Annotated[str, Option(help='Such as "last 7 days", "yesterday" or 2026-03.')] = "",
    language: Annotated[str, Option(help="en or zh.")] = "en",
    audience: Annotated[str, Option(help="full, or summary: no text from any trace.")] = "full",
    parameter: Annotated[
        list[str] | None,
        Option("--parameter", "-p", metavar="NAME=VALUE", help="One of the template's own."),
    ] = None,
    field: Fields = None,
    encoder: Encoder = None,
) -> None:
    """Write a report. It is one HTML file that opens with no network, and a JSON summary."""
    from agentlab.api.reporting import check_parameters
    from agentlab.reports.runner import find_template
    from agentlab.reports.saving import check_output
    from agentlab.store.folder import is_workspace

    if not all("=" in pair for pair in parameter or ()):
        raise AgentlabError(f"-p takes NAME=VALUE, such as trace_id=r1, not {parameter}.")
    asked = {"period": period, "language": language, "audience": audience}
    # A database's address may hold a password.
    asked |= {"title": title or ("ClickHouse" if "://" in source else Path(source).resolve().name)}
    asked |= dict(pair.split("=", 1) for pair in parameter or ())
    check_output(output)
    check_parameters(find_template(template), asked)
    stored = is_workspace(Path(source).expanduser())
    ws = open_workspace(Path(source) if stored else None, encoder)
    if not stored:
        load_into(ws, source, field)
    traces = ws.where(where) if where else ws
    _import_igraph()
    print(f"Wrote {traces.report(output, template=template, **asked)}")


def _import_igraph() -> None:
    """Import it without matplotlib, which takes half a second and only serves its own plots."""
    if "matplotlib" not in sys.modules:
        sys.modules["matplotlib"] = None  # type: ignore[assignment]
        try:
            import igraph  # noqa: F401
        finally:
            del sys.modules["matplotlib"]
