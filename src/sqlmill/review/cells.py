"""Values and figures as text, and the lines and tables that hold them."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from sqlmill.review.report import (
    Table,
    Value,
)

Tone = Literal["good", "warn", "bad", "none"]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class Line(Struct):
    tone: Tone
    text: str


class Grid(Struct):
    title: str
    headings: list[str]
    rows: list[list[str]]
    is_diff: bool = False  # each row starts with a minus or a plus
    key: list[int] = []  # the places of the columns that two versions of a row share


def visible(text: str) -> str:
    """One line that cannot move a cursor or reorder what follows it."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def cell(value: Value) -> str:
    """A row's value. Text that could be taken for something else is quoted."""
    if isinstance(value, str):
        return visible(f"'{value}'" if value != value.strip() or value.lower() in ("", "null") else value)
    if isinstance(value, float):
        return f"{value:.15g}"
    return "null" if value is None else str(value).lower()


def figure(value: Value, digits: int = 6) -> str:
    if isinstance(value, float) and 1e-4 <= abs(value) < 1e15:
        return f"{value:,.{max(2, digits - len(str(int(abs(value)))))}f}".rstrip("0").removesuffix(".")
    return f"{value:,}" if type(value) is int else cell(value)


def shift(before: Value, after: Value, with_share: bool = False) -> str:
    """A figure on both sides, with as many digits as it takes to tell them apart."""
    digits = next((digits for digits in (4, 8, 12) if figure(before, digits) != figure(after, digits)), None)
    if digits is None:
        return figure(after, 4)
    text = f"{figure(before, digits)} → {figure(after, digits)}"
    if with_share and isinstance(before, int | float) and isinstance(after, int | float) and before:
        share = (after - before) / abs(before)
        return f"{text} ({share:+,.1%})" if abs(share) >= 0.0005 else text
    return text


def grid(title: str, table: Table) -> Grid:
    return Grid(title, list(map(visible, table.columns)), [list(map(cell, row)) for row in table.rows])
