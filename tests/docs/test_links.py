import re
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2].resolve()
MANUAL = sorted(ROOT.glob("docs/**/*.md"))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for token in tokens(page):
        for child in token.children or []:
            address = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "")
            if not address.scheme and (address.path or address.fragment):
                yield (page.parent / address.path).resolve() if address.path else page, address.fragment


def anchors(page):
    """As GitHub makes them from headings."""
    headings = [tokens(page)[at + 1] for at, token in enumerate(tokens(page)) if token.type == "heading_open"]
    texts = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")) + MANUAL, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file
