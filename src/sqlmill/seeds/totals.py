"""A last row that adds up the others, as spreadsheets have. Loaded as data, it doubles every sum."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from sqlmill.errors import DataError
from sqlmill.seeds.columns import TypedColumn
from sqlmill.seeds.header import is_figure
from sqlmill.seeds.records import Batch

_is_label = re.compile(
    r"\s*(?:grand )?(?:tota+l[es]?|sum(?:a|ma|me)?|gesamt\w*|razem|celkem|итого|合計|合计)\s*:?\s*", re.I
).fullmatch


def check_totals(last: list[str], columns: Sequence[TypedColumn], batches: Iterable[Batch]) -> list[str]:
    """Refuse such a row if its label fits no column. Otherwise it may be meant, and this gives a note."""
    label = next((at for at, cell in enumerate(last) if cell.strip()), 0)
    if not _is_label(last[label]) or columns[label].column.declared:
        return []
    numeric = ("integer", "bigint", "float", "decimal")
    sums = {at: Decimal(0) for at, typed in enumerate(columns) if typed.column.kind in numeric}

    def number(row: list[str], at: int) -> Decimal:
        return Decimal((columns[at].normalize or str)(row[at]) or 0)

    line = words = count = 0
    for batch in batches:
        rows = batch.rows(len(last))
        count += len(rows)
        words += sum(1 for row in rows if row[label].strip() and not is_figure(row[label]))
        sums = {at: total + sum(number(row, at) for row in rows) for at, total in sums.items()}
        if last in rows:
            line = batch.line_of(lambda record: record[: label + 1] == last[: label + 1])
    if count < 3 or not any(total and total == 2 * number(last, at) for at, total in sums.items()):
        return []
    if words > 1:
        return [f"The row on line {line} is the total of the others. It is loaded, so sums count it too."]
    raise DataError(
        f"This row is the total of the others. Remove it; to load it, give column '{columns[label].column.name}' "
        "a text type in `column_types`.",
        line=line,
    )
