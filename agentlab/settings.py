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


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars per million tokens. Cached input costs the same as input unless it is given."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None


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
        int, Meta(ge=0, description="Processes for large jobs. 0 means one for each core.")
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


def read_settings(path: Path) -> Settings:
    """Read and validate a settings file."""
    try:
        return _validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, AgentlabError) as error:
        raise AgentlabError(f"{path}: {error}") from None


def edit_settings(text: str | None, changes: Mapping[str, Any]) -> str:
    """Return the text of a settings file, or of a new one, with changes made and comments kept."""
    document = tomlkit.parse(_template() if text is None else text)
    checked = _validate({name: _plain(value) for name, value in changes.items()})
    for name in changes:
        document[name] = msgspec.to_builtins(getattr(checked, name))
    return tomlkit.dumps(document)


def _plain(value: Any) -> Any:
    return str(value.resolve()) if isinstance(value, Path) else value


def _validate(values: Mapping[str, Any]) -> Settings:
    for name in values.keys() - Settings.__struct_fields__:
        near = difflib.get_close_matches(name, Settings.__struct_fields__, n=1)
        choices = near or Settings.__struct_fields__
        raise AgentlabError(f"There is no setting {name!r}; use {' or '.join(choices)}.")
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
