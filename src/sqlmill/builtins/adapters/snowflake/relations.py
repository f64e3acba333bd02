"""Macros that write Snowflake's DDL for tables and views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sqlmill.builtins.adapters.snowflake.adapter import SnowflakeAdapter
from sqlmill.builtins.relations import with_header
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import as_list, kind_word
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake.dialect import as_addressed, collated
from sqlmill.graph.nodes import Json


def optional(scope: Scope, name: str, value: object, quote_char: str = "", equals_char: str = "= ") -> str:
    closing = ")" if quote_char == "(" else quote_char
    return "" if value is None else f"{name} {equals_char}{quote_char}{value}{closing}\n"


def snowflake__create_table_as(
    scope: Scope, temporary: bool, relation: Relation, compiled_code: Sql, language: str = "sql"
) -> object:
    if language != "sql":
        return scope.call("py_write_table", compiled_code, relation, temporary)
    is_transient = scope.settings.get("tmp_relation_type") == "transient"
    kind = "info_schema" if not temporary else "transient" if is_transient else "temporary"
    return scope.call(f"snowflake__create_table_{kind}_sql", relation, compiled_code)


def snowflake__create_table_info_schema_sql(scope: Scope, relation: Relation, compiled_code: Sql) -> object:
    return scope.call("dbt.default__create_table_as", False, relation, compiled_code)


def snowflake__create_table_temporary_sql(scope: Scope, relation: Relation, compiled_code: Sql) -> object:
    return scope.call("dbt.default__create_table_as", True, relation, compiled_code)


def snowflake__create_table_transient_sql(scope: Scope, relation: Relation, compiled_code: Sql) -> str:
    return with_header(scope, scope.engine.ddl(scope.dialect, None).create_table(relation, str(compiled_code), {}))


def snowflake__get_replace_table_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    return scope.call("create_table_as", False, relation, sql)


def snowflake__create_view_as(scope: Scope, relation: Relation, sql: Sql) -> object:
    return scope.call("snowflake__create_view_as_with_temp_flag", relation, sql)


def snowflake__create_view_as_with_temp_flag(
    scope: Scope, relation: Relation, sql: Sql, is_temporary: bool = False
) -> str:
    if is_temporary:
        return with_header(scope, f"create or replace temporary view {relation.render()} as (\n{sql}\n)")
    creating = str(scope.call("dbt.default__create_view_as", relation, sql))
    if not (scope.execute and _lists_columns(scope)):
        return creating
    names = scope.call("get_columns_in_query", sql)
    listed = scope.call("get_persist_docs_column_list", scope.lookup("model")["columns"], names)
    return creating.replace(head := f"view {relation.render()}", f"{head} {listed}", 1)


def _lists_columns(scope: Scope) -> bool:
    """Whether the project writes a view's list of columns, as some do to give them masking policies."""
    steps = "get_persist_docs_column_list", "get_column_comment_sql"
    return scope.config.persist_column_docs() and scope.follows(*steps)


def snowflake__create_or_replace_view(scope: Scope) -> object:
    return scope.call("create_or_replace_view")


def materialization_view_snowflake(scope: Scope) -> object:
    made = scope.call("snowflake__create_or_replace_view")
    if scope.follows("snowflake__create_or_replace_view") and scope.this:  # dbt's leaves the comment to its caller
        scope.call("persist_docs", view := scope.this.replace(type="view"), scope.lookup("model"))
        scope.watcher.written(view, True)
    return made


def snowflake__persist_docs(
    scope: Scope, relation: Relation, model: Json, for_relation: bool = True, for_columns: bool = True
) -> object:
    has_comments = relation.is_view and _lists_columns(scope)
    return scope.call("dbt.default__persist_docs", relation, model, for_relation, for_columns and not has_comments)


def _description(column_name: str, column_dict: dict[str, Json]) -> str:
    spellings = (column_name, column_name.lower(), *(name for name in column_dict if name.upper() == column_name))
    return next((column_dict[name].get("description") or "" for name in spellings if name in column_dict), "")


def get_column_comment_sql(scope: Scope, column_name: str, column_dict: dict[str, Json]) -> str:
    comment = scope.dialect.text(_description(column_name, column_dict))
    return f"{scope.engine.relation.quoted(column_name)} comment {comment}"


def get_persist_docs_column_list(scope: Scope, model_columns: dict[str, Json], query_columns: Iterable[str]) -> str:
    return f"({', '.join(str(scope.call('get_column_comment_sql', name, model_columns)) for name in query_columns)})"


def snowflake__alter_column_comment(scope: Scope, relation: Relation, column_dict: dict[str, Json]) -> str:
    names = [column.name for column in scope.adapter.get_columns_in_relation(relation)]
    changes = [
        f"column {scope.call('get_column_comment_sql', name, column_dict)}"
        for name in names
        if _description(name, column_dict)
    ]
    kind = kind_word(as_addressed(relation))
    return f"alter {kind} {relation.render()} alter {', '.join(changes)};" if changes else ""


def snowflake__get_column_data_type_for_alter(scope: Scope, relation: Relation, column: Column) -> str:
    return collated(column, column.sql_type)


def snowflake__alter_relation_add_remove_columns(
    scope: Scope,
    relation: Relation,
    add_columns: Sequence[Column] | None = None,
    remove_columns: Sequence[Column] | None = None,
) -> str:
    type_of = scope.lookup("snowflake__get_column_data_type_for_alter")
    changes = {
        "add": [f"{column.quoted} {type_of(relation, column)}" for column in add_columns or []],
        "drop": [column.quoted for column in remove_columns or []],
    }
    for verb, columns in changes.items():
        if columns and scope.execute:
            scope.connection.execute(f"alter table {relation.render()} {verb} column {', '.join(columns)}")
    return ""


def snowflake__get_drop_view_sql(scope: Scope, relation: Relation) -> object:
    return scope.call("dbt.default__drop_view", relation)


def snowflake__show_object_metadata(scope: Scope, relation: Relation) -> object:
    return SnowflakeAdapter(scope).show("objects", relation)


def snowflake__is_catalog_linked_database(
    scope: Scope, relation: Relation | None = None, catalog_relation: Json | None = None
) -> bool:
    return bool(catalog_relation and catalog_relation.get("catalog_linked_database"))


def get_partition_by_keys(scope: Scope, catalog_relation: Json) -> list[str] | None:
    return as_list(catalog_relation.get("partition_by")) or None
