"""Who may write to a receiver."""

import hmac
import ipaddress
import re
from collections.abc import Mapping

from agentlab.errors import AgentlabError
from agentlab.receiver.protocol import Refusal


def check_address(host: str, token: str | None) -> None:
    """Refuse to listen where other machines could write without a token."""
    if token and not re.fullmatch(r"[!-~]+", token):
        raise AgentlabError("The token must be ASCII without spaces, since it goes in a header.")
    if not token and not _is_loopback(host):
        raise AgentlabError(
            f"Other machines could write to the workspace at host {host!r}, so it needs a token; "
            "set AGENTLAB_TOKEN or give --token."
        )


def check_sender(headers: Mapping[str, str], token: str | None) -> None:
    """Refuse a request that lacks the token, or that a web page may have made."""
    if token:
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        same = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        if scheme.lower() != "bearer" or not same:
            raise Refusal(401, "Send the receiver's token, as Authorization: Bearer <token>.")
    elif "Origin" in headers:
        raise Refusal(403, "Web pages may not write here.")
    # A page can point its own name at 127.0.0.1, but its requests still carry that name.
    elif not _is_loopback(re.sub(r":\d+$", "", headers.get("Host", "")).strip("[]")):
        raise Refusal(403, "Use localhost or 127.0.0.1, or start the receiver with a token.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
