"""All dialects as one table, compiled once for each distinct list of attribute names."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from agentlab.loaders.dialects.base import FIELDS, Dialect, Fields

_Values = list[Any]
_Tree = dict[str, Any]  # a leaf is the position of an attribute
#: Fields that stay among the attributes too, since no column holds all that they say.
_PARTLY_READ = ("metadata", "parameters")
_LISTS = ("input_messages", "output_messages", "tools", "documents")
#: Fields whose names may hold different things, so that those which lose are kept.
_IDS = ("conversation_id", "user_id", "version")
#: A level that only labels a list's items, as in ``llm.input_messages.0.message.role``.
_ITEM_LABELS = {"message", "message_content", "tool_call", "tool", "document"}


class Plan(NamedTuple):
    """How to read spans that have one list of attribute names."""

    pick: Callable[[_Values], tuple[Any, ...]]
    gather: list[Callable[[_Values], Any]]
    kept: list[str]  # to store as attributes
    own: list[str]  # those of them that the app chose

    def fields(self, attributes: dict[str, Any]) -> Fields:
        """Sort a span's attributes by their meaning."""
        values = [*attributes.values(), None]
        for gather in self.gather:
            values.append(gather(values))
        return Fields(*self.pick(values))


class Vocabulary:
    """Looks attribute names up in dialects, of which the earlier wins."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.kinds = {
            word.lower(): kind for dialect in dialects[::-1] for word, kind in dialect.kinds.items()
        }
        self.plumbing = tuple(start for dialect in dialects for start in dialect.plumbing)
        self._meanings: dict[str, tuple[int, str | None]] = {}
        for rank, (name, field) in enumerate(_entries(dialects)):
            self._meanings.setdefault(name, (rank, field))
        self._stems = tuple(name[:-1] for name in self._meanings if name.endswith("*"))
        self.plan = lru_cache(maxsize=1024)(self._compile)

    def _compile(self, names: tuple[str, ...]) -> Plan:
        entries: dict[str, int | _Tree] = {}
        kept = []
        for position, name in enumerate(names):
            if name in self._meanings and not name.endswith("*"):
                entries[entry := name] = position
            elif name.startswith(self._stems) and (stem := self._stem(name)):
                tree = entries.setdefault(entry := stem + "*", {})
                _plant(tree, name[len(stem) :].split("."), position)
            else:
                kept.append(name)
                continue
            if self._meanings[entry][1] in _PARTLY_READ:
                kept.append(name)
        ranked = sorted(entries, key=lambda name: self._meanings[name][0])
        own = [name for name in kept if not name.startswith((*self.plumbing, *self._stems))]
        own = [name for name in own if name not in self._meanings]
        for field in _IDS:
            kept += [name for name in ranked if self._meanings[name][1] == field and name in names][
                1:
            ]
        return Plan(*self._pickers({name: entries[name] for name in ranked}, len(names)), kept, own)

    def _stem(self, name: str) -> str | None:
        """Below a list's name only numbers belong to it: ``gen_ai.prompt.name`` is no message."""
        stem = next(stem for stem in self._stems if name.startswith(stem))
        is_list = self._meanings[stem + "*"][1] in _LISTS
        return None if is_list and not name[len(stem) :][:1].isdecimal() else stem

    def _pickers(
        self, entries: dict[str, int | _Tree], size: int
    ) -> tuple[Callable[[_Values], tuple[Any, ...]], list[Callable[[_Values], Any]]]:
        """After the attributes' own values come a None, for absent fields, and what is gathered."""
        positions: dict[str, int] = {}
        gather = []
        for name, entry in entries.items():
            field = self._meanings[name][1]
            if field is None or field in positions:
                continue
            if isinstance(entry, dict):
                gather.append(_builder(entry))
                entry = size + len(gather)
            positions[field] = entry
        return itemgetter(*(positions.get(field, size) for field in FIELDS)), gather


def _entries(dialects: Sequence[Dialect]) -> Iterable[tuple[str, str | None]]:
    for dialect in dialects:
        for field, names in dialect.attributes.items():
            yield from ((name, field) for name in ([names] if isinstance(names, str) else names))
        yield from ((name, None) for name in dialect.ignored)


def _plant(tree: Any, path: list[str], position: int) -> None:
    for part in path[:-1]:
        tree = tree.setdefault(part, {})
        if not isinstance(tree, dict):  # a value under the shorter name holds the same
            return
    tree[path[-1]] = position


def _builder(tree: int | _Tree) -> Callable[[_Values], Any]:
    if isinstance(tree, int):
        return itemgetter(tree)
    if numbers := sorted(filter(str.isdecimal, tree), key=int):
        items = [_builder(_unlabelled(tree[number])) for number in numbers]
        return lambda values: [item(values) for item in items]
    parts = [(key, _builder(part)) for key, part in tree.items()]
    return lambda values: {key: part(values) for key, part in parts}


def _unlabelled(item: int | _Tree) -> Any:
    if isinstance(item, dict) and len(item) == 1 and item.keys() <= _ITEM_LABELS:
        return next(iter(item.values()))
    return item
