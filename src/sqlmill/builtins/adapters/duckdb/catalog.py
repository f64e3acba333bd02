"""The parts of a query for what DuckDB holds. Their columns have the names that dbt gives them."""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.builtins.catalog import catalog_from_parts, where_any
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation

_PLACE = "database_name as table_database, schema_name as table_schema"


def _in_database(scope: Scope, information_schema: Relation, select: str) -> str:
    """A WHERE clause can follow it."""
    database = scope.dialect.text(information_schema.database or scope.engine.database)
    return f"select * from (select * from (\n{select}\n) where lower(table_database) = lower({database}))"


def duckdb__get_catalog_tables_sql(scope: Scope, information_schema: Relation) -> str:
    tables = f"select {_PLACE}, table_name, 'BASE TABLE' as table_type, comment as table_comment from duckdb_tables()"
    views = f"select {_PLACE}, view_name, 'VIEW', comment from duckdb_views() where not internal"
    return _in_database(scope, information_schema, f"{tables}\nunion all {views}")


def duckdb__get_catalog_columns_sql(scope: Scope, information_schema: Relation) -> str:
    columns = "table_name, column_name, column_index, data_type as column_type, comment as column_comment"
    return _in_database(scope, information_schema, f"select {_PLACE}, {columns} from duckdb_columns()")


def duckdb__get_catalog_results_sql(scope: Scope) -> str:
    place = "table_database, table_schema, table_name"
    return f"select *, null as table_owner from tables join columns using ({place}) order by {place}, column_index"


def _named(scope: Scope, **names: str | None) -> list[str]:
    return [f"lower({column}) = {scope.dialect.text(name.lower())}" for column, name in names.items() if name]


def duckdb__get_catalog_schemas_where_clause_sql(scope: Scope, schemas: Iterable[str]) -> str:
    return where_any(_named(scope, table_schema=schema) for schema in schemas)


def duckdb__get_catalog_relations_where_clause_sql(scope: Scope, relations: Iterable[Relation]) -> str:
    return where_any(_named(scope, table_schema=each.schema, table_name=each.identifier) for each in relations)


def duckdb__get_catalog(scope: Scope, information_schema: Relation, schemas: Iterable[str]) -> object:
    return catalog_from_parts(scope, information_schema, "schemas", schemas)


def duckdb__get_catalog_relations(scope: Scope, information_schema: Relation, relations: Iterable[Relation]) -> object:
    return catalog_from_parts(scope, information_schema, "relations", relations)
