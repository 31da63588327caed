"""JSON inside text: reading it, writing it, and making it readable."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

import msgspec

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(r"\\\\|(?:\\u(?!00[01]|0022|005[cC])[0-9a-fA-F]{4})+")
#: A data URL, or bare base64 that starts as a PNG, JPEG, GIF, WebP, WAV or PDF file does.
_MEDIA_STARTS = (";base64,", "iVBORw0KGg", "/9j/", "R0lGOD", "UklGR", "JVBERi0")
_MEDIA = re.compile(
    rf"(?:data:[\w/+.-]{{1,80}}{'|'.join(_MEDIA_STARTS)})"
    r"[A-Za-z0-9+/]{48}[A-Za-z0-9+/]*+(?:\\+/[A-Za-z0-9+/]*+)*+=*"
)
_JSON_INSIDE = re.compile(r'[{\[]\s*\\*"')
_JSON_START = re.compile(r'\s*(?:\[\s*)*\{\s*"')
_OPENERS = frozenset('{["')
_LONGEST_REPR = 1 << 20

_decode = msgspec.json.Decoder().decode


def _builtin(value: Any) -> Any:
    """Stand in for what JSON lacks: NumPy's and pandas's values, pydantic's models, the rest."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "dtype") and value.dtype.kind == "M":
        return value.astype(str).tolist()
    return value.tolist() if hasattr(value, "tolist") else str(value)


_encode = msgspec.json.Encoder(enc_hook=_builtin).encode


def decode(data: str | bytes | memoryview) -> Any:
    """Parse JSON, with the NaN and the lone surrogates that Python's own writer lets through."""
    try:
        return _decode(data)
    except msgspec.DecodeError:
        text = data if isinstance(data, str) else str(data, "utf-8")
        return _decode(encode(json.loads(text, strict=False)))


def encode(value: Any) -> bytes:
    """Write any value as valid JSON."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False, default=_builtin)
        return _encode(json.loads(_SURROGATE.sub("\ufffd", text)))


def parsed(value: Any) -> Any:
    """Return what a JSON text holds, even if it was encoded twice, and anything else unchanged."""
    if type(value) is not str or value.lstrip()[:1] not in _OPENERS:
        return value
    try:
        inner = decode(value)
    except (ValueError, RecursionError):
        return value
    return parsed(inner) if type(inner) is str and inner[:1] != '"' else inner


def looks_like_json(text: str) -> bool:
    """Tell whether a text starts as JSON data does, even if a length limit cut it off."""
    return _JSON_START.match(text) is not None


def from_repr(value: Any) -> Any:
    """Return the list or dict behind a Python repr or a JSON text, and anything else unchanged."""
    value = parsed(value)
    if type(value) is not str or value[:1] not in ("{", "[") or len(value) > _LONGEST_REPR:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in somebody else's text
            return _decode(encode(ast.literal_eval(value)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def as_text(value: Any) -> str | None:
    """Return text as it is, nothing as None, and any other value as JSON."""
    if type(value) is str:
        return value or None
    return None if value is None else _encode(value).decode()


def readable(text: str) -> str:
    r"""Turn the ``\uXXXX`` escapes of JSON, at any depth of quoting, into their characters."""
    if "\\u" not in text or not (text.lstrip()[:1] in _OPENERS or _JSON_INSIDE.search(text)):
        return text
    text = _ESCAPE.sub(_unescape, text)
    if "\\\\u" not in text:
        return text
    try:
        return _encode(_readable_values(decode(text))).decode()
    except (ValueError, RecursionError):
        return text


def _unescape(match: re.Match[str]) -> str:
    return match[0] if match[0] == "\\\\" else str(decode(f'"{match[0]}"'))


def _readable_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _readable_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_readable_values(item) for item in value]
    return readable(value) if isinstance(value, str) else value


def without_media(text: str) -> str:
    """Replace each inline base64 file with a note of its size."""
    if not any(start in text for start in _MEDIA_STARTS):
        return text
    return _MEDIA.sub(lambda match: f"[inline file, {len(match[0]) * 3 // 4:,} bytes]", text)
