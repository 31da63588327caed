"""Progress bars, which appear only when a person is waiting."""

import sys
from typing import Any

from tqdm import tqdm


def progress(what: str, total: float | None, unit: str, **options: Any) -> "tqdm[Any]":
    """Make a bar that shows after two seconds in a terminal or a notebook, and never in a log."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=what, total=total, unit=unit, delay=2, leave=False, disable=not watched, **options
    )
