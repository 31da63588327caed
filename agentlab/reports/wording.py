"""Numbers as a report spells them, in any language."""

import math
import re

from agentlab.loaders.redaction import PSEUDONYM

#: What a run that counts against the agent is called, by the source of that judgement.
FAILED = {"label": "failed", "rule": "flagged", "model": "flagged"}


def percent(share: float) -> str:
    """Round a share, but never to 0% or 100% unless it is."""
    share = round(share, 9)
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    places = int(0 < share < 0.095 or 0.99 < share < 1)
    return f"{share + 1e-12:.{places}%}"  # halves go up, as they do in the widgets


def number(value: float) -> str:
    """Spell a number to three figures, or whole."""
    if abs(value) >= 100 or not value:
        return f"{value:,.0f}"
    return f"{value:.{min(8, 2 - math.floor(math.log10(abs(value))))}f}".rstrip("0").rstrip(".")


def dollars(amount: float) -> str:
    """Spell a sum of money."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${number(float(f'{amount:.2g}'))}"


def duration(milliseconds: float) -> str:
    """Spell a length of time."""
    if milliseconds < 999.5:
        return f"{number(milliseconds)} ms"
    return f"{number(milliseconds / 1000)} s"


#: How to spell an amount, by a metric's unit.
UNITS = {"share": percent, "score": number, "count": number, "ms": duration, "dollars": dollars}


def skimmed(text: str) -> str:
    """Make trace text easy to skim: short pseudonyms, and no bold marks."""
    text = re.sub(PSEUDONYM, lambda m: f"[{m[1].lower()} {m[0][-3:]}]", text.strip())
    return re.sub(r"\*\*([^*\n]{1,200})\*\*", r"\1", text)
