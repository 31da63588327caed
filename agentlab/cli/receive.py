"""The command that receives live traces."""

import logging
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from agentlab.cli.common import Folder


def receive(
    workspace: Folder,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 4318,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(envvar="AGENTLAB_TOKEN", help="What senders must give as Authorization: Bearer."),
    ] = None,
    max_body_mb: Annotated[float, Option(help="The largest request, decompressed.")] = 64,
) -> None:
    """Store the spans that OpenTelemetry exporters send over HTTP. It runs until stopped."""
    from agentlab.receiver import Receiver

    logging.basicConfig(format="%(asctime)s %(message)s")
    # A commit gives up the interpreter often, and would wait 5 ms each time to get it back.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    receiver = Receiver(workspace, host=host, port=port, token=token, max_body_mb=max_body_mb)
    with receiver, suppress(KeyboardInterrupt):
        print(f"Receiving OTLP at {receiver.url} into {workspace}. Ctrl+C stops.", flush=True)
        while True:
            time.sleep(3600)
    print(f"{receiver}.")
