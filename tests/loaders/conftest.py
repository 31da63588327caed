from dataclasses import dataclass

import pytest

from agentlab.loaders import read
from agentlab.loaders.redaction import Redactor
from agentlab.settings import Settings


@dataclass
class Loaded:
    rows: list
    messages: dict
    rejected: list

    @property
    def row(self):
        assert not self.rejected
        (row,) = self.rows
        return row

    def column(self, name):
        return [row[name] for row in self.rows]

    def prompt(self, row):
        return [(self.messages[key]["role"], self.messages[key]["text"]) for key in row["prompt"]]


@pytest.fixture(scope="session")
def loaded():
    """Read a source as the store would, and return its rows as dicts."""

    def load(source, *, redaction="off", key=b"key", **options):
        redactor = Redactor(key, Settings(redaction=redaction))
        batches = list(read(source, redactor=redactor, **options))
        for batch in batches:
            batch.spans.validate(full=True)
        return Loaded(
            [row for batch in batches for row in batch.spans.to_pylist(maps_as_pydicts="strict")],
            {row["message_id"]: row for batch in batches for row in batch.messages.to_pylist()},
            [item for batch in batches for item in batch.rejected],
        )

    return load
