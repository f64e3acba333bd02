"""Descriptions to HTML that cannot run as script."""

from __future__ import annotations

from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token


class Rendered(NamedTuple):
    html: str
    text: str  # the words alone, for search and summaries


class Markdown:
    """Renders each distinct text once, and remembers which images were asked for."""

    def __init__(self) -> None:
        self._parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
        self._done = {"": Rendered("", "")}
        self.images: set[str] = set()

    def render(self, source: str | None) -> Rendered:
        source = source or ""
        if source not in self._done:
            tokens = self._parser.parse(source)
            lines = []
            for token in tokens:
                # Table cells are aligned by a style attribute, which the page's policy forbids.
                if style := token.attrs.pop("style", None):
                    token.attrs["class"] = str(style).replace("text-align:", "align-")
                if token.children:
                    lines.append("".join(map(_words, token.children)))
                    self.images.update(str(t.attrs["src"]) for t in token.children if t.type == "image")
            html = self._parser.renderer.render(tokens, self._parser.options, {})
            self._done[source] = Rendered(html, "\n".join(lines))
        return self._done[source]


def _words(token: Token) -> str:
    return " " if token.type in ("softbreak", "hardbreak") else token.content
