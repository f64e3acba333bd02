"""Finds `{% macro %}` and similar blocks in a file without parsing its Jinja."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlmill.errors import TemplateError

STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# Comments, raw blocks and expressions are matched only to be stepped over.
_TOKEN = re.compile(
    r"\{(?:#.*?(?:#\}|\Z)"
    r"|%[-+]?\s*raw\s*[-+]?%\}.*?(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z)"
    rf"""|\{{(?:[^'"}}]++|{STRING}|\}}(?!\}}))*+\}}\}}"""
    rf"""|%[-+]?\s*(?P<tag>\w+)(?P<rest>(?:[^'"%]++|{STRING}|%(?!\}}))*+)%\}})""",
    re.S,
)


class Block(NamedTuple):
    kind: str
    name: str
    after_name: str  # the rest of the opening tag, with its whitespace sign
    body: str
    closing: str  # the closing tag
    text: str
    line: int

    @property
    def trimmed_body(self) -> str:
        body = self.body.lstrip() if self.after_name.endswith("-") else self.body
        return body.rstrip() if self.closing.startswith("{%-") else body


def find_tags(source: str) -> Iterator[re.Match[str]]:
    """Each expression, comment, raw block and statement. Only a statement has the groups `tag` and `rest`."""
    return _TOKEN.finditer(source)


def _with_trimmed_space(source: str, opening: re.Match[str], closing: re.Match[str]) -> str:
    """A block's text as dbt records it, with the white space around it that its tags trim."""
    start, end = opening.start(), closing.end()
    while opening[0].startswith("{%-") and start and source[start - 1].isspace():
        start -= 1
    while closing[0].endswith("-%}") and source[end : end + 1].isspace():
        end += 1
    # dbt trims the file first, and the tag before may have taken the space between the two.
    start = opening.start() if not start or source.endswith("-%}", 0, start) else start
    return source[start : closing.end() if end == len(source) else end]


def find_blocks(source: str, kinds: Collection[str], path: str) -> Iterator[Block]:
    opening: re.Match[str] | None = None
    depth, line, counted_to = 0, 1, 0
    for token in _TOKEN.finditer(source):
        tag = token["tag"]
        if opening is None:
            if tag in kinds:
                line += source.count("\n", counted_to, token.start())
                opening, depth, counted_to = token, 1, token.start()
        elif tag == opening["tag"]:
            depth += 1
        elif tag and tag == "end" + opening["tag"] and not (depth := depth - 1):
            name = re.match(r"\s*(\w+)", opening["rest"])
            if name is None:
                raise TemplateError(f"This {opening['tag']} block needs a name.", path, line)
            body, text = source[opening.end() : token.start()], _with_trimmed_space(source, opening, token)
            yield Block(opening["tag"], name[1], opening["rest"][name.end() :], body, token[0], text, line)
            opening = None
    if opening is not None:
        kind = opening["tag"]
        raise TemplateError(f"This {kind} block is never closed with {{% end{kind} %}}.", path, line)
