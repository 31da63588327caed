"""Reading the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n", re.S | re.M)


def blocks(page):
    """Return the language and the text of each code block."""
    return _BLOCK.findall(PAGES[page].read_text())


def prose(path):
    """Return a file's text without its code blocks."""
    return _BLOCK.sub("", path.read_text())


def rows(page, heading=""):
    """Return the cells of the table rows that begin with code, in a page or under a heading."""
    text = prose(PAGES[page])
    if heading:
        text = re.split(r"^## ", text.split(f"\n## {heading}\n")[1], flags=re.M)[0]
    lines = [line for line in text.splitlines() if re.match(r"\| [^|]*`", line)]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def names(page, heading=""):
    """Return the names in the first column of those rows."""
    return {name for row in rows(page, heading) for name in re.findall(r"`(.+?)`", row[0])}
