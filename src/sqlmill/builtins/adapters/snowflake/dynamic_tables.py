"""Dynamic tables: https://docs.snowflake.com/user-guide/dynamic-tables/dbt"""

from __future__ import annotations

import re

from sqlmill.builtins.adapters.snowflake.adapter import SnowflakeAdapter
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.models import may_change_indexes
from sqlmill.builtins.materialized_views import run_main_with_side_effects
from sqlmill.builtins.replacing import script
from sqlmill.builtins.steps import THROUGH_BACKUP
from sqlmill.context.results import AttributeDict
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake.dynamic import DynamicTable, InteractiveTable, is_defined_as
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Json

KIND = "dynamic_table"
KINDS = (KIND, "interactive_table")
_NEED_REPLACING = {KIND: ("query", "refresh_mode", "transient"), "interactive_table": ("query", "cluster_by")}
_SCHEDULE = ("target_lag", "snowflake_warehouse", "snowflake_initialization_warehouse", "scheduler")
_CREATES = re.compile(r"^\s*create\b", re.I | re.M)
Change = Json | None  # its `context` is the setting's new value


def materialization_dynamic_table_snowflake(scope: Scope) -> Json:
    settings = DynamicTable.of(scope.settings)
    with Build(scope, KIND) as build:
        is_new = make_or_alter(build)
        if settings.scheduler == "DISABLE" and not (is_new and settings.initialize == "ON_CREATE"):
            scope.call("snowflake__refresh_dynamic_table", build.target)
    return build.result


def make_or_alter(build: Build) -> bool:
    """For a dynamic or an interactive table, whose macros are named alike. Returns whether it was made."""
    scope, old, table = build.scope, build.existing, build.target
    kind = table.type
    if old and old.type != kind and not scope.follows(f"{kind}_get_build_sql", "get_replace_sql", *THROUGH_BACKUP):
        build.replace(lambda new: scope.call("get_create_sql", new, scope.lookup("sql")))
        return True
    sql = str(scope.call(f"{kind}_get_build_sql", old, table)).strip()
    if not sql:
        scope.call(f"{kind}_execute_no_op", table)
    elif scope.follows(f"{kind}_execute_build_sql"):
        scope.call(f"{kind}_execute_build_sql", sql, old, table)
    else:
        build.run_main(sql)
    if not (is_new := bool(_CREATES.search(sql))):
        scope.watcher.written(table, is_new=False)
    build.was_replaced = True  # so that, as in dbt, a table that is kept also keeps its future grants
    return is_new


def build_sql(scope: Scope, kind: str, old: Relation | None, table: Relation, is_rebuilt: bool = False) -> object:
    sql = scope.lookup("sql")
    if old is None:
        return scope.call("get_create_sql", table, sql)
    if old.type != kind or is_rebuilt or scope.call("should_full_refresh"):
        return scope.call("get_replace_sql", old, table, sql)
    changes = scope.call(f"snowflake__get_{kind}_configuration_changes", old, scope.config)
    if changes and may_change_indexes(scope, table, "query or settings"):
        return scope.call(f"snowflake__get_alter_{kind}_as_sql", old, changes, table, sql)
    return ""


def dynamic_table_get_build_sql(scope: Scope, existing_relation: Relation | None, target_relation: Relation) -> object:
    return build_sql(scope, KIND, existing_relation, target_relation)


def dynamic_table_execute_no_op(scope: Scope, relation: Relation) -> object:
    return scope.call("materialized_view_execute_no_op", relation)


def dynamic_table_execute_build_sql(
    scope: Scope, build_sql: Sql, existing_relation: Relation | None, target_relation: Relation
) -> str:
    run_main_with_side_effects(scope, build_sql, existing_relation, target_relation)
    return ""


def snowflake__refresh_dynamic_table(scope: Scope, relation: Relation) -> object:
    return scope.call("statement", "main", caller=lambda: f"alter dynamic table {relation.render()} refresh")


def snowflake__describe_dynamic_table(scope: Scope, relation: Relation) -> Json:
    return SnowflakeAdapter(scope).describe_dynamic_table(relation)


def changes_to(scope: Scope, kind: str, old: Relation, wanted: DynamicTable | InteractiveTable) -> AttributeDict | None:
    """dbt compares only the settings, and would go on running a query that the model no longer has."""
    rows = scope.call(f"snowflake__describe_{kind}", old)[kind].rows
    if not rows:
        raise DataError(f"{old.render()} has just been dropped or replaced. Run again.")
    shown, sql = rows[0].dict(), scope.lookup("sql")
    changed = wanted.changes_from(shown) | ({} if is_defined_as(shown, sql) else {"query": sql})
    changes = AttributeDict(dict.fromkeys((*wanted._fields, "query")), has_changes=True)
    changes.update({key: AttributeDict(action="alter", context=value) for key, value in changed.items()})
    changes["requires_full_refresh"] = any(key in changed for key in _NEED_REPLACING[kind])
    changes["has_frozen_rows"] = bool(shown.get("immutable_where"))
    return changes if changed else None


def snowflake__get_dynamic_table_configuration_changes(
    scope: Scope, existing_relation: Relation, new_config: Json
) -> AttributeDict | None:
    return changes_to(scope, KIND, existing_relation, DynamicTable.of(new_config))


