"""Carrying out fixes on a file's text. Every character that a fix does not name stays as it is."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from itertools import takewhile

from sqlmill.workspace.diagnostics import Diagnostic, Fix


def edited(text: str, slips: Iterable[Diagnostic]) -> tuple[str, list[Diagnostic]]:
    """The new text, and the slips that it mends. One in a layout that its edit does not suit is left."""
    lines, mended = io.StringIO(text).readlines(), []
    # From the end, so that no edit moves the place of the next.
    for slip in sorted(slips, key=lambda slip: (slip.line or 0, slip.column or 0), reverse=True):
        if slip.fix and slip.line and slip.line <= len(lines):
            edit = {"rename": _rename, "remove": _remove, "move under config": _move}[slip.fix.action]
            if edit(lines, slip.line - 1, (slip.column or 1) - 1, slip.fix):
                mended.append(slip)
    return "".join(lines), mended


def _rename(lines: list[str], row: int, column: int, fix: Fix) -> bool:
    line = lines[row]
    found = re.compile(rf"(?<![\w-]){re.escape(fix.word)}(?![\w-])").search(line, column)
    if not found or re.search(r"\s#", line[column : found.start()]):
        return False
    lines[row] = line[: found.start()] + fix.new_word + line[found.end() :]
    return True


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_blank(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _end_of_key(lines: list[str], row: int, column: int, word: str) -> int | None:
    """The row after a key and its value, if the key starts its line and shares it with no other."""
    line = lines[row]
    is_in_braces = line.partition(" #")[0].rstrip().endswith(",") or line.count("}") > line.count("{")
    if is_in_braces or not re.match(rf" {{{column}}}{re.escape(word)}:", line):
        return None
    below = takewhile(
        lambda line: _is_blank(line) or _indent(line) > column or line[column:].startswith("- "), lines[row + 1 :]
    )
    return row + 1 + max((index for index, line in enumerate(below, 1) if not _is_blank(line)), default=0)


def _remove(lines: list[str], row: int, column: int, fix: Fix) -> bool:
    end = _end_of_key(lines, row, column, fix.word)
    if end is None or any(re.search(r"(?:^|\s)[#&]", line) for line in lines[row:end]):  # a comment or an anchor
        return False
    del lines[row:end]
    return True


def _move(lines: list[str], row: int, column: int, fix: Fix) -> bool:
    """Its entry has no `config`, or one that an earlier move has just made."""
    end = _end_of_key(lines, row, column, fix.word)
    if end is None:
        return False
    heading = " " * column + "config:\n"
    moved = ["  " + line if line.strip() else line for line in lines[row:end]]
    entry = list(takewhile(lambda line: _is_blank(line) or _indent(line) >= column, lines[end:]))
    if heading in entry:
        at = end + entry.index(heading)
        lines[row : at + 1] = [*lines[end:at], heading, *moved]
    else:
        lines[row:end] = [heading, *moved]
    return True
