"""Which of a file's first rows is the header. Skipping a true header loses data, so that needs evidence."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlmill.errors import DataError

is_figure = re.compile(r"\s*[-+]?\d[-+\d.,:/ TZ]*").fullmatch  # a number, date or time
_is_period = re.compile(r"\s*(?:(?:19|20)\d\d(?:[-/.]\d\d?){0,2}|(?:\d\d?[-/.]){1,2}(?:19|20)\d\d)\s*").fullmatch
_is_placeholder = re.compile(r"[-?.]*|n/?a|nan|null|none|unknown|tbd|#.*", re.I).fullmatch


class Row(NamedTuple):
    lines_above: int
    cells: list[str]
    filled: int  # how many cells are not blank
    after_gap: bool

    def is_labelled(self) -> bool:
        """As in `Exported:,2024-01-02` and `Exported: 2024-01-02`, or a comment."""
        first = self.cells[0].strip()
        if self.filled == 1:
            return first.endswith(":") or ": " in first or first.startswith("# ")
        return self.filled == 2 and first.endswith(":") and not self.cells[1].strip().endswith(":")


def header_index(rows: Sequence[Row]) -> int:
    widths = [len(row.cells) for row in [row for row in rows if not row.is_labelled()] or rows]
    # The later rows tell the table's width, however many lines stand above it.
    width = max(reversed(widths), key=lambda each: (widths[len(widths) // 2 :].count(each), widths.count(each)))
    full = [at for at, row in enumerate(rows) if len(row.cells) >= width and not _is_sparse(row, width)]
    # Among three columns, a line of just a name and a value is not sparse.
    wider = [at for at in full if width == 3 and rows[at].filled > 2]
    for index in full[:1] + wider[:1]:
        if index and _is_header(rows[:index], rows[index], rows[index + 1 :]):
            return index
    return 0


def _is_sparse(row: Row, width: int) -> bool:
    return row.filled <= max(1, width / 2) or row.is_labelled()


def _is_header(above: Sequence[Row], row: Row, body: Sequence[Row]) -> bool:
    width, first = len(row.cells), above[0]
    after_gap, are_labelled = _is_set_apart(row, body), all(each.is_labelled() for each in above)
    is_phrase = first.filled == 1 and len(first.cells) == width and " " in first.cells[0].strip()
    if any(is_figure(each.cells[0]) for each in above[1:]) and not after_gap:
        return False
    if figures := [at for at, cell in enumerate(row.cells) if is_figure(cell)]:
        # Years and dates may name columns, if what lies beneath them is something else.
        are_periods = all(_is_period(row.cells[at]) and not all(map(_is_period, _column(body, at))) for at in figures)
        are_titles = all(each.is_labelled() or (each.filled == 1 and each.cells[0].strip()) for each in above)
        is_title = is_phrase or (len(first.cells) == 1 and len(figures) > 1)
        if after_gap and are_titles and body and not is_figure(row.cells[0]):
            return True
        return are_titles and are_periods and (is_title or are_labelled or after_gap)
    are_sparse = all(_is_sparse(each, width) for each in above)
    heads_figures = bool(_figure_columns(row, body))
    could_be_header = len(above) == 1 and first.filled > width / 2
    if (after_gap and are_sparse) or (are_labelled and (heads_figures or not could_be_header)):
        return True
    if any(not each.cells[0].strip() for each in above):
        return False
    if are_sparse and not any(each.filled == len(each.cells) > 1 for each in above):
        return is_phrase or heads_figures
    # Names with values could also be a header that lacks its last name, so it takes two signs.
    are_narrower = all(len(each.cells) < width for each in above)
    are_several = len(above) > 1 and heads_figures and all(each.filled > 2 for each in body[:2])
    return after_gap + heads_figures + are_narrower + are_several >= 2


def _is_set_apart(row: Row, body: Sequence[Row]) -> bool:
    """A blank line says nothing in a file that has one after every row."""
    return row.after_gap and not (body and all(each.after_gap for each in body))


def _column(rows: Sequence[Row], position: int) -> list[str]:
    return [row.cells[position] for row in rows if position < len(row.cells) > 1 and row.cells[position].strip()]


def _figure_columns(row: Row, body: Sequence[Row]) -> set[int]:
    """Where the row has no figure, and the rows beneath it have only figures."""
    columns = {at: _column(body, at) for at, cell in enumerate(row.cells) if not is_figure(cell)}
    return {at for at, cells in columns.items() if cells and all(map(is_figure, cells))}


def refuse_second_header(rows: Sequence[Row], declared: set[int]) -> None:
    """Stop if the header may be another row, or if a row beneath it would turn columns of figures into text."""
    if rows and rows[0].is_labelled() and rows[0].filled == 2:
        cause = "This line looks like a label above the header. Remove it; if it is the header, remove its colon."
        raise DataError(cause, line=rows[0].lines_above + 1)
    for index, row in enumerate(rows[1:-1], 1):
        if any(map(is_figure, row.cells)) or not (index == 1 or row.after_gap):
            continue
        body = rows[index + 1 :]
        named = {at for at, cell in enumerate(row.cells) if not _is_placeholder(cell.strip())}
        figures = named & _figure_columns(row, body) - declared
        lacks_key = 0 not in named and len(_column(body, 0)) == len(body)
        is_evident = len(figures) > 1 and all(len(_column(body, at)) > 2 for at in figures)
        if figures and _is_set_apart(row, body) and len(named) == len(row.cells):
            cause = "looks like the header. Remove the lines above it; if it is data, remove the blank line above it"
        elif figures and index == 1 and len(body) > 1 and (lacks_key or is_evident):
            cause = "seems to hold units or more names. Remove it; if it is data, give its columns `column_types`"
        else:
            continue
        raise DataError(f"This row {cause}.", line=row.lines_above + 1)
