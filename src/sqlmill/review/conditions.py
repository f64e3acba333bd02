"""The parts of a template that a condition guards, for where no render shows what they do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

LATER_RUNS = r"\bis_incremental\b"
OTHER_TARGETS = r"\btarget\.(name|target_name|profile_name|schema|database|dbname)\b|\benv_var\b"
_TAG = re.compile(r"\{#.*?#\}|\{[{%][-+]?\s*(\w*).*?[}%]\}", re.S)
_NAMED = re.compile(r"\{%[-+]?\s*(?:set|macro)\s+(\w+)")


def guarded_by(pattern: str, texts: Sequence[str]) -> list[str]:
    """Each tag that reads what the pattern matches, and each whole `if` block whose conditions do.

    `texts` are a node's template and its macros. A variable or a macro that reads it counts as it.
    """
    readers = [text for text in texts[1:] if re.search(pattern, text)]
    readers += [tag[0] for text in texts for tag in _TAG.finditer(text) if re.search(pattern, tag[0])]
    names = [rf"\b{found[1]}\b" for text in readers if (found := _NAMED.match(text.lstrip()))]
    wanted = re.compile("|".join([pattern, *names]))
    return [part for text in texts for part in _parts(wanted, text)]


def _parts(wanted: re.Pattern[str], text: str) -> Iterator[str]:
    open_blocks: list[tuple[int, bool]] = []  # where each starts, and whether it is guarded
    for tag in _TAG.finditer(text):
        word, is_wanted = tag[1], tag[1] is not None and bool(wanted.search(tag[0]))
        if word == "if":
            open_blocks.append((tag.start(), is_wanted))
        elif word == "elif" and open_blocks:
            open_blocks[-1] = open_blocks[-1][0], open_blocks[-1][1] or is_wanted
        elif word == "endif" and open_blocks:
            start, is_guarded = open_blocks.pop()
            if is_guarded:
                yield text[start : tag.end()]
        elif is_wanted:
            yield tag[0]
