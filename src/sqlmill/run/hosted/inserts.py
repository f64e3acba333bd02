"""Checks of an INSERT that a hosted adapter has written, for what its macros leave to the user."""

from __future__ import annotations

import re

from sqlmill.builtins.incremental_sql import find_column, key_parts
from sqlmill.errors import DataError
from sqlmill.run.hosted.rows import NewRows

_INSERT = re.compile(r"\s*insert\s+into\s+(?P<table>[^\s(]+)\s*\((?P<columns>[^()]*)\)\s*", re.I)
_OVERWRITE = re.compile(r"(?:^|;)\s*insert\s+overwrite\b", re.I)
_APPENDING = (None, "default", "append", "merge", "delete+insert")  # without a key, the last two only add


def check_insert(rows: NewRows, sql: str, strategy: str | None) -> None:
    if rows.scope.batch and _OVERWRITE.search(sql):
        rows.check_partitions()
    if not (found := _INSERT.match(sql)):
        return
    names, source = [name.strip(' \n"`[]') for name in found["columns"].split(",")], sql[found.end() :]
    target, query = rows.target.render(), rows.scope.lookup("sql").strip()
    if found["table"] == target and source.startswith(query):
        _check_positions(rows, names)
        _check_strategy(rows, strategy)
    elif found["table"] != target and re.match(rf"select\s[^()]*\sfrom\s+{re.escape(target)}\s", source, re.I):
        _check_copy(rows, found["table"], source)


def _check_positions(rows: NewRows, names: list[str]) -> None:
    incoming = [column.name for column in rows.columns()]
    if [name.lower() for name in names] != [name.lower() for name in incoming]:
        raise DataError(
            f"The adapter would put the query's columns ({', '.join(incoming)}) into the table's "
            f"({', '.join(names)}) by position. Nothing was written. Alter the table, or use --full-refresh."
        )


def _check_strategy(rows: NewRows, strategy: str | None) -> None:
    if rows.scope.batch:
        if not rows.has_stored_batch():
            return
    elif strategy in _APPENDING or rows.scope.settings["unique_key"]:
        return
    raise DataError(
        f"The adapter would pass over the strategy {strategy}, and add these rows to the stored ones. "
        "Nothing was written. It may need a unique_key."
    )


def _check_copy(rows: NewRows, table: str, source: str) -> None:
    """The stored rows are copied to a table that will take the target's place."""
    copied = rows.catalog.describe(f"select * from {table}")
    for old in rows.catalog.columns(rows.target):
        if (new := find_column(copied, old.name)) and not rows.keeps_stored_values(old, new):
            raise DataError(
                f"The adapter would change the column {old.name} from {old.sql_type} to {new.sql_type}, and its "
                "stored values with it. Nothing was written. Cast the column in the query."
            )
    parts = key_parts(rows.scope.settings["unique_key"])
    if parts and re.search(r"\bnot\s+in\s*\(", source, re.I):
        has_null = " or ".join(f"({part}) is null" for part in parts)
        if rows.scope.connection.has_rows(f"select 1 as found from {rows.target} where {has_null}"):
            raise DataError(
                "The adapter does not match a null in a key, and would drop the stored rows that have one. "
                "Nothing was written. Give the key a value in the stored rows, and in the query."
            )
