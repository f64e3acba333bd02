"""Checking the keys of new rows before they are written."""

from __future__ import annotations

from typing import Any

from sqlmill.builtins.incremental_sql import key_parts
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError
from sqlmill.run.materializations.frame import Frame


def inspect_keys(frame: Frame, rows: Relation, unique_key: Any, must_be_unique: bool) -> None:
    """Tell the scope which parts of the key hold nulls, and refuse duplicates where they have no one meaning."""
    parts = key_parts(unique_key)
    if not parts:
        return
    listed, query = ", ".join(parts), frame.connection.query
    names = [f"dbt_key_{number}" for number in range(len(parts))]
    named = ", ".join(f"{part} as {name}" for part, name in zip(parts, names, strict=True))
    size, grouping = ("count(*)", f" group by {listed}") if must_be_unique else ("1", "")
    keys = f"(select {size} as dbt_rows, {named} from {rows.render()}{grouping}) as found"
    largest, *nulls = query(f"select max(dbt_rows), {', '.join(f'count(*) - count({n})' for n in names)} from {keys}")[
        0
    ]
    if (largest or 0) > 1:
        count, *key = query(frame.scope.dialect.limit(f"select * from {keys} where dbt_rows > 1", 1))[0]
        values = ", ".join(
            f"{part} = {'null' if value is None else value}" for part, value in zip(parts, key, strict=True)
        )
        raise DataError(f"The query gives duplicate keys: {count} rows have {values}. Nothing was written.")
    frame.scope.null_keys = {part for part, count in zip(parts, nulls, strict=True) if count}
