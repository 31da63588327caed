"""Posting alerts to Slack, Feishu or any address that takes JSON."""

import base64
import hmac
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import pandas as pd

from agentlab.errors import AgentlabError

FORMATS = ("slack", "feishu", "plain")

_HOSTS = {"hooks.slack.com": "slack", "open.feishu.cn": "feishu", "open.larksuite.com": "feishu"}
# Feishu takes 20 kB in a post, and Slack about one post a second.
_BATCH, _LONGEST, _PAUSE = 5, 900, 1.0
_TIMEOUT = 15
#: Both read <...> as a mention or a link, and make links of bare addresses.
_DEFUSED = {
    "<": "‹",
    ">": "›",
    "@": "＠",
    "://": "[:]//",
    r"(?<=\w)\.(?=[^\W\d_]{2})": "[.]",
    r"(?<=\d)\.(?=\d+\.\d+\.\d)": "[.]",
    r"[\s\x00-\x1f]+": " ",
}


class _Stay(HTTPRedirectHandler):
    """A redirected post would arrive without its body, and look delivered."""

    def redirect_request(self, *_: Any) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    """An address, which is a secret and so is in no message, and the format that it takes."""

    url: str = field(repr=False)
    format: str
    secret: str = field(default="", repr=False)

    @classmethod
    def checked(cls, url: str, format: str | None, secret: str | None = None) -> "Webhook":
        """Check an address. Without a format, its host decides."""
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, AttributeError):
            usable = False
        if not usable or not re.fullmatch(r"[!-~]+", url) or "@" in parts.netloc:
            raise AgentlabError(
                "The webhook must be an address that starts with https:// or http://, with no "
                "space or user name in it. (It is not shown, as it is a secret.)"
            )
        if format not in (None, *FORMATS):
            raise AgentlabError(f"format must be one of {', '.join(FORMATS)}.")
        return cls(url, format or _HOSTS.get(str(parts.hostname), "plain"), secret or "")

    def deliver(self, name: str, table: pd.DataFrame, places: Sequence[int]) -> Iterator[list[int]]:
        """Post some of a workspace's alerts, and yield the places of each batch that arrived."""
        for first in range(0, len(places), _BATCH):
            time.sleep(_PAUSE * bool(first and self.format != "plain"))
            batch = list(places[first : first + _BATCH])
            self._post(self._body(name, table.iloc[batch]))
            yield batch

    def _body(self, name: str, alerts: pd.DataFrame) -> dict[str, Any]:
        if self.format == "plain":
            rows = alerts.to_json(orient="records", date_format="iso", double_precision=15)
            return {"workspace": name, "alerts": json.loads(rows)}
        parts = [f"agentlab: {_defused(name)}"]
        parts += [
            "\n".join(map(_defused, lines_of(row)))[:_LONGEST] for _, row in alerts.iterrows()
        ]
        text = "\n\n".join(parts)
        if self.format == "slack":
            plain = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
            return {"text": text.replace("&", "&amp;"), **plain}
        return {"msg_type": "text", "content": {"text": text}, **self._signature()}

    def _signature(self) -> dict[str, str]:
        now = str(int(time.time()))
        digest = hmac.digest(f"{now}\n{self.secret}".encode(), b"", "sha256")
        return {"timestamp": now, "sign": base64.b64encode(digest).decode()} if self.secret else {}

    def _post(self, body: dict[str, Any]) -> None:
        headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "agentlab"}
        request = Request(self.url, json.dumps(body, ensure_ascii=False).encode(), headers)
        try:
            with build_opener(_Stay).open(request, timeout=_TIMEOUT) as response:
                reply = response.read(10_000)
        except HTTPError as error:
            problem = f"answered with status {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            problem = f"could not be reached ({type(getattr(error, 'reason', error)).__name__})"
        else:
            # Feishu refuses with status 200.
            refusal = (
                re.search(rb'"code":\s*([1-9]\d*)', reply) if self.format == "feishu" else None
            )
            if not refusal:
                return
            problem = f"refused the message with code {refusal[1].decode()}"
        raise AgentlabError(f"The webhook {problem}. What was not sent will be tried next time.")


def lines_of(alert: pd.Series) -> list[str]:
    """Spell a row of the table of alerts."""
    lines = [f"{alert.severity} {alert.message}"]
    lines += [f"Fix: {alert.fix}."] * pd.notna(alert.fix)
    return lines + [f"Worst runs: {', '.join(alert.examples)}"] * bool(alert.examples)


def _defused(text: str) -> str:
    for shape, harmless in _DEFUSED.items():
        text = re.sub(shape, harmless, text)
    return text
