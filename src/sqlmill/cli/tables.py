"""Rows as text that fits a terminal."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress

from sqlmill.graph.results import Rows

# Row values and names must not be able to move the cursor or change the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FRAME = len(" | ")  # what a column needs besides its values. A line needs one more place.
_SHORTEST_CUT = 8

Column = list[str]  # its name, and then its values


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def terminal_width() -> int | None:
    """None if the output goes to a file or a pipe, where lines may be of any length."""
    with suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    return None


def table(rows: Rows, width: int | None = None, most_per_cell: int | None = None) -> str:
    """Every column is shown. Those that do not fit in `width` go on in further tables, with numbered rows."""
    columns = [_cut(list(map(_cell, values)), most_per_cell) for values in zip(rows.columns, *rows.rows, strict=True)]
    if width is None or _line_width(columns) <= width:
        return _drawn(columns)
    numbers = ["#", *(str(number + 1) for number in range(len(rows.rows)))]
    room = max(width - _line_width([numbers]) - _FRAME, _SHORTEST_CUT)
    parts = [[numbers]]
    for column in (_cut(column, room) for column in columns):
        if len(parts[-1]) > 1 and _line_width([*parts[-1], column]) > width:
            parts.append([numbers])
        parts[-1].append(column)
    return "\n\n".join(map(_drawn, parts))


def _cell(value: object) -> str:
    return "null" if value is None else printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")


def _places(text: str) -> int:
    """A Chinese character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cut(column: Column, most: int | None) -> Column:
    def cut(text: str, most: int) -> str:
        from rich.cells import set_cell_size

        return f"{set_cell_size(text, most - 1)}…"

    return [cut(text, most) if most and _places(text) > most else text for text in column]


def _line_width(columns: list[Column]) -> int:
    return 1 + sum(max(map(_places, column)) + _FRAME for column in columns)


def _drawn(columns: list[Column]) -> str:
    def padded(column: Column) -> Column:
        width = max(map(_places, column))
        name, *values = (text + " " * (width - _places(text)) for text in column)
        return [name, "-" * width, *values]

    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*map(padded, columns), strict=True))
