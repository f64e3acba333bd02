"""The steps of a snapshot's materialization.

Projects' macros stand in for any one of them, so the staging table has dbt's form: an `insert` row for each version
that begins, and an `update` or `delete` row, with the stored dbt_scd_id, for each that ends.
"""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.builtins.incremental_sql import Names, find_column, key_match, key_parts, qualify
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.snapshot import STORED, SnapshotTable
from sqlmill.builtins.statements import run_statement
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import Versions
from sqlmill.graph.nodes import Json


def _table(scope: Scope, strategy: Json, sql: Sql, target: Relation | None = None) -> SnapshotTable:
    columns = scope.connection.catalog.describe(str(sql))
    return SnapshotTable(Build(scope, "table", target), strategy, f"(\n{sql}\n) as snapshot_query", columns)


def build_snapshot_table(scope: Scope, strategy: Json, sql: Sql) -> str:
    return _table(scope, strategy, sql).first_versions()


def snapshot_staging_table(scope: Scope, strategy: Json, source_sql: Sql, target_relation: Relation) -> str:
    table = _table(scope, strategy, source_sql, target_relation)
    names, stored = table.names, scope.connection.catalog.columns(target_relation)
    start = find_column(stored, names["dbt_valid_from"])
    changes = table.changes(stored, start.sql_type if start else scope.dialect.type_timestamp())
    scope.null_keys = None  # a deleted row's key may hold a null that no new row has
    keyed = f"select *, {scope.call('unique_key_fields', strategy['unique_key'])} from (\n{changes}\n) as found"
    keys = _key_names(strategy["unique_key"])
    values = ", ".join(f"changes.{name}" for name in (*(column.quoted for column in table.columns), *keys))
    values += f", dbt_change_updated_at as {names['dbt_updated_at']}, dbt_change_moment as {names['dbt_valid_from']}"
    is_gone = "dbt_change_kind = 'delete'"
    mark = f", case when {is_gone} then 'True' else 'False' end as {names['dbt_is_deleted']}"
    mark = mark if table.has_deleted_mark(stored) else ""
    open_end = scope.call("get_dbt_valid_to_current", {**strategy, "updated_at": "dbt_change_moment"}, names)
    match = key_match(scope, strategy["unique_key"], stored, STORED, "changes")
    return (
        f"with changes as ({keyed})\n"
        f"select 'insert' as dbt_change_type, {values}, {open_end}, dbt_change_id as {names['dbt_scd_id']}{mark}\n"
        f"from changes where {'true' if table.marks_deleted else f'not {is_gone}'}\nunion all\n"
        f"select case when {is_gone} then 'delete' else 'update' end, {values}, dbt_change_moment,\n"
        f"  {qualify(names['dbt_scd_id'], STORED, stored)}{mark}\n"
        f"from changes join {target_relation.render()} as {STORED} on {match} and {table.is_current(STORED)}"
    )


def build_snapshot_staging_table(scope: Scope, strategy: Json, sql: Sql, target_relation: Relation) -> Relation:
    staging: Relation = scope.call("make_temp_relation", target_relation)
    query = scope.call("snapshot_staging_table", strategy, sql, target_relation)
    run_statement(scope, "build_snapshot_staging_relation", str(scope.call("create_table_as", True, staging, query)))
    return staging


def snapshot_merge_sql(scope: Scope, target: Sql, source: Sql, insert_cols: Iterable[str]) -> str:
    names = scope.call("get_snapshot_table_column_names")
    version, end = names["dbt_scd_id"], names["dbt_valid_to"]
    is_current = f"{STORED}.{end} is null"
    if open_end := scope.settings.get("dbt_valid_to_current"):
        is_current += f" or {STORED}.{end} = {open_end}"
    ends = f"{STORED}.{version} = changes.{version} and dbt_change_type in ('update', 'delete') and ({is_current})"
    values = {name: name for name in insert_cols}
    versions = Versions(target, source, STORED, ends, end, f"changes.{end}", values, "dbt_change_type = 'insert'")
    return scope.connection.writer(target).add_versions(versions)


def post_snapshot(scope: Scope, staging_relation: Relation) -> str:
    scope.connection.drop(staging_relation.replace(type="table"))
    return ""


def get_dbt_valid_to_current(scope: Scope, strategy: Json, columns: dict[str, str]) -> str:
    typed_null = f"case when false then {strategy['updated_at']} end"
    return (
        f"coalesce({typed_null}, {scope.settings.get('dbt_valid_to_current') or 'null'}) as {columns['dbt_valid_to']}"
    )


def _key_names(unique_key: Names) -> dict[str, str]:
    """The staging table's name for each part of the key."""
    parts = key_parts(unique_key)
    if isinstance(unique_key, str) and len(parts) == 1:
        return {"dbt_unique_key": parts[0]}
    return {f"dbt_unique_key_{number}": part for number, part in enumerate(parts, 1)}


def unique_key_fields(scope: Scope, unique_key: Names) -> str:
    return ", ".join(f"{part} as {name}" for name, part in _key_names(unique_key).items())


def unique_key_join_on(scope: Scope, unique_key: Names, identifier: str, from_identifier: str) -> str:
    """Plain equality, as `unique_key_is_null` takes a null key for a row that did not match."""
    return " and ".join(f"{identifier}.{name} = {from_identifier}.{name}" for name in _key_names(unique_key))


def unique_key_is_null(scope: Scope, unique_key: Names, identifier: str) -> str:
    return f"{identifier}.{next(iter(_key_names(unique_key)))} is null"


def unique_key_is_not_null(scope: Scope, unique_key: Names, identifier: str) -> str:
    return f"{identifier}.{next(iter(_key_names(unique_key)))} is not null"


def get_updated_at_column_data_type(scope: Scope, snapshot_sql: Sql) -> str | None:
    column = find_column(scope.connection.catalog.describe(str(snapshot_sql)), "dbt_updated_at")
    return column.dtype if column else None


def get_snapshot_get_time_data_type(scope: Scope) -> str:
    return scope.connection.catalog.describe(f"select {scope.call('snapshot_get_time')} as moment")[0].dtype


def check_time_data_types(scope: Scope, sql: Sql) -> str:
    found, clock = scope.call("get_updated_at_column_data_type", sql), scope.call("get_snapshot_get_time_data_type")
    if found and found != clock:
        scope.warn("SnapshotTimestampWarning", f"The snapshot's updated_at is {found}, and its own times are {clock}.")
    return ""
