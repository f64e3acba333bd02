"""The statements that make Iceberg tables, for a project's own materialization.

https://docs.snowflake.com/en/sql-reference/sql/create-iceberg-table
"""

from __future__ import annotations

from sqlmill.builtins import contracts
from sqlmill.builtins.adapters.snowflake.dynamic_tables import definition
from sqlmill.builtins.relations import with_header
from sqlmill.builtins.replacing import script
from sqlmill.context.scope import Scope
from sqlmill.engines.ddl import as_list
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake.dialect import table_clauses
from sqlmill.engines.snowflake.dynamic import DynamicTable
from sqlmill.graph.nodes import Json

_TEXTS = ("external_volume", "catalog", "base_location", "target_file_size", "storage_serialization_policy")
_OF_ANY_CATALOG = (*_TEXTS, "iceberg_version", "max_data_extension_time_in_days")


def _options(scope: Scope, settings: Json, *more: str) -> str:
    given = {name: settings.get(name) for name in (*_OF_ANY_CATALOG, *more)}
    written = {name: scope.dialect.text(value) if value and name in _TEXTS else value for name, value in given.items()}
    return "".join(str(scope.call("optional", name, value)) for name, value in written.items())


def _in_snowflakes_catalog(scope: Scope, table: Relation) -> Json:
    config = scope.settings
    folders = config.get("base_location_root") or "_dbt", table.schema, table.identifier
    location = "/".join(filter(None, (*folders, config.get("base_location_subpath"))))
    return config | {"catalog": "SNOWFLAKE", "base_location": location}


def _head(scope: Scope, verb: str, table: Relation, columns: object, settings: Json, *more: str) -> str:
    keys = scope.call("get_partition_by_keys", settings)
    partitions = f"partition by ({', '.join(keys)})\n" if keys else ""
    options = _options(scope, settings, *more) + table_clauses(settings)
    return f"{verb} iceberg table {table.render()} {columns}\n{partitions}{options}"


def _checked(scope: Scope, sql: Sql) -> tuple[object, Sql]:
    """A contract's columns, if one is enforced, and the query that fills them."""
    if not (scope.execute and contracts.is_enforced(scope)):
        return "", sql
    scope.call("get_assert_columns_equivalent", sql)
    return scope.call("get_table_columns_and_constraints"), scope.call("get_select_subquery", sql)


def snowflake__create_table_built_in_sql(scope: Scope, relation: Relation, compiled_code: Sql) -> str:
    (columns, sql), settings = _checked(scope, compiled_code), _in_snowflakes_catalog(scope, relation)
    head = _head(
        scope, "create or replace", relation, columns, settings, "data_retention_time_in_days", "change_tracking"
    )
    alter, changes = f"alter iceberg table {relation.render()}", []
    if keys := ", ".join(as_list(settings.get("cluster_by"))):
        sql = f"select * from (\n{sql}\n) order by {keys}"
        changes = [
            f"{alter} cluster by ({keys})",
            f"{alter} resume recluster" * bool(settings.get("automatic_clustering")),
        ]
    return with_header(scope, script([f"{head} as (\n{sql}\n)", *changes]))


def _in_linked_database(scope: Scope, table: Relation, columns: object, settings: Json) -> str:
    """Such a database cannot replace a table in one statement."""
    head = _head(scope, "create", table, columns, settings | {"copy_grants": False}, "auto_refresh")
    return script([f"drop table if exists {table.render()}", head])


def snowflake__create_table_iceberg_rest_sql(scope: Scope, relation: Relation, compiled_code: Sql) -> str:
    columns, sql = _checked(scope, compiled_code)
    return with_header(scope, f"{_in_linked_database(scope, relation, columns, scope.settings)} as (\n{sql}\n)")


def snowflake__create_table_iceberg_rest_with_glue(
    scope: Scope, relation: Relation, compiled_code: Sql, catalog_relation: Json
) -> str:
    """Glue takes no CREATE ... AS SELECT, and only names in lower case."""
    sql = _checked(scope, compiled_code)[1]
    columns = ", ".join(
        f"{relation.quoted(each.name.lower())} {'string' if each.is_string() else each.sql_type}"
        for each in scope.adapter.get_column_schema_from_query(str(sql))
    )
    table = relation.replace(schema=str(relation.schema).lower(), identifier=str(relation.identifier).lower())
    table = table.quote(schema=True, identifier=True)
    given = {key: value for key, value in catalog_relation.items() if value is not None}
    made = _in_linked_database(scope, table, f"({columns})", scope.settings | given)
    return with_header(scope, f"{made};\ninsert into {table.render()}\n{sql}\n")


def snowflake__create_dynamic_table_built_in_sql(
    scope: Scope, dynamic_table: DynamicTable, relation: Relation, sql: Sql
) -> str:
    options = _options(scope, _in_snowflakes_catalog(scope, relation))
    return definition(scope, dynamic_table, relation, sql, replaces=False, iceberg=options)


def snowflake__replace_dynamic_table_built_in_sql(
    scope: Scope, dynamic_table: DynamicTable, relation: Relation, sql: Sql
) -> str:
    options = _options(scope, _in_snowflakes_catalog(scope, relation))
    return definition(scope, dynamic_table, relation, sql, replaces=True, iceberg=options)
