"""Redaction of texts and of whole Arrow tables."""

import hashlib
import re

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.settings import Settings

PSEUDONYM = r"([A-Z]+)_[a-z]{12}"
_EMAIL = r"[A-Za-z0-9._+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"


class Redactor:
    """Replaces personal data with pseudonyms that depend on the value and a secret key."""

    def __init__(self, key: bytes, settings: Settings) -> None:
        self._key = hashlib.blake2b(key).digest()
        self._on = settings.redaction != "off"
        self.seed = int.from_bytes(self._key[:8])

    def pseudonyms(self, value: str) -> list[str]:
        """Return every pseudonym that a whole value could have been stored as."""
        digest = hashlib.blake2b(value.lower().encode(), key=self._key).digest()
        return ["EMAIL_" + "".join(chr(97 + byte % 26) for byte in digest[:12])]

    def text(self, text: str) -> str:
        """Return a text with its personal data replaced."""
        return re.sub(_EMAIL, lambda m: self.pseudonyms(m[0])[0], text) if self._on else text

    def table(self, table: pa.Table) -> pa.Table:
        """Return a table with every text in it redacted."""
        for index, column in enumerate(table.columns):
            if column.type == pa.string() and pc.any(pc.match_substring(column, "@")).as_py():
                texts = [text and self.text(text) for text in column.to_pylist()]
                table = table.set_column(index, table.field(index), pa.array(texts, pa.string()))
        return table
