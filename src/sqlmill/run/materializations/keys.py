"""Checking the keys of new rows before they are written."""

from __future__ import annotations

from typing import Any

from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError
from sqlmill.jinja.builtins.incremental_sql import key_parts
from sqlmill.run.materializations.frame import Frame


def inspect_keys(frame: Frame, rows: Relation, unique_key: Any, must_be_unique: bool) -> None:
    """Tell the scope which parts of the key hold nulls, and refuse duplicates where they have no one meaning."""
    parts = key_parts(unique_key)
    if not parts:
        return
    listed = ", ".join(parts)
    if must_be_unique:
        sql = f"select count(*), {listed} from {rows.render()} group by {listed} having count(*) > 1 limit 1"
        for count, *key in frame.connection.query(sql):
            values = ", ".join(
                f"{part} = {'null' if value is None else value}" for part, value in zip(parts, key, strict=True)
            )
            raise DataError(f"The query gives duplicate keys: {count} rows have {values}. Nothing was written.")
    nulls = ", ".join(f"count(*) - count({part})" for part in parts)
    counts = frame.connection.query(f"select {nulls} from {rows.render()}")[0]
    frame.scope.null_keys = {part for part, count in zip(parts, counts, strict=True) if count}
