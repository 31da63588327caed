"""The settings of a workspace, and the commented TOML file that holds them."""

import difflib
import textwrap
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomlkit
from msgspec import Meta

from agentlab.errors import AgentlabError

Role = Literal["read", "write", "handoff"]
_Dollars = Annotated[float, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_CheckName = Annotated[str, Meta(pattern=r"^\w+$")]


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars per million tokens. Cached input costs the same as input unless it is given."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None


class Check(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A user's own rule. ``Workspace.add_check`` describes the fields."""

    title: str = ""
    verdict: Literal["failure", "partial", "none"] = "failure"
    where: str = ""
    steps: str = ""
    requires: tuple[str, ...] = ()
    tool: str = ""
    arguments: dict[str, Any] = {}
    function: str = ""
    tables: dict[_CheckName, str] = {}

    def __post_init__(self) -> None:
        kinds = sum(map(bool, (self.steps, self.requires, self.arguments, self.function)))
        if kinds > 1 or not (kinds or self.where):
            raise ValueError("give where, or one of steps, requires, arguments and function")
        if bool(self.tool) != bool(self.arguments):
            raise ValueError("tool and arguments go together")


class AlertRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A user's own alert. ``docs/alerts.md`` describes the fields."""

    where: str = ""
    metric: str = ""
    above: float | None = None
    below: float | None = None
    every: str = "1h"
    periods: Annotated[int, Meta(ge=1)] = 1
    min_runs: Annotated[int, Meta(ge=0)] = 10
    severity: Literal["P0", "P1", "P2"] = "P1"

    def __post_init__(self) -> None:
        if bool(self.metric) != (self.above is not None or self.below is not None):
            raise ValueError("metric goes with above or below")
        if not (self.metric or self.where):
            raise ValueError("give a metric and its limit, or where")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every setting, with its default. Each description becomes a comment in the file."""

    encoder: Annotated[
        str, Meta(description="A sentence-transformers model: its name, or a local folder.")
    ] = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    redaction: Annotated[
        Literal["standard", "strict", "off"],
        Meta(
            description="What later loads keep. standard: personal data becomes pseudonyms. "
            "strict: signals and fingerprints, but no text. off: everything as it was recorded."
        ),
    ] = "standard"

    redact_fields: Annotated[
        tuple[str, ...],
        Meta(description="More fields (JSON keys, attributes, tags) whose values are personal."),
    ] = ()

    recogniser: Annotated[
        str,
        Meta(
            description='A function of yours, as "module:function", that takes a text and returns '
            "(start, end, kind) for each piece of personal data in it."
        ),
    ] = ""

    workers: Annotated[
        Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^(\w+://\S+|\S+:\d+)$")],
        Meta(
            description="Processes for large jobs. 0 means one for each core. Or a Dask "
            'scheduler, as "tcp://host:8786", whose workers see this folder at the same path.'
        ),
    ] = 0

    tool_roles: Annotated[
        dict[str, Role],
        Meta(description='Corrections to inferred roles, such as { ping_crm = "write" }.'),
    ] = {}

    prices: Annotated[
        dict[str, Price],
        Meta(
            description="US dollars per million tokens, in place of the list price, such as "
            "{ my-model = { input = 0.5, cached = 0.05, output = 2 } }."
        ),
    ] = {}

    checks: Annotated[
        dict[_CheckName, Check],
        Meta(
            description="Your own checks, each of which becomes a finding, such as { gives_id = "
            """{ where = "scenario = 'refund'", requires = ['RF-\\w+'], verdict = "partial" } }."""
        ),
    ] = {}

    min_labelled: Annotated[
        _Share,
        Meta(description="Failure rates use your labels once they cover this share of the runs."),
    ] = 0.5

    baseline_days: Annotated[
        float,
        Meta(gt=0, description="Alerts and root_cause() compare runs with this many days before."),
    ] = 7

    alert_points: Annotated[
        _Share, Meta(description="A rate of failures or errors must rise by this much to alert.")
    ] = 0.02

    alert_factor: Annotated[
        float, Meta(ge=1, description="Latency, cost or tokens must grow by this factor to alert.")
    ] = 1.3

    alert_rules: Annotated[
        dict[_CheckName, AlertRule],
        Meta(
            description="Your own alerts, such as "
            '{ slow = { metric = "latency_p95_ms", above = 8000, every = "15m" } }.'
        ),
    ] = {}

    keep_days: Annotated[
        int,
        Meta(
            ge=0,
            description="expire() erases traces that are older than this many days, and keeps "
            "their daily totals. With 0, traces are kept for good.",
        ),
    ] = 0

    what_if_url: Annotated[
        str,
        Meta(
            description="The base URL of an OpenAI-compatible endpoint, to which the replay may "
            "resend a model step. The key comes from the environment's AGENTLAB_WHAT_IF_KEY."
        ),
    ] = ""

    failure_modes: Annotated[
        tuple[str, ...],
        Meta(description="TOML files of your own failure modes, each with its advice."),
    ] = ()

    step_limit: Annotated[
        int,
        Meta(
            ge=0,
            description="The model calls that your agent may make for one user message. With 0, "
            "only a recorded stop counts as reaching the limit.",
        ),
    ] = 0

    fallback_phrases: Annotated[
        tuple[str, ...], Meta(description="What your agent says when it has no real answer.")
    ] = ()

    allow_empty_arguments: Annotated[
        tuple[str, ...],
        Meta(description="Tools that may be called with no arguments, whatever their schema says."),
    ] = ()

    hallucination_score: Annotated[
        Literal["higher is worse", "higher is better"],
        Meta(description="How to read an agent.hallucination_score that your SDK records."),
    ] = "higher is worse"

    min_coherence: Annotated[
        _Share, Meta(description="An answer whose sentences hang together less is flagged.")
    ] = 0.45

    min_intent_fidelity: Annotated[
        _Share, Meta(description="A recorded intent that matches the request less is flagged.")
    ] = 0.75

    min_relevance: Annotated[
        _Share,
        Meta(description="A search whose best score is lower is flagged; so is a tool's choice."),
    ] = 0.6

    max_context_age_s: Annotated[
        float, Meta(ge=0, description="An answer that rests on older results is flagged.")
    ] = 180

    max_context_use: Annotated[
        _Share, Meta(description="A prompt that fills more of the model's window is flagged.")
    ] = 0.9

    max_token_entropy: Annotated[
        float, Meta(ge=0, description="A reply with more bits of surprise a token is flagged.")
    ] = 4.8

    max_call_depth: Annotated[
        int, Meta(ge=1, description="Tools and agents nested deeper than this are flagged.")
    ] = 3

    max_retries: Annotated[
        int, Meta(ge=1, description="A call that is repeated more often than this is flagged.")
    ] = 2


def read_settings(path: Path) -> Settings:
    """Read and validate a settings file."""
    try:
        return _validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, AgentlabError) as error:
        raise AgentlabError(f"{path}: {error}") from None


def check_settings(changes: Mapping[str, Any]) -> Settings:
    """Return the defaults with some changes, or say which of them is wrong."""
    return _validate({name: _plain(name, value) for name, value in changes.items()})


def edit_settings(text: str | None, changes: Mapping[str, Any]) -> str:
    """Return the text of a settings file, or of a new one, with changes made and comments kept."""
    document = tomlkit.parse(_template() if text is None else text)
    checked = check_settings(changes)
    for name in changes:
        document[name] = msgspec.to_builtins(getattr(checked, name))
    return tomlkit.dumps(document)


def _plain(name: str, value: Any) -> Any:
    """Spell a folder in full, since the workspace may be opened from anywhere."""
    folder = name == "encoder" and isinstance(value, str) and Path(value).expanduser().is_dir()
    return str(Path(value).expanduser().resolve()) if folder or isinstance(value, Path) else value


def _validate(values: Mapping[str, Any]) -> Settings:
    for name in values.keys() - Settings.__struct_fields__:
        near = difflib.get_close_matches(name, Settings.__struct_fields__, n=1)
        remedy = f"use {near[0]}" if near else "docs/settings.md lists them"
        raise AgentlabError(f"There is no setting {name!r}; {remedy}.")
    for name, value in values.items():
        try:
            msgspec.convert({name: value}, Settings)
        except msgspec.ValidationError as error:
            raise AgentlabError(
                f"Setting {name} cannot be {value!r} ({error}). {_descriptions()[name]}"
            ) from None
    return msgspec.convert(values, Settings)


def _descriptions() -> dict[str, str]:
    fields = msgspec.structs.fields(Settings)
    return {field.name: field.type.__metadata__[-1].description for field in fields}


def _template() -> str:
    """Defaults are commented out, so that a workspace follows them when they improve."""
    blocks = ["# agentlab settings. To change one, remove the # before its name."]
    defaults = msgspec.to_builtins(Settings())
    for name, description in _descriptions().items():
        comment = textwrap.fill(description, 98, initial_indent="# ", subsequent_indent="# ")
        value = tomlkit.inline_table() if defaults[name] == {} else tomlkit.item(defaults[name])
        blocks.append(f"{comment}\n# {name} = {value.as_string()}")
    return "\n\n".join(blocks) + "\n\n"
