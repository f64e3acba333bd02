"""Interactive tables: https://docs.snowflake.com/en/user-guide/interactive"""

from __future__ import annotations

from sqlmill.builtins.adapters.snowflake import dynamic_tables
from sqlmill.builtins.adapters.snowflake.adapter import SnowflakeAdapter
from sqlmill.builtins.materializations.build import Build
from sqlmill.context.results import AttributeDict
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake.dialect import table_clauses
from sqlmill.engines.snowflake.dynamic import InteractiveTable
from sqlmill.graph.nodes import Json

KIND = "interactive_table"
interactive_table_execute_no_op = dynamic_tables.dynamic_table_execute_no_op
interactive_table_execute_build_sql = dynamic_tables.dynamic_table_execute_build_sql


def materialization_interactive_table_snowflake(scope: Scope) -> Json:
    InteractiveTable.of(scope.settings)  # a mistake in them comes before the hooks
    with Build(scope, KIND) as build:
        dynamic_tables.make_or_alter(build)
    return build.result


def interactive_table_get_build_sql(
    scope: Scope, existing_relation: Relation | None, target_relation: Relation
) -> object:
    """Without a `target_lag`, only a rebuild gives it new rows."""
    is_static = not scope.settings.get("target_lag")
    return dynamic_tables.build_sql(scope, KIND, existing_relation, target_relation, is_static)


def snowflake__describe_interactive_table(scope: Scope, relation: Relation) -> Json:
    return SnowflakeAdapter(scope).describe_interactive_table(relation)


def snowflake__get_interactive_table_configuration_changes(
    scope: Scope, existing_relation: Relation, new_config: Json
) -> AttributeDict | None:
    """Snowflake keeps no query for a static table, so one that gains a `target_lag` is made again."""
    return dynamic_tables.changes_to(scope, KIND, existing_relation, InteractiveTable.of(new_config))


def snowflake__get_alter_interactive_table_as_sql(
    scope: Scope, existing_relation: Relation, configuration_changes: Json, target_relation: Relation, sql: Sql
) -> object:
    old, table = existing_relation, target_relation
    if configuration_changes["requires_full_refresh"]:
        return scope.call("get_replace_sql", old, table, sql)
    return scope.call("snowflake__alter_interactive_table_sql", old, configuration_changes, table)


def snowflake__alter_interactive_table_sql(
    scope: Scope, existing_relation: Relation, configuration_changes: Json, target_relation: Relation
) -> object:
    changes = map(configuration_changes.get, ("target_lag", "refresh_warehouse", "snowflake_initialization_warehouse"))
    return scope.call("snowflake__get_target_lag_warehouse_alter_sql", "interactive", target_relation, *changes)


def snowflake__interactive_table_ddl_body_sql(
    scope: Scope, interactive_table: InteractiveTable, relation: Relation, sql: Sql, ddl_prefix: str
) -> str:
    table = interactive_table
    warehouses = table.refresh_warehouse, table.snowflake_initialization_warehouse
    clauses = dynamic_tables.schedule_clauses(scope, table.target_lag, *warehouses, None)
    kept = {"copy_grants": "replace" in ddl_prefix and scope.settings.get("copy_grants")}
    clauses += table_clauses(kept | {"row_access_policy": scope.settings.get("row_access_policy")})
    return f"{ddl_prefix} {relation.render()}\ncluster by ({table.cluster_by})\n{clauses} as (\n{sql}\n)"


def snowflake__create_interactive_table_sql(
    scope: Scope, interactive_table: InteractiveTable, relation: Relation, sql: Sql
) -> object:
    head = "create interactive table"
    return scope.call("snowflake__interactive_table_ddl_body_sql", interactive_table, relation, sql, head)


def snowflake__get_create_interactive_table_as_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    return scope.call("snowflake__create_interactive_table_sql", InteractiveTable.of(scope.settings), relation, sql)


def snowflake__get_replace_interactive_table_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    settings, head = InteractiveTable.of(scope.settings), "create or replace interactive table"
    return scope.call("snowflake__interactive_table_ddl_body_sql", settings, relation, sql, head)


def snowflake__get_drop_interactive_table_sql(scope: Scope, relation: Relation) -> object:
    return scope.call("dbt.default__drop_table", relation)


def snowflake__get_rename_interactive_table_sql(scope: Scope, relation: Relation, new_name: str) -> object:
    return scope.call("dbt.default__get_rename_table_sql", relation, new_name)


def snowflake__get_rename_sql(scope: Scope, relation: Relation, new_name: str) -> object:
    name = "snowflake__get_rename_interactive_table_sql" if relation.type == KIND else "dbt.default__get_rename_sql"
    return scope.call(name, relation, new_name)
