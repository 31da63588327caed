"""The commands for a schedule: alerts and retention."""

import os
from functools import partial
from typing import Annotated

from typer import Exit, Option

from agentlab.cli.common import Folder, open_workspace
from agentlab.errors import AgentlabError

#: The exit code when there are new alerts. 1 is an error, and 2 a mistake in the command.
NEW_ALERTS = 3


def alerts(
    workspace: Folder,
    webhook: Annotated[
        list[str] | None,
        Option(envvar="AGENTLAB_WEBHOOK", show_envvar=True, help="An address to post them to."),
    ] = None,
    format: Annotated[
        str | None, Option(help="slack, feishu or plain. By default, the address decides.")
    ] = None,
    severity: Annotated[str, Option(help="The least grave to pass on: P0, P1 or P2.")] = "P2",
    since: Annotated[str | None, Option(help="Leave out alerts that ended before this.")] = None,
    where: Annotated[str | None, Option(help="A SQL condition on the traces to watch.")] = None,
    watch: Annotated[list[str] | None, Option(help="Watch only this, such as latency.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Post and remember nothing.")] = False,
    everything: Annotated[bool, Option("--all", help="Only list them all, old and new.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print or post the alerts that are new. The exit code is 3 if there are any, and else 0."""
    from agentlab.api.alerts import in_lines
    from agentlab.diagnosis.alerts.webhooks import Webhook

    for url in webhook or ():
        Webhook.checked(url, format)
    ws = open_workspace(workspace, create=False)
    found = (ws.where(where) if where else ws).alerts(since=since, watch=watch or None)
    new, problems = set(found.index if everything else ()), []
    secret = os.environ.get("AGENTLAB_WEBHOOK_SECRET")
    send = partial(found.send, format=format, secret=secret, severity=severity)
    for address in () if everything else webhook or (None,):
        new |= set(send(address, dry_run=True).index)
        try:
            send(address, dry_run=dry_run)
        except AgentlabError as error:  # the other addresses still get theirs
            problems.append(str(error))
    shown = found.loc[sorted(new)]
    if as_json:
        print(shown.to_json(orient="records", date_format="iso", force_ascii=False))
    elif new:  # cron mails whatever is printed
        print(in_lines(shown))
    if problems:
        raise AgentlabError(" ".join(problems))
    raise Exit(NEW_ALERTS if new else 0)


def expire(
    workspace: Folder,
    keep_days: Annotated[int | None, Option(help="By default, the setting keep_days.")] = None,
) -> None:
    """Erase old traces for good, and keep their daily totals."""
    expired = open_workspace(workspace, create=False).expire(keep_days)
    print(f"Expired {expired:,} trace{'s' * (expired != 1)}.")