def snowflake__get_alter_dynamic_table_as_sql(
    scope: Scope, existing_relation: Relation, configuration_changes: Json, target_relation: Relation, sql: Sql
) -> object:
    """https://docs.snowflake.com/en/sql-reference/sql/alter-dynamic-table"""
    changes, alter = configuration_changes, f"alter dynamic table {target_relation.render()}"
    if changes["requires_full_refresh"]:
        if changes.get("has_frozen_rows"):
            raise DataError(
                f"This change would replace {target_relation.render()}, whose rows under 'immutable_where' may be in "
                "no other table. To replace it, pass --full-refresh."
            )
        return scope.call("get_replace_sql", existing_relation, target_relation, sql)
    schedule = map(changes.get, _SCHEDULE)
    statements = [scope.call("snowflake__get_target_lag_warehouse_alter_sql", "dynamic", target_relation, *schedule)]
    for key, setting, removal in (
        ("immutable_where", "set immutable where", "unset immutable where"),
        ("cluster_by", "cluster by", "drop clustering key"),
    ):
        if change := changes.get(key):
            statements.append(f"{alter} {setting} ({change['context']})" if change["context"] else f"{alter} {removal}")
    return script(statements)


def snowflake__target_lag_warehouse_alter_active(
    scope: Scope, target_lag: Change, warehouse: Change, init_warehouse: Change, scheduler: Change = None
) -> Change:
    return target_lag or warehouse or init_warehouse or scheduler


def snowflake__get_target_lag_warehouse_alter_sql(
    scope: Scope,
    table_kind: str,
    existing_relation: Relation,
    target_lag: Change,
    warehouse: Change,
    init_warehouse: Change,
    scheduler: Change = None,
) -> str:
    changes = target_lag, warehouse, init_warehouse, scheduler
    if not scope.call("snowflake__target_lag_warehouse_alter_active", *changes):
        return ""
    alter = f"alter {table_kind} table {existing_relation.render()}"
    clauses = schedule_clauses(scope, *(change and change["context"] for change in changes))
    is_unset = init_warehouse and not init_warehouse["context"]
    return script(
        [f"{alter} set {clauses}" * bool(clauses), f"{alter} unset initialization_warehouse" * bool(is_unset)]
    )


def schedule_clauses(scope: Scope, lag: object, warehouse: object, first_warehouse: object, scheduler: object) -> str:
    values = {
        "target_lag": lag and scope.dialect.text(lag),
        "warehouse": warehouse,
        "initialization_warehouse": first_warehouse,
        "scheduler": scheduler and scope.dialect.text(scheduler),
    }
    return "".join(str(scope.call("optional", name, value or None)) for name, value in values.items())


def definition(
    scope: Scope, table: DynamicTable, relation: Relation, sql: Sql, replaces: bool, iceberg: str = ""
) -> str:
    """`iceberg` holds the options of an Iceberg table."""
    is_transient = table.transient
    if is_transient is None:
        is_transient = scope.workspace.flag("snowflake_default_transient_dynamic_tables", False)
    kind = "dynamic iceberg" if iceberg else "transient dynamic" if is_transient else "dynamic"
    lines = [
        f"create {'or replace ' * replaces}{kind} table {relation.render()}",
        schedule_clauses(
            scope, table.target_lag, table.snowflake_warehouse, table.snowflake_initialization_warehouse, None
        ),
        iceberg,
        f"refresh_mode = {table.refresh_mode} initialize = {table.initialize} scheduler = '{table.scheduler}'",
        table.cluster_by and f"cluster by ({table.cluster_by})",
        "copy grants" * (replaces and table.copy_grants),
        table.row_access_policy and f"with row access policy {table.row_access_policy}",
        table.table_tag and f"with tag ({table.table_tag})",
        table.immutable_where and f"immutable where ({table.immutable_where})",
        f"as (\n{sql}\n)",
    ]
    return "\n".join(line.strip() for line in lines if line)


def snowflake__create_dynamic_table_info_schema_sql(
    scope: Scope, dynamic_table: DynamicTable, relation: Relation, sql: Sql
) -> str:
    return definition(scope, dynamic_table, relation, sql, replaces=False)


def snowflake__replace_dynamic_table_info_schema_sql(
    scope: Scope, dynamic_table: DynamicTable, relation: Relation, sql: Sql
) -> str:
    return definition(scope, dynamic_table, relation, sql, replaces=True)


def snowflake__get_create_dynamic_table_as_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    return scope.call("snowflake__create_dynamic_table_info_schema_sql", DynamicTable.of(scope.settings), relation, sql)


def snowflake__get_replace_dynamic_table_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    settings = DynamicTable.of(scope.settings)
    return scope.call("snowflake__replace_dynamic_table_info_schema_sql", settings, relation, sql)


def snowflake__get_drop_dynamic_table_sql(scope: Scope, relation: Relation) -> str:
    return scope.connection.ddl.drop(relation.replace(type=KIND))


def snowflake__get_rename_materialized_view_sql(scope: Scope, relation: Relation, new_name: str) -> object:
    """In dbt-snowflake, this is the name of the macro for a dynamic table."""
    return scope.call("dbt.default__get_rename_sql", relation.replace(type=KIND), new_name)


def snowflake__get_create_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    if relation.type in KINDS:
        return scope.call(f"snowflake__get_create_{relation.type}_as_sql", relation, sql)
    return scope.call("dbt.default__get_create_sql", relation, sql)


def snowflake__get_replace_sql(
    scope: Scope, existing_relation: Relation, target_relation: Relation, sql: Sql
) -> object:
    if (kind := existing_relation.type) == target_relation.type and kind in KINDS:
        return scope.call(f"snowflake__get_replace_{kind}_sql", target_relation, sql)
    return scope.call("dbt.default__get_replace_sql", existing_relation, target_relation, sql)


def snowflake__get_drop_sql(scope: Scope, relation: Relation) -> object:
    is_own = relation.type in KINDS
    return scope.call(f"snowflake__get_drop_{relation.type}_sql" if is_own else "dbt.default__get_drop_sql", relation)
