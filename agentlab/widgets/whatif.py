"""Sending one model step again, to an endpoint that the user has named. No tool is ever run."""

import os
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from agentlab.errors import AgentlabError
from agentlab.store.scope import Scope
from agentlab.widgets.messages import as_request, prompts
from agentlab.widgets.runs import Json, ids_table

_KEY = "AGENTLAB_WHAT_IF_KEY"
_TIMEOUT_S = 120
_MOST_BYTES = 8 << 20


class Trial(msgspec.Struct):
    """A step, the changes to it, and the ``url`` that the user saw when choosing to send it."""

    trace_id: str
    step_id: str
    url: str
    model: str
    temperature: float | None = None
    edits: dict[int, str] = {}  # new texts, by their place in the prompt


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """A redirect would take the prompt and the key to a place that the user never saw."""


def destination(scope: Scope) -> Json:
    """Say where a prompt would go, and whether a key would go with it. Empty if nowhere."""
    base = scope.snapshot.settings.what_if_url.strip().rstrip("/")
    if not base:
        return {}
    try:
        parts = urlsplit(base)
    except ValueError:
        parts = urlsplit("")
    # With a name before an @, or letters from other scripts, an address can pass for another.
    plain = base.isascii() and not set(base) & set("@?#\\ \t\r\n")
    if not (plain and parts.scheme in ("http", "https") and parts.hostname):
        raise AgentlabError(
            "what_if_url must be a plain http or https address, such as "
            f"'https://models.example.com/v1', with no password or query; put any key in {_KEY}."
        )
    url = base.removesuffix("/chat/completions") + "/chat/completions"
    return {"url": url, "host": parts.netloc, "key": bool(os.environ.get(_KEY))}


def resend(scope: Scope, trial: Trial) -> Json:
    """Send a step's prompt with the user's changes, and return the reply."""
    place = destination(scope)
    if place.get("url") != trial.url:
        raise AgentlabError("what_if_url has changed, so nothing was sent; open What if again.")
    known = prompts(scope.among(ids_table([trial.trace_id]))).get(trial.trace_id)
    if not (messages := known and known.of(trial.step_id)):
        raise AgentlabError("This step's prompt was not recorded, so it cannot be sent again.")
    edited = [
        m | {"text": trial.edits[n]} if n in trial.edits else m for n, m in enumerate(messages)
    ]
    for text in (trial.edits.get(n) for n, m in enumerate(messages) if m["role"] == "tools"):
        try:
            msgspec.json.decode(text or "[]", type=list[Json])
        except msgspec.DecodeError as error:
            raise AgentlabError(f"The tools must be a JSON list of objects: {error}.") from None
    body = {"model": trial.model, **as_request(edited)}
    if trial.temperature is not None:
        body["temperature"] = trial.temperature
    scope.snapshot.store.audit("what_if", host=place["host"])
    began = time.perf_counter()
    reply = _read(_post(trial.url, body))
    return reply | {"duration_ms": 1000 * (time.perf_counter() - began)}


def _post(url: str, body: Mapping[str, Any]) -> str:
    key = os.environ.get(_KEY, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise AgentlabError(f"{_KEY} holds characters that no key has; set it again.")
    headers = {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {key}"} if key else {}
    )

    def text_of(response: Any) -> str:
        """Endpoints quote the key in their errors, and it must not reach the browser."""
        with response:
            text: str = response.read(_MOST_BYTES).decode(errors="replace")
        return text.replace(key, "[key]") if key else text

    request = Request(url, msgspec.json.encode(body), headers)
    try:
        return text_of(build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S))
    except HTTPError as error:
        moved = 300 <= error.code < 400
        detail = "Redirects are not followed; correct what_if_url." if moved else text_of(error)
        raise AgentlabError(f"The endpoint answered {error.code}. {detail[:600]}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", type(error).__name__)
        raise AgentlabError(f"Could not reach {url} ({cause}); check what_if_url.") from None


def _read(text: str) -> Json:
    try:
        reply = msgspec.json.decode(text)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        calls = [call["function"] for call in choice["message"].get("tool_calls") or ()]
        return {
            "output": str(choice["message"].get("content") or ""),
            "calls": [{"name": str(c["name"]), "arguments": str(c["arguments"])} for c in calls],
            "model": reply.get("model"),
            "finish_reason": choice.get("finish_reason"),
            "input_tokens": usage.get("prompt_tokens"),
            "output_tokens": usage.get("completion_tokens"),
        }
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
        raise AgentlabError(f"The reply is not a chat completion: {text[:300]}") from None
