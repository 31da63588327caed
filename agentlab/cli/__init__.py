"""The ``agentlab`` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

import agentlab
from agentlab.cli import alerts, lab, receive, reports, traces, train
from agentlab.errors import AgentlabError

app = typer.Typer(
    help="Find the runs of an AI agent that went wrong, and what to fix first.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command()(reports.demo)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(lab.lab)
for command in (
    *(traces.load, receive.receive, reports.report, alerts.alerts),
    *(train.train, traces.forget, alerts.expire),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(agentlab.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. A user's mistake ends in one sentence, not a traceback."""
    # Importing torch and its kin makes millions of objects that the collector would walk for
    # nothing, both as they appear and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # After each product, OpenBLAS's threads would spin on the cores that the next query needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # jsonschema would spend over a second building a grammar for IRIs, which notebooks do not use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
    except AgentlabError as error:
        sys.exit(f"agentlab: {error}")
