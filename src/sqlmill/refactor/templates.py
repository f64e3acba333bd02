"""What stands inside a template's Jinja tags: strings, `config()` arguments and the branches of conditions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlmill.file_changes import Edit, with_edits
from sqlmill.jinja.blocks import STRING, find_tags
from sqlmill.project.config_keys import KNOWN_CONFIGS

_PIECE = re.compile(
    rf"(?P<string>{STRING})(?P<colon>\s*:)?|(?P<name>\w+)\s*(?P<sign>=(?!=)|\()?|(?P<open>[(\[{{])|(?P<close>[)\]}}])",
    re.S,
)
Conditions = tuple[tuple[int, bool], ...]  # the outcomes given to some `if` and `elif` tags, by their order


class JinjaString(NamedTuple):
    """The offsets are those inside its quotes."""

    start: int
    end: int
    calls: tuple[str, ...]  # the functions that it is an argument of, outermost first
    config: str | None  # the config that it is a value of
    key: str | None  # the last key of a mapping before it, in that config
    is_key: bool


def is_comment(tag: re.Match[str]) -> bool:
    return tag[0].startswith("{#")


def code_tags(source: str) -> Iterator[re.Match[str]]:
    """Expressions and statements."""
    return (tag for tag in find_tags(source) if tag["tag"] or tag[0].startswith("{{"))


def only_sql(source: str) -> str:
    """Without tags, and without the comments and strings of SQL."""
    outside = with_edits(source, [Edit(*tag.span(), " ") for tag in find_tags(source)])
    return re.sub(r"--[^\n]*|/\*.*?\*/|'[^']*'", " ", outside, flags=re.S)


def strings_in(source: str) -> Iterator[JinjaString]:
    for tag in code_tags(source):
        brackets: list[str] = []  # for each that is open, the function that it calls, or nothing
        config = key = None
        for piece in _PIECE.finditer(source, tag.start() + 2, tag.end() - 2):
            in_config = brackets[:1] == ["config"]
            if piece["string"]:
                start, end = piece.start() + 1, piece.end("string") - 1
                if piece["colon"] and in_config and len(brackets) == 2 and source[start:end] in KNOWN_CONFIGS:
                    config, key = source[start:end], None
                elif piece["colon"]:
                    key = source[start:end]
                calls = tuple(filter(None, brackets))
                yield JinjaString(start, end, calls, config if in_config else None, key, bool(piece["colon"]))
            elif piece["open"] or piece["sign"] == "(":
                brackets.append(piece["name"] or "")
            elif piece["close"]:
                del brackets[-1:]
                key = None
            elif piece["sign"] and brackets == ["config"]:
                config, key = piece["name"], None


def _conditions(source: str) -> list[re.Match[str]]:
    return [tag for tag in find_tags(source) if tag["tag"] in ("if", "elif")]


def _condition(tag: re.Match[str]) -> str:
    return "".join(tag["rest"].rstrip("-+").split())


def conditions_to_reach(source: str, offset: int) -> Conditions:
    """The outcomes that lead to a place. A condition that is written again elsewhere gets the same there."""
    blocks: list[dict[str, bool]] = []
    for tag in find_tags(source):
        if tag.end() > offset:
            break
        if tag["tag"] in ("if", "for"):
            blocks.append({})
        elif tag["tag"] in ("endif", "endfor"):
            del blocks[-1:]
        if tag["tag"] in ("if", "elif", "else") and blocks:
            blocks[-1] = dict.fromkeys(blocks[-1], False) | ({_condition(tag): True} if tag["tag"] != "else" else {})
    wanted = {condition: outcome for block in blocks for condition, outcome in block.items()}
    written = enumerate(map(_condition, _conditions(source)))
    return tuple((number, wanted[condition]) for number, condition in written if condition in wanted)


def with_conditions(source: str, conditions: Conditions) -> str:
    tags = _conditions(source) if conditions else []
    edits = []
    for number, outcome in conditions:
        start, rest = tags[number].start("rest"), tags[number]["rest"].rstrip("-+")
        edits.append(Edit(start, start + len(rest), f" {outcome} " + "\n" * rest.count("\n")))
    return with_edits(source, edits)
