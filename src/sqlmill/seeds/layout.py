"""Where a file's table starts, what separates its cells and what its columns are called."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple, TextIO

from sqlmill.errors import DataError, closest
from sqlmill.seeds.header import Row, header_index

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEAD_LINES = 60
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]+')


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above: int = 0  # before the header
    has_title: bool = False
    first_rows: Sequence[Row] = ()  # from the header on, without the blank ones


class _Split(NamedTuple):
    fit: tuple[bool, float, int]  # greater is likelier: splits at all, share of rows that fit, columns
    layout: Layout


def find_layout(file: TextIO, delimiter: str | None) -> Layout:
    head = list(islice(file, _HEAD_LINES))
    if head and head[0].startswith("```"):
        raise DataError("Remove the ``` of Markdown, here and at the end of the file.", line=1)
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head[0] = "\n"
        delimiter = delimiter or hint[1]
    if delimiter is not None:
        if len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise DataError(f"The delimiter must be one character, not a quote or line break; it is {delimiter!r}.")
        return _read_head(head, delimiter).layout
    splits = [_read_head(head, each) for each in DELIMITERS]
    best, second, *_ = sorted(splits, key=lambda split: split.fit, reverse=True)
    if not best.fit[0]:
        return splits[0].layout
    if best.fit == second.fit:
        raise DataError(
            f"Both {DELIMITERS[best.layout.delimiter]} and {DELIMITERS[second.layout.delimiter]} could "
            "separate the columns. Set the seed's `delimiter` config.",
            line=best.layout.lines_above + 1,
        )
    return best.layout


def _read_head(head: list[str], delimiter: str) -> _Split:
    rows = _filled_rows(head, delimiter)
    if not rows:
        return _Split((False, 0, 0), Layout(delimiter))
    start = header_index(rows)
    header = rows[start]
    widths = [len(row.cells) for row in rows[start:]]
    fit = (widths[0] > 1, widths.count(widths[0]) / len(widths), widths[0])
    return _Split(fit, Layout(delimiter, header.lines_above, start > 0, rows[start:]))


def _filled_rows(head: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    records, lines_above, after_gap = csv.reader(head, delimiter=delimiter), 0, False
    try:
        for cells in records:
            if filled := sum(1 for cell in cells if cell.strip()):
                rows.append(Row(lines_above, cells, filled, after_gap))
            lines_above, after_gap = records.line_num, not filled
    except csv.Error:
        pass  # the full read meets the same fault, and reports it with its line
    return rows


def match_types(names: list[str], column_types: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each column's declared type, and notes on keys that seem misspelt. Case matters only to tell two apart."""
    given = {str(key).strip(): declared for key, declared in column_types.items()}
    types = {name: given.pop(name) for name in names if name in given}
    notes = []
    for key, declared in given.items():
        free = [name for name in names if name not in types]
        if same := [name for name in free if name.casefold() == key.casefold()]:
            types |= dict.fromkeys(same, declared)
        elif near := closest(key, free, 0.85):  # a folder's `column_types` may name the columns of other seeds
            notes.append(f"`column_types` names '{key}', which is no column. Did you mean '{near}'?")
    return types, notes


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
