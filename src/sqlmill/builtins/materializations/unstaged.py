"""Whether new rows can go straight into a stored table, for the engines on which staging them costs money."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.materializations import incremental
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.column_types import always_holds
from sqlmill.builtins.materializations.renames import declared_renames
from sqlmill.builtins.materializations.snapshot import SnapshotTable
from sqlmill.engines.column import Column
from sqlmill.errors import DatabaseError

T = TypeVar("T")
NULL_KEY = "sqlmill_null_in_key_"  # a statement's error has this, and then the part's number
Refusals = Callable[[dict[int, str]], str]  # SQL that is true of a row, or fails at a null in one of these parts
_STRATEGY_STEPS = ("get_merge_sql", "get_delete_insert_merge_sql")


def awaits_rename(build: Build) -> bool:
    """A declared rename must come before the query is described."""
    renames = {old: new for old, new in declared_renames(build.node).items() if new}
    stored = build.connection.catalog.columns(build.target) if renames else []
    return any(find_column(stored, old) for old in renames)


def columns_to_write(build: Build, stored: Sequence[Column], incoming: Sequence[Column]) -> list[Column]:
    """None, unless the table can stay as it is, and the types alone show that no value can change."""
    on_change = build.config["on_schema_change"] or "ignore"
    pairs = [(old, new) for old in stored if (new := find_column(incoming, old.name))]
    added = [column.name for column in incoming if not find_column(stored, column.name)]
    if (added and on_change != "ignore") or (len(pairs) < len(stored) and on_change != "append_new_columns"):
        return []
    minds_types = on_change in ("fail", "sync_all_columns")
    if not all(always_holds(old, new) and not (minds_types and old.sql_type != new.sql_type) for old, new in pairs):
        return []
    if added:
        build.note(f"the new columns {', '.join(added)} are left out, as on_schema_change is 'ignore'.")
    return [old for old, _ in pairs]


def matching_nulls(build: Build, write: Callable[[dict[int, str]], T]) -> T:
    """Only plain equality lets an engine skip stored rows by their key, as it does for dbt's statement.

    So `write` is given the parts that are compared so, and must fail at a null in one. It is then called again.
    """
    plain = dict(enumerate(incremental.matched_key(build)))
    build.scope.null_keys = nulls = set()
    while True:
        try:
            return write(plain)
        except DatabaseError as error:
            found = re.search(rf"{NULL_KEY}(\d+)", error.message)
            if not found or int(found[1]) not in plain:
                raise
            nulls.add(plain.pop(int(found[1])))


def write_checked(build: Build, sql: str, refusing_nulls: Refusals, steps: Sequence[str] = ()) -> None:
    """Stage a query that checks its own rows, and write them with no query between. `steps` are the engine's own."""
    scope, strategy = build.scope, incremental.strategy_of(build.scope)
    scope.null_keys = None
    macros = (f"get_incremental_{name}_sql" for name in (strategy, "default"))
    if strategy not in scope.engine.capabilities.strategies or scope.follows(*macros, *_STRATEGY_STEPS, *steps):
        # The project's SQL may not be atomic, or may leave out a filter. So it gets none, and every part matches nulls.
        incremental.write_staged(build, sql, lambda rows, write: write(rows))
        return
    incremental.write_staged(
        build,
        sql,
        lambda rows, write: matching_nulls(
            build, lambda plain: write(rows.replace(row_filter=refusing_nulls(plain)) if plain else rows)
        ),
    )


def snapshot_fits(table: SnapshotTable, stored: Sequence[Column]) -> bool:
    pairs = [(find_column(stored, column.name), column) for column in table.columns]
    if moment := find_column(table.columns, table.strategy["updated_at"]):
        times = ("dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
        pairs += [(find_column(stored, table.names[name]), moment) for name in times]
    return all(old and always_holds(old, new) for old, new in pairs)


def has_forgotten_open_end(table: SnapshotTable) -> str:
    """The staged way asks this first, and says what is wrong."""
    start, end = (f"extract(year from {table.names[name]})" for name in ("dbt_valid_from", "dbt_valid_to"))
    last_end = f"max(case when not {table.is_current('held')} then {end} end)"
    return f"(select {last_end} > greatest(max({start}), {table.next_year}) from {table.build.target} as held)"
