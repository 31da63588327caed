"""Small tools for the dicts that JSON decodes to."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

_pack = msgspec.msgpack.Encoder(order="sorted").encode


def first(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """Return the value of the first of these keys that has one."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def present(values: dict[str, Any]) -> dict[str, Any]:
    """Drop the entries that hold nothing, which would otherwise hide another name's value."""
    return {name: value for name, value in values.items() if value is not None and value != ""}


def flattened(
    value: Any, name: str = "", is_whole: Callable[[str, Any], bool] | None = None
) -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested maps, and of lists of maps, under dotted names."""
    if type(value) is dict:
        parts: Iterable[tuple[Any, Any]] = value.items()
    else:
        parts = enumerate(value) if type(value) is list and value and type(value[0]) is dict else ()
    if parts and not (is_whole and is_whole(name, value)):
        for key, item in parts:
            yield from flattened(item, f"{name}.{key}" if name else str(key), is_whole)
    elif value is not None:
        yield name, value


def digest(content: Any) -> int:
    """Hash plain values, whatever the order of their keys, to a signed 64-bit number."""
    try:
        packed = _pack(content)
    except OverflowError:  # MessagePack has no integers beyond 64 bits
        packed = msgspec.json.encode(content, order="sorted")
    return xxh3_64_intdigest(packed) - (1 << 63)
