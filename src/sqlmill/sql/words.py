"""A statement as words, and the dotted names among them."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token, TokenType

_PART = re.compile(r'"(?:[^"]|"")+"|`[^`]+`|[\w$]+(?:-\w+)*')  # a BigQuery project's name may have dashes
NAME = re.compile(rf"(?:{_PART.pattern})(?:\s*\.\s*(?:{_PART.pattern}))*")


class Part(NamedTuple):
    text: str
    is_quoted: bool


Name = tuple[Part, ...]


def parse_name(text: str) -> Name:
    parts: list[Part] = []
    for part in _PART.findall(text):
        if part[0] == "`":  # one pair may go around a whole name
            parts += [Part(inner, True) for inner in part[1:-1].split(".")]
        else:
            parts.append(Part(part[1:-1].replace('""', '"'), True) if part[0] == '"' else Part(part, False))
    return tuple(parts)


@cache
def _quoted_types() -> tuple[frozenset[TokenType], frozenset[TokenType]]:
    """Those of strings, and those together with a quoted name's."""
    from sqlglot.tokenizer_core import TokenType

    strings = frozenset(kind for kind in TokenType if "STRING" in kind.name)
    return strings, strings | {TokenType.IDENTIFIER}


class Words(list[str]):
    """One statement, in lower case. A quoted name or a string is "", since it is never a keyword."""

    def __init__(self, script: str, tokens: list[Token]) -> None:
        self._script, self._tokens = script, tokens
        strings, quoted = _quoted_types()
        self.strings = {index: token.text for index, token in enumerate(tokens) if token.token_type in strings}
        super().__init__(["" if token.token_type in quoted else token.text.lower() for token in tokens])

    def at(self, index: int) -> str | None:
        return self[index] if 0 <= index < len(self) else None

    def skip(self, index: int, words: frozenset[str]) -> int:
        """The first place from here on that holds none of the words, unless as the start of a dotted name."""
        while self.at(index) in words and self.at(index + 1) != ".":
            index += 1
        return index

    def name(self, index: int) -> tuple[Name, int]:
        """The name that starts here, which is empty if none does, and the place after it."""
        if self[index : index + 2] == ["identifier", "("] and index + 2 in self.strings:
            return parse_name(self.strings[index + 2]), index + 4
        if index in self.strings:
            return parse_name(self.strings[index]), index + 1
        if index >= len(self) or not (found := NAME.match(self._script, self._tokens[index].start)):
            return (), index
        while index < len(self) and self._tokens[index].start < found.end():
            index += 1
        return parse_name(found[0]), index

    def names(self, index: int) -> list[Name]:
        """Those of a list with commas."""
        name, end = self.name(self.skip(index, frozenset({"only"})))
        return [name, *self.names(end + 1)] if self.at(end) == "," else [name]
