"""The library of known failure modes."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec


class Advice(msgspec.Struct, frozen=True):
    """A fix in a few words, and what to do about it over three horizons."""

    fix: str
    today: str
    fortnight: str
    quarter: str


def advise(code: str, tool: str | None) -> Advice:
    """Return the advice for a finding's code, worded for the tool concerned."""
    mode = next(mode for starts, mode in _modes() if code.startswith(starts))
    texts = msgspec.structs.astuple(mode)
    return Advice(*(text.replace("{tool}", tool or "the tool") for text in texts))


@cache
def _modes() -> list[tuple[tuple[str, ...], Advice]]:
    modes = tomllib.loads(files(__package__).joinpath("advice.toml").read_text("utf-8"))["modes"]
    return [(tuple(mode["matches"]), msgspec.convert(mode, Advice)) for mode in modes]
