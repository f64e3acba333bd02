"""Assembles styles, scripts and data into one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import gzip
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable

import msgspec

WEB = files("sqlmill.site") / "web"

# What any page of ours starts from: the look, DOM helpers, the highlighter and the graph.
SHARED = [
    WEB / "shared" / name
    for name in (
        "theme.css",
        "components.css",
        "text.css",
        "graph.css",
        "dom.js",
        "icons.js",
        "format.js",
        "theme.js",
        "components.js",
        "highlight.js",
        "layout.js",
        "viewport.js",
        "graph.js",
    )
]


def assemble_page(
    title: str, parts: Sequence[Traversable], data: Mapping[str, object], *, linked_images: bool = False
) -> str:
    """One page from `.css` and `.js` parts. The scripts share one scope and run in the order given.

    A script gets each value of `data` with `await readData(name)`. Nothing else can run, and nothing
    can be fetched except, with `linked_images`, images from beside the page or over HTTPS.
    """
    style, script = (
        "\n".join(part.read_text(encoding="utf-8") for part in parts if part.name.endswith(suffix))
        for suffix in (".css", ".js")
    )
    policy = (
        "default-src 'none'",
        f"script-src {_fingerprint(script)}",
        f"style-src {_fingerprint(style)}",
        "img-src 'self' https: data:" if linked_images else "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types markdown",
    )
    icon = base64.b64encode((WEB / "shared" / "logo.svg").read_bytes()).decode()
    blocks = "\n".join(
        f'<script type="application/octet-stream" id="data-{html.escape(name)}">{_pack(value)}</script>'
        for name, value in data.items()
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{"; ".join(policy)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta name="generator" content="sqlmill">
<title>{html.escape(title)}</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
{blocks}
<script type="module">{script}</script>
</body>
</html>
"""


def _fingerprint(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _pack(value: object) -> str:
    """Compressed, a large project stays a small file; in base64, no user's text can end the element."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=5, mtime=0)).decode()
