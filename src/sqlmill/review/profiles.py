"""The shape of a column's values on each side: figures, top values and a histogram."""

from __future__ import annotations

import math
from datetime import date, timedelta
from typing import Any

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.review.columns import Pair, Side, as_double, comparable, family_of, plain, shown
from sqlmill.review.report import Bar, ColumnDiff, Diff, Profile

TOP_VALUES = 8
MOST_BINS = 16
CHARTED_COLUMNS = 12  # each chart costs a scan of both sides
_COLUMNS_PER_QUERY = 25  # each count of distinct values holds them all in memory, and slows planning
_NUMBERS, _MOMENTS = ("exact", "float"), ("date", "timestamp")
_EPOCH = date(1970, 1, 1)


def add_profiles(
    connection: Connection, diff: Diff, before: Side | None, after: Side, with_values: bool, with_charts: bool = True
) -> None:
    """For the columns whose values may differ. Without `with_values`, no text from a row is fetched."""
    rows_moved = diff.added or diff.removed
    wanted = [column for column in diff.columns if rows_moved or column.changed or column.schema_changed]
    old = [find_column(before.columns, each.name) if before and each.type_before else None for each in wanted]
    new = [find_column(after.columns, each.name) if each.type_after else None for each in wanted]
    old_profiles = _profiles(connection, before.source, old, with_values) if before else {}
    new_profiles = _profiles(connection, after.source, new, with_values)
    for number, column in enumerate(wanted):
        column.before, column.after = old_profiles.get(number), new_profiles.get(number)
    charted = [
        (column, was, now)
        for column, was, now in zip(wanted, old, new, strict=True)
        if with_charts
        and now
        and column.name not in diff.key
        and (column.rows_known_changed or column.before != column.after)
    ]
    for column, was, now in sorted(charted, key=lambda each: -each[0].rows_known_changed)[:CHARTED_COLUMNS]:
        _Chart(connection, before.source if before else "", was, after.source, now).add_to(column, with_values)


def _profiles(
    connection: Connection, source: str, columns: list[Column | None], with_values: bool
) -> dict[int, Profile]:
    present = [(number, column) for number, column in enumerate(columns) if column]
    profiles = {}
    for start in range(0, len(present), _COLUMNS_PER_QUERY):
        chunk = present[start : start + _COLUMNS_PER_QUERY]
        for with_sums in (True, False):  # the widest numbers can overflow a sum
            figures = [_figures(connection, column, with_values, with_sums) for _, column in chunk]
            listed = ", ".join(figure for each in figures for figure in each)
            if response := connection.attempt(f"select {listed} from {source} as t"):
                row = iter(response.rows[0])
                for (number, _), each in zip(chunk, figures, strict=True):
                    nulls, distinct, *rest = (next(row) for _ in each)
                    profiles[number] = Profile(nulls, distinct, *map(plain, rest))
                break
    return profiles


def _figures(connection: Connection, column: Column, with_values: bool, with_sums: bool) -> list[str]:
    """In the order of Profile's fields."""
    dialect, family, value = connection.engine.dialect, family_of(column), f"t.{column.quoted}"
    figures = [f"count(*) - count({value})", f"count(distinct {comparable(dialect, value, column)})"]
    if family in (*_NUMBERS, *_MOMENTS) or (family == "text" and with_values):
        figures += [shown(dialect, f"{end}({value})", column) for end in ("min", "max")]
    if family in _NUMBERS and with_sums:
        double = as_double(dialect, value)
        figures += [f"sum({double if family == 'float' else value})", f"avg({double})"]
    return figures


class _Chart:
    def __init__(self, connection: Connection, before: str, old: Column | None, after: str, new: Column) -> None:
        self.connection, self.dialect, self.pair = connection, connection.engine.dialect, Pair(old or new, new)
        sides = [(before, old, 0)] if old else []
        self.rows = "\nunion all ".join(
            f"select {self.pair.aligned(self.dialect, f't.{column.quoted}', column)} as v, {is_new} as is_new "
            f"from {source} as t"
            for source, column, is_new in [*sides, (after, new, 1)]
        )

    def add_to(self, column: ColumnDiff, with_values: bool) -> None:
        family = self.pair.family
        distinct = max((profile.distinct for profile in (column.before, column.after) if profile), default=0)
        if family in _NUMBERS:
            column.histogram = self._histogram(as_double(self.dialect, "v"), is_days=False)
        elif family in _MOMENTS:
            days = self.dialect.datediff(self.dialect.date(1970, 1, 1), "v", "day")
            column.histogram = self._histogram(as_double(self.dialect, days), is_days=True)
        if family == "boolean" or (with_values and (not column.histogram or distinct <= TOP_VALUES)):
            column.top_values = self._top_values()

    def _tally(self, label: str, rows: str, clauses: str = "", limit: int | None = None) -> list[tuple[Any, int, int]]:
        select = f"select {label}, count(*) - sum(is_new), sum(is_new) from ({rows}) as u group by v {clauses}"
        response = self.connection.attempt(select if limit is None else self.dialect.limit(select, limit))
        return [(value, int(before), int(after)) for value, before, after in response.rows] if response else []

    def _top_values(self) -> list[Bar]:
        label = self.pair.shown(self.dialect, "v")
        # What stands out on either side, so that a value that has vanished is among them.
        order = "order by greatest(count(*) - sum(is_new), sum(is_new)) desc, v"
        tally = self._tally(label, self.rows, order, TOP_VALUES)
        return [Bar(plain(value), before, after) for value, before, after in tally]

    def _histogram(self, number: str, is_days: bool) -> list[Bar]:
        numbers = f"select {number} as n, is_new from ({self.rows}) as r"
        finite = f"({numbers}) as f where abs(n) < 1e280"
        ends = self.connection.attempt(f"select min(n), max(n), max(abs(n - round(n))) from {finite}")
        if ends is None or ends.rows[0][0] is None or ends.rows[0][1] - ends.rows[0][0] < 1e-280:
            return []
        low, high, fraction = ends.rows[0]
        width = _round_width(max((high - low) / (MOST_BINS - 1), 0 if fraction else 1, abs(high) * 1e-12))
        # The nudge keeps 0.3 / 0.1, which is 2.9999999999999996, out of the bin below.
        bins = f"select floor(n / {as_double(self.dialect, repr(width))} + 1e-9) as v, is_new from {finite}"
        counts = {int(at): (before, after) for at, before, after in self._tally("v", bins)}
        if not counts or (is_days and not -700_000 < low <= high < 2_700_000):  # the years that Python has
            return []
        return [
            Bar(str(_EPOCH + timedelta(start)) if is_days else start, *counts.get(at, (0, 0)))
            for at in range(min(counts), max(counts) + 1)
            for start in [at * int(width) if width >= 1 else float(f"{at * width:.15g}")]
        ]


def _round_width(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that is wide enough."""
    exponent = math.floor(math.log10(least))
    return next(width for step in (1, 2, 5, 10) if (width := float(f"{step}e{exponent}")) >= least)
