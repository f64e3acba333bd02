"""Macros that list what Snowflake holds. The columns of their results have the names that dbt gives them.

https://docs.snowflake.com/en/sql-reference/info-schema
"""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.builtins.catalog import catalog_from_parts, where_any
from sqlmill.context.results import agate_table
from sqlmill.context.scope import Scope
from sqlmill.engines.driver import Row
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake.dialect import PAGE_ROWS

_NAME = {"table_database": "table_catalog", "table_schema": "table_schema", "table_name": "table_name"}
_STATISTICS = {"row_count": "Rows", "bytes": "Bytes", "clustering_key": "Clustering key"}


def snowflake__show_objects_sql(
    scope: Scope, schema: Relation | str, max_results_per_iter: int = PAGE_ROWS, watermark: str | None = None
) -> str:
    place = schema if isinstance(schema, str) else schema.without_identifier()
    start = f" from {scope.dialect.text(watermark)}" if watermark else ""
    return f"show objects in schema {place} limit {max_results_per_iter}{start}"


def snowflake__list_relations_without_caching(
    scope: Scope, schema_relation: Relation | str, max_iter: int = 10_000, max_results_per_iter: int = PAGE_ROWS
) -> object:
    rows: list[Row] = []
    columns, last = ["name"], None
    for _ in range(max_iter if scope.execute else 0):
        sql = scope.call("snowflake__show_objects_sql", schema_relation, max_results_per_iter, last)
        page = scope.connection.execute(str(sql))
        columns, rows = [column.lower() for column in page.columns], rows + page.rows
        if len(page.rows) < max_results_per_iter:
            break
        last = rows[-1][columns.index("name")]
    return agate_table(columns, rows)


def snowflake__list_function_relations_without_caching(scope: Scope, schema_relation: Relation) -> object:
    return scope.call("run_query", f"show user functions in schema {schema_relation.without_identifier()}")


def snowflake__list_schemas(scope: Scope, database: str) -> object:
    return scope.call("run_query", f"show terse schemas in database {database} limit {PAGE_ROWS}")


def _select(columns: dict[str, str], information_schema: Relation, view: str) -> str:
    listed = ",\n  ".join(f'{value} as "{name}"' for name, value in (_NAME | columns).items())
    return f"select {listed}\nfrom {information_schema.information_schema(view).render()}"


def snowflake__get_catalog_tables_sql(scope: Scope, information_schema: Relation) -> str:
    columns = {"table_type": "table_type", "table_comment": "comment", "table_owner": "table_owner"}
    for name, label in _STATISTICS.items():
        parts = {"label": f"'{label}'", "value": name, "description": "''", "include": f"({name} is not null)"}
        columns |= {f"stats:{name}:{part}": value for part, value in parts.items()}
    return _select(columns, information_schema, "tables")


def snowflake__get_catalog_columns_sql(scope: Scope, information_schema: Relation) -> str:
    columns = {"column_name": "column_name", "column_index": "ordinal_position"}
    return _select(columns | {"column_type": "data_type", "column_comment": "comment"}, information_schema, "columns")


def snowflake__get_catalog_results_sql(scope: Scope) -> str:
    names = ", ".join(map(Relation.quoted, _NAME))
    return f'select * from tables join columns using ({names}) order by "column_index"'


def snowflake__catalog_equals(scope: Scope, field: str, value: str) -> str:
    return f"upper({Relation.quoted(field)}) = {scope.dialect.text(value.upper())}"


def _where(scope: Scope, places: Iterable[dict[str, str | None]]) -> str:
    compare = scope.lookup("snowflake__catalog_equals")
    return where_any([compare(*pair) for pair in place.items() if pair[1]] for place in places)


def snowflake__get_catalog_schemas_where_clause_sql(scope: Scope, schemas: Iterable[str]) -> str:
    return _where(scope, ({"table_schema": schema} for schema in schemas))


def snowflake__get_catalog_relations_where_clause_sql(scope: Scope, relations: Iterable[Relation]) -> str:
    return _where(scope, ({"table_schema": each.schema, "table_name": each.identifier} for each in relations))


def snowflake__get_catalog(scope: Scope, information_schema: Relation, schemas: Iterable[str]) -> object:
    return catalog_from_parts(scope, information_schema, "schemas", schemas)


def snowflake__get_catalog_relations(
    scope: Scope, information_schema: Relation, relations: Iterable[Relation]
) -> object:
    return catalog_from_parts(scope, information_schema, "relations", relations)
