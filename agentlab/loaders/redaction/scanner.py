"""Redaction of one text at a time, and the fast search for the texts that need it."""

import pkgutil
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import re2  # type: ignore[import-untyped]

from agentlab.errors import AgentlabError
from agentlab.loaders.redaction import echoes, patterns
from agentlab.loaders.redaction.fields import FieldReader
from agentlab.loaders.redaction.keys import Keys
from agentlab.loaders.redaction.pseudonyms import KINDS, SUFFIX, pseudonym
from agentlab.loaders.redaction.view import DISGUISED, Found, Swap, View
from agentlab.settings import Settings

_FINDERS = list(patterns.FINDERS.values())
# A block of a long text is read with its surroundings: enough for a cue and for a private key.
_BEFORE, _BLOCK, _AFTER = 256, 1 << 16, 1 << 14
_SUFFIX = re.compile(SUFFIX)
_UNQUOTED = re.compile(r'[^"\\]+')
_RECOGNISED = {
    **{kind: kind for kind in KINDS},
    **dict.fromkeys(("PERSON", "PER"), "NAME"),
    **dict.fromkeys(("LOCATION", "LOC"), "ADDRESS"),
    "EMAIL_ADDRESS": "EMAIL",
    "PHONE_NUMBER": "PHONE",
    "CREDIT_CARD": "CARD",
}


class Redacted(NamedTuple):
    """What to replace in a text, and the values to look for in the rest of its trace."""

    swaps: list[Swap]
    known: echoes.Known


class Scanner:
    """Finds personal data and replaces it."""

    def __init__(self, key: bytes, settings: Settings) -> None:
        self.keys = Keys(settings.redact_fields)
        self.pseudonym = lru_cache(maxsize=1 << 14)(partial(pseudonym, key))
        self._recogniser_name = settings.recogniser
        self._recogniser = _import(settings.recogniser) if settings.recogniser else None
        self._field_hint = f"{self.keys.hint}|{self.keys.value_hint}"
        self._any_hint = "|".join([*patterns.FINDERS, self._field_hint])

    def hinted(self, texts: pa.Array, *, ids: bool) -> list[int]:
        """Return the indices of the texts that may hold something. None of them may be null."""
        if self._recogniser and not ids:
            return list(range(len(texts)))
        search = _compile(patterns.ID_HINT if ids else self._any_hint, DISGUISED).search
        # One search runs across many texts. The line break keeps their words apart.
        lines = pc.binary_join_element_wise("", texts.cast(pa.string()), "\n")
        starts = memoryview(lines.buffers()[1]).cast("i")[: len(lines) + 1]
        data = memoryview(lines.buffers()[2])[: starts[-1]]
        found, following = [], 0
        while match := search(data, starts[following]):
            following = bisect_right(starts, match.start())
            found.append(following - 1)
        return found

    def redact(self, text: str, field: str = "", sort: str | None = None) -> Redacted:
        """Redact a text, which may be the value of a field of a given sort."""
        view = View(text)
        found, has_fields = self._shapes(view.text)
        sorts: dict[Found, str] = {}
        if field:
            sorts.update(FieldReader(view.text, self.keys).whole(field, sort))
        if has_fields:
            hints = _compile(self._field_hint).finditer(view.text)
            sorts.update(FieldReader(view.text, self.keys).read(hints))
        # Shapes come first, so that a value has the same kind in a field as in a sentence.
        spans = _disjoint(view.text, [*found, *sorts, *self._recognise(view.text)])
        known: echoes.Known = {}
        for span in sorts.keys() & set(spans).difference(found):
            known |= echoes.learn(view.text[span.start : span.end], span.kind, sorts[span])
        return Redacted(self._replace(view, spans), known)

    def redact_id(self, text: str) -> Redacted:
        """Redact only the e-mail addresses and international phone numbers in a text."""
        view = View(text)
        return Redacted(self._replace(view, _disjoint(view.text, patterns.in_ids(view.text))), {})

    def redact_known(self, text: str, known: echoes.Known) -> list[Swap]:
        """Replace the values that fields elsewhere have shown to be personal."""
        if not echoes.may_occur(text, known):
            return []
        view = View(text)
        return self._replace(view, _disjoint(view.text, echoes.find(view.text, known)))

    def _shapes(self, text: str) -> tuple[list[Found], bool]:
        """Run each finder on the blocks that hint at it, and tell whether any hints at fields."""
        found, has_fields = [], False
        for block in range(0, len(text), _BLOCK):
            offset = max(0, block - _BEFORE)
            part = text[offset : block + _BLOCK + _AFTER]
            for n in sorted(_hint_set(self._field_hint).Match(part) or ()):
                if n == len(_FINDERS):
                    has_fields = True
                    continue
                found += [
                    Found(offset + start, offset + end, kind)
                    for start, end, kind in _FINDERS[n](part)
                    if block <= offset + start < block + _BLOCK
                ]
        return found, has_fields

    def _replace(self, view: View, spans: list[Found]) -> list[Swap]:
        words = (self.pseudonym(kind, view.text[start:end]) for start, end, kind in spans)
        return view.swaps(spans, words)

    def _recognise(self, text: str) -> Iterator[Found]:
        if not self._recogniser or not text:
            return
        try:
            for start, end, label in self._recogniser(text):
                if not 0 <= start <= end <= len(text):
                    raise IndexError
                kind = _RECOGNISED.get(str(label).upper(), "PRIVATE")
                # Quotes and escapes stay, so that JSON remains valid.
                yield from (Found(*m.span(), kind) for m in _UNQUOTED.finditer(text, start, end))
        except Exception as error:
            # The error's own message may quote the text, so only its type is passed on.
            raise RecogniserError(
                f"The recogniser {self._recogniser_name!r} failed with {type(error).__name__}, so "
                "the load was stopped. It must take a text and return (start, end, kind) for each "
                "piece of personal data, with both positions inside the text."
            ) from error


