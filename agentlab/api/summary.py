"""What a load reports."""

import pandas as pd

from agentlab.schema import Rejected
from agentlab.store.writing import Loaded

_SHOWN = 10


def counted(number: int, noun: str) -> str:
    """Spell a count, as in 1 trace or 2,000 traces."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


class LoadSummary:
    """What one load added, skipped and refused.

    Attributes
    ----------
    traces, steps
        How many were added.
    duplicates
        Records (spans, or whole chat runs) that the workspace already had.
    forgotten
        Records that were left out because their traces have been erased.
    fragments
        Log records and patches, which show once the spans that they complete are loaded.
    rejected
        A table of the ``file``, ``line`` and ``reason`` of all that could not be loaded.
    """

    def __init__(self, loaded: Loaded) -> None:
        self.traces = loaded.traces
        self.steps = loaded.steps
        self.duplicates = loaded.duplicates
        self.forgotten = loaded.forgotten
        self.fragments = loaded.fragments
        order = {file: number for number, file in enumerate(loaded.files)}
        rows = sorted(loaded.rejected, key=lambda row: (order.get(row.file, 0), row.line or 0))
        self.rejected = pd.DataFrame(rows, columns=Rejected._fields).astype(
            {"file": "str", "line": "Int64", "reason": "str"}
        )

    def __repr__(self) -> str:
        return self.describe(_SHOWN)

    def describe(self, most: int) -> str:
        """Put the summary into words, with at most this many of the rejected lines."""
        others = {
            "log records or patches of spans": self.fragments,
            "already stored": self.duplicates,
            "erased earlier and left out": self.forgotten,
            "rejected": len(self.rejected),
        }
        counts = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
        lines = [f"Loaded {counted(self.traces, 'trace')} ({counted(self.steps, 'step')}){counts}."]
        for file, line, reason in self.rejected.head(most).itertuples(index=False):
            lines.append(f"  {file}{'' if pd.isna(line) else f', line {line}'}: {reason}")
        if len(self.rejected) > most:
            lines.append(f"  and {len(self.rejected) - most:,} more")
        return "\n".join(lines)
