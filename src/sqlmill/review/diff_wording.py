"""How two relations differ, in words and tables."""

from __future__ import annotations

from collections import Counter

from sqlmill.review.cells import Grid, cell, grid, shift, visible
from sqlmill.review.report import (
    ColumnDiff,
    Diff,
)
from sqlmill.wording import listed, plural

_FIGURES = {"sum": "sum", "mean": "mean", "minimum": "min", "maximum": "max", "nulls": "nulls", "distinct": "distinct"}


def difference(diff: Diff) -> str:
    parts = [f"{diff.changed:,} of {plural(diff.rows_before or 0, 'row')} changed"] if diff.changed else []
    moved = {"added": diff.added, "removed": diff.removed}
    parts += [f"{plural(count, 'row')} {word}" for word, count in moved.items() if count]
    columns = Counter(schema_change(column) for column in diff.columns if column.schema_changed)
    parts += [f"{plural(count, 'column')} {word}" for word, count in columns.items()]
    return ", ".join([*parts, "columns reordered"] if diff.reordered else parts)


def schema_change(column: ColumnDiff) -> str:
    return "added" if column.type_before is None else "removed" if column.type_after is None else "retyped"


def matching(diff: Diff) -> str:
    rows = plural(diff.rows_after, "row")
    if diff.rows_before != diff.rows_after:
        rows = f"{diff.rows_before:,} → {rows}"
    broken = "; ".join(", ".join(key) for key in diff.broken_keys)
    if diff.key:
        return f"{rows}, matched by {', '.join(diff.key)}" + (f" ({broken} is not unique)." if broken else ".")
    why = f"the key {broken} is not unique" if broken else "there is no key"
    told = f"{rows}, compared whole as {why}: a changed row counts as one removed and one added."
    return " ".join(filter(None, [told, _columns_without_key(diff), _suggestion(diff.suggested_key)]))


def _columns_without_key(diff: Diff) -> str:
    if all(column.at_least_changed is None for column in diff.columns):
        return ""
    if names := [column.name for column in differing_columns(diff) if column.at_least_changed]:
        return f"The values differ in {listed(names)}."
    return "The columns keep their values, but in other combinations."


def _suggestion(key: list[str]) -> str:
    if not key:
        return ""
    if len(key) == 1:
        return f"{key[0]} is unique on both sides: give it a unique test to match rows by it."
    advice = "give them a unique_combination_of_columns test to match rows by them"
    return f"{' and '.join(key)} together are unique on both sides: {advice}."


def differing_columns(diff: Diff) -> list[ColumnDiff]:
    """Those with the most changed rows first."""
    found = [c for c in diff.columns if c.rows_known_changed or c.schema_changed or c.before != c.after]
    return sorted(found, key=lambda column: (not column.schema_changed, -column.rows_known_changed))


def column_change(column: ColumnDiff) -> str:
    parts = [plural(column.changed, "row")] if column.changed else []
    if column.at_least_changed:
        parts.append(f"at least {plural(column.at_least_changed, 'row')}")
    if column.is_retyped:
        parts.append(f"{column.type_before} → {column.type_after}".lower())
    elif column.schema_changed:
        parts.append(f"{schema_change(column)}, {column.type_after or column.type_before}".lower())
    return ", ".join(parts)


def figures(column: ColumnDiff) -> dict[str, str]:
    """Each figure of the profile that the column has, by its heading."""
    before, after = column.before or column.after, column.after or column.before
    pairs = {word: (getattr(before, name, None), getattr(after, name, None)) for name, word in _FIGURES.items()}
    return {word: shift(*pair, with_share=word == "sum") for word, pair in pairs.items() if pair != (None, None)}


def columns_grid(diff: Diff) -> Grid:
    """Only the figures that moved, unless the column is new."""
    rows = []
    for column in differing_columns(diff):
        told = figures(column)
        moved = {word: text for word, text in told.items() if "→" in text or column.type_before is None}
        rows.append({"column": visible(column.name), "change": column_change(column)} | moved)
    headings = [word for word in ("column", "change", *_FIGURES.values()) if any(row.get(word) for row in rows)]
    return Grid("Columns", headings, [[row.get(word, "") for word in headings] for row in rows])


def examples(diff: Diff) -> list[Grid]:
    def title(word: str, shown: int, total: int) -> str:
        return f"{word} rows" + (f", {shown} of {total:,}" if shown < total else "")

    if table := diff.row_diff:
        total = diff.added + diff.removed + 2 * diff.changed
        marked = [["+" if change == "added" else "-", *map(cell, row)] for change, *row in table.rows]
        headings = ["", *map(visible, table.columns[1:])]
        key = [table.columns.index(name, 1) for name in diff.key or diff.suggested_key]
        return [Grid(title("Removed and added", len(marked), total), headings, marked, is_diff=True, key=key)]
    grids = []
    if rows := diff.changed_rows:
        names = [column.name for column in diff.columns if any(column.name in row.values for row in rows)]
        cells = [
            [*map(cell, row.key), *(" → ".join(map(cell, row.values.get(name, ()))) for name in names)] for row in rows
        ]
        grids.append(Grid(title("Changed", len(rows), diff.changed), list(map(visible, diff.key + names)), cells))
    for word, table, total in (("Removed", diff.removed_rows, diff.removed), ("Added", diff.added_rows, diff.added)):
        if table:
            grids.append(grid(title(word, len(table.rows), total), table))
    return grids
