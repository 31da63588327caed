"""Widgets with no kernel: their answers go into the page, beside the same bundle."""

import base64
import hashlib
from html import escape
from importlib.resources import files

import msgspec

#: The class of a fragment. A page that has one needs the bundle.
EMBED = "agentlab-embed"

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; script-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
html {{ color-scheme: light dark; }}
body {{ margin: 8px; --al-height: calc(100vh - 16px); }}
</style>
</head>
<body>
{fragment}
<script type="module">{bundle}</script>
</body>
</html>
"""


def bundle() -> str:
    """Return the front end. As a page's ``<script type="module">``, it starts every fragment."""
    return files(__package__).joinpath("static/widgets.js").read_text("utf-8")


def fragment(start: object, answers: object) -> str:
    """Write a widget's data as HTML in which nothing runs."""
    data = (
        msgspec.json.encode({"start": start, "answers": answers}).decode().replace("<", r"\u003c")
    )
    return f'<div class="{EMBED}"><script type="application/json">{data}</script></div>'


def page(title: str, fragment: str) -> str:
    """Make a fragment a whole page, which may run the bundle and load nothing."""
    script = bundle()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _PAGE.format(digest=digest, title=escape(title), fragment=fragment, bundle=script)
