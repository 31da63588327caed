"""Progress bars, which appear only when a person is waiting."""

import sys
from typing import Any

from tqdm import tqdm


def progress(what: str, total: float | None, unit: str, **options: Any) -> "tqdm[Any]":
    """Make a bar that shows after two seconds in a terminal or a notebook, and never in a log."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    watched = sys.stderr.isatty() or shell is not None
    return tqdm(
        desc=what, total=total, unit=unit, delay=2, leave=False, disable=not watched, **options
    )