class RecogniserError(AgentlabError):
    """The user's recogniser failed, so a text cannot be trusted to be redacted."""


def _import(name: str) -> Callable[[str], Iterable[tuple[int, int, str]]]:
    try:
        function: Callable[[str], Iterable[tuple[int, int, str]]] = pkgutil.resolve_name(name)
    except Exception as error:
        raise AgentlabError(
            f"The recogniser {name!r} cannot be imported ({type(error).__name__}: {error}). Give "
            'it as "module:function", with the module in a file on Python\'s path.'
        ) from error
    if not callable(function):
        raise AgentlabError(f'The recogniser {name!r} is no function. Give "module:function".')
    return function


def _disjoint(text: str, spans: Iterable[Found]) -> list[Found]:
    """Order spans, trim their overlaps, and leave out those that touch a pseudonym."""
    result, done = [], 0
    for start, end, kind in sorted(spans, key=lambda span: (span.start, -span.end)):
        start = max(start, done)
        if start < end and not _touches_pseudonym(text, start, end):
            result.append(Found(start, end, kind))
            done = end
    return result


def _touches_pseudonym(text: str, start: int, end: int) -> bool:
    for suffix in _SUFFIX.finditer(text, max(0, start - 13), end + 21):
        for kind in KINDS:
            if text.endswith(kind, 0, suffix.start()) and suffix.start() - len(kind) < end:
                return True
    return False


def _options() -> Any:
    options = re2.Options()
    options.never_capture = True
    options.max_mem = 64 << 20  # with less, the automaton is thrown away and rebuilt as it runs
    return options


@lru_cache(maxsize=16)
def _compile(*alternatives: str) -> Any:
    return re2.compile("|".join(alternatives), _options())


@lru_cache(maxsize=4)
def _hint_set(field_hint: str) -> Any:
    hints = re2.Set.SearchSet(_options())
    for hint in [*patterns.FINDERS, field_hint]:
        hints.Add(hint)
    hints.Compile()
    return hints
