"""Where a file's table starts, what separates its cells and what its columns are called."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple, TextIO

from sqlmill.errors import DataError

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEAD_LINES = 60
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]+')
_FIGURE = re.compile(r"\s*[-+]?\d[-+\d.,:/ TZ]*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above: int = 0  # before the header
    has_title: bool = False


class _Row(NamedTuple):
    lines_above: int
    cells: list[str]
    filled: int
    after_gap: bool


class _Reading(NamedTuple):
    fit: tuple[bool, float, int]  # greater is likelier: splits at all, share of rows that fit, columns
    layout: Layout


def find_layout(file: TextIO, delimiter: str | None) -> Layout:
    head = list(islice(file, _HEAD_LINES))
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head[0] = "\n"
        delimiter = delimiter or hint[1]
    if delimiter is not None:
        if len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise DataError(f"The delimiter must be one character, not a quote or line break; it is {delimiter!r}.")
        return _read_head(head, delimiter).layout
    readings = [_read_head(head, each) for each in DELIMITERS]
    best, second, *_ = sorted(readings, key=lambda reading: reading.fit, reverse=True)
    if not best.fit[0]:
        return readings[0].layout
    if best.fit == second.fit:
        raise DataError(
            f"Both {DELIMITERS[best.layout.delimiter]} and {DELIMITERS[second.layout.delimiter]} could "
            "separate the columns. Set the seed's `delimiter` config.",
            line=best.layout.lines_above + 1,
        )
    return best.layout


def _read_head(head: list[str], delimiter: str) -> _Reading:
    rows = _filled_rows(head, delimiter)
    if not rows:
        return _Reading((False, 0, 0), Layout(delimiter))
    start = _header_index(rows)
    header = rows[start]
    widths = [len(row.cells) for row in rows[start:]]
    fit = (widths[0] > 1, widths.count(widths[0]) / len(widths), widths[0])
    return _Reading(fit, Layout(delimiter, header.lines_above, has_title=start > 0))


def _filled_rows(head: list[str], delimiter: str) -> list[_Row]:
    rows: list[_Row] = []
    records, lines_above, after_gap = csv.reader(head, delimiter=delimiter), 0, False
    try:
        for cells in records:
            if filled := sum(1 for cell in cells if cell.strip()):
                rows.append(_Row(lines_above, cells, filled, after_gap))
            lines_above, after_gap = records.line_num, not filled
    except csv.Error:
        pass  # the full read meets the same fault, and reports it with its line
    return rows


def _header_index(rows: list[_Row]) -> int:
    """Skipping a true header would lose data, so a title needs evidence besides being narrow."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    full = (at for at, row in enumerate(rows) if len(row.cells) >= width and row.filled > max(1, width / 2))
    index = next(full, 0)
    title, header, body = rows[:index], rows[index], rows[index + 1 :]
    if not title or any(_FIGURE.fullmatch(cell) for cell in header.cells):
        return 0
    if header.after_gap:
        return index
    if any(not row.cells[0].strip() or row.filled == len(row.cells) > 1 for row in title):
        return 0
    first = title[0]
    padded_phrase = first.filled == 1 and len(first.cells) == width and " " in first.cells[0].strip()
    columns = zip(*(row.cells for row in body), strict=False)
    heads_figures = any(any(cells) and all(map(_FIGURE.fullmatch, filter(None, cells))) for cells in columns)
    return index if padded_phrase or heads_figures else 0


def column_names(header: list[str]) -> list[str]:
    """dbt's names: a blank one is its position's letter, and a repeated one is numbered."""
    written = {cell.strip() for cell in header}
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = base = cell.strip() or chr(ord("a") + position % 26) * (position // 26 + 1)
        numbers = count(2)
        while name in names or (name != cell.strip() and name in written):
            name = f"{base}_{next(numbers)}"
        names[name] = None
    return list(names)
