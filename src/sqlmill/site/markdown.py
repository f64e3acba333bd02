"""Descriptions to HTML that cannot run as script."""

from __future__ import annotations

from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sqlmill.site.assets import Assets


class Rendered(NamedTuple):
    html: str
    text: str  # the words alone, for search and summaries


_ADDRESSES = {"image": "src", "link_open": "href"}


class Markdown:
    """Renders each distinct text of a package once, and remembers which images were asked for."""

    def __init__(self, assets: Assets) -> None:
        self._parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
        self._assets = assets
        self._done: dict[tuple[str, str], Rendered] = {}
        self.images: set[str] = set()

    def render(self, source: str | None, package: str) -> Rendered:
        if not source:
            return Rendered("", "")
        if (source, package) not in self._done:
            tokens = self._parser.parse(source)
            lines = []
            for token in tokens:
                # Table cells are aligned by a style attribute, which the page's policy forbids.
                if style := token.attrs.pop("style", None):
                    token.attrs["class"] = str(style).replace("text-align:", "align-")
                if token.children:
                    lines.append("".join(map(_words, token.children)))
                    for child in token.children:
                        if key := _ADDRESSES.get(child.type):
                            child.attrs[key] = self._assets.address_of(str(child.attrs[key]), package)
                    self.images.update(str(t.attrs["src"]) for t in token.children if t.type == "image")
            html = self._parser.renderer.render(tokens, self._parser.options, {})
            self._done[source, package] = Rendered(html, "\n".join(lines))
        return self._done[source, package]


def _words(token: Token) -> str:
    return " " if token.type in ("softbreak", "hardbreak") else token.content
