"""The parts of a query for what a dataset holds. Their columns have the names that dbt gives them.

Each reads those before it, as table_shards, tables, table_stats, columns and column_stats. The tables whose names
differ only in a final date count as one: https://cloud.google.com/bigquery/docs/information-schema-tables
"""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.builtins.steps import BIGQUERY_CATALOG
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation

_PLACE = "table_catalog, table_schema"
_DATE = "r'_([0-9]{8})$'"
_STATISTICS = {  # each one's label, its value and when it is shown
    "date_shards": ("Date shards", "shard_count", "is_date_shard"),
    "date_shard_min": ("First date shard", "shard_min", "is_date_shard"),
    "date_shard_max": ("Last date shard", "shard_max", "is_date_shard"),
    "num_rows": ("Rows", "row_count", "is_table"),
    "num_bytes": ("Bytes", "size_bytes", "is_table"),
    "partitioning_type": ("Partitioned by", "column_stats.partition_column", "is_partitioned"),
    "clustering_fields": ("Clustered by", "clustering_columns", "is_clustered"),
}


def _view(information_schema: Relation, name: str) -> str:
    return information_schema.information_schema(name).render()


def _bigquery__get_table_shards_sql(scope: Scope, information_schema: Relation) -> str:
    sizes = scope.engine.relation(information_schema.database, information_schema.schema, "__TABLES__").render()
    return f"""select {_PLACE}, regexp_replace(table_name, {_DATE}, '_') as table_name, table_name as shard_name,
  regexp_extract(table_name, {_DATE}) as shard_index, regexp_contains(table_name, {_DATE}) as is_date_shard,
  if(table_type = 'BASE TABLE', 'table', lower(table_type)) as table_type, table_type = 'BASE TABLE' as is_table,
  json_value(option_value) as table_comment, size_bytes, row_count
from {_view(information_schema, "TABLES")}
left join (
  select table_name, option_value from {_view(information_schema, "TABLE_OPTIONS")} where option_name = 'description'
) as descriptions using (table_name)
left join (select table_id as table_name, size_bytes, row_count from {sizes}) as sizes using (table_name)"""


def _bigquery__get_tables_sql(scope: Scope) -> str:
    last = ", ".join(f"max({name}) as {name}" for name in ("is_date_shard", "table_type", "is_table", "table_comment"))
    return f"select {_PLACE}, table_name, {last}\nfrom table_shards group by 1, 2, 3"


def _bigquery__get_table_stats_sql(scope: Scope) -> str:
    return f"""select {_PLACE}, table_name, max(shard_name) as latest_shard_name,
  min(shard_index) as shard_min, max(shard_index) as shard_max, count(shard_index) as shard_count,
  sum(size_bytes) as size_bytes, sum(row_count) as row_count
from table_shards group by 1, 2, 3"""


def _bigquery__get_columns_sql(scope: Scope, information_schema: Relation) -> str:
    """A struct's fields follow it, each under its path."""
    return f"""select {_PLACE}, table_name as shard_name, field_path as column_name,
  row_number() over (partition by table_name order by ordinal_position, field_path) as column_index,
  fields.data_type as column_type, fields.description as column_comment,
  if(is_partitioning_column = 'YES', 1, 0) as is_partitioning_column,
  if(is_partitioning_column = 'YES', field_path, null) as partition_column,
  if(clustering_ordinal_position is null, 0, 1) as is_clustering_column,
  if(clustering_ordinal_position is null, null, field_path) as cluster_column, clustering_ordinal_position
from {_view(information_schema, "COLUMNS")} as tops
join {_view(information_schema, "COLUMN_FIELD_PATHS")} as fields using ({_PLACE}, table_name, column_name)"""


def _bigquery__get_column_stats_sql(scope: Scope) -> str:
    return f"""select {_PLACE}, shard_name,
  max(is_partitioning_column) = 1 as is_partitioned, max(partition_column) as partition_column,
  max(is_clustering_column) = 1 as is_clustered,
  string_agg(cluster_column, ', ' order by clustering_ordinal_position) as clustering_columns
from columns group by 1, 2, 3"""


def _bigquery__get_extended_catalog_sql(scope: Scope) -> str:
    statistics = ",\n  ".join(
        f"{value} as stats__{name}__{part}"
        for name, (label, amount, is_shown) in _STATISTICS.items()
        for part, value in {"label": f"'{label}'", "value": amount, "description": "''", "include": is_shown}.items()
    )
    return f"""select tables.table_catalog as table_database, tables.table_schema,
  concat(tables.table_name, if(is_date_shard, '*', '')) as table_name, table_type, table_comment,
  column_name, column_index, column_type, column_comment,
  {statistics}
from tables
join table_stats on table_stats.table_name = tables.table_name
join columns on columns.shard_name = latest_shard_name
join column_stats on column_stats.shard_name = latest_shard_name"""


def bigquery__get_catalog(scope: Scope, information_schema: Relation, schemas: Iterable[str]) -> object:
    if not scope.follows(*BIGQUERY_CATALOG):  # the API answers for free
        return scope.call("dbt.default__get_catalog", information_schema, schemas)
    queries = []
    for schema in schemas:
        dataset = scope.engine.relation(information_schema.database, schema).information_schema()
        ctes = {
            "table_shards": scope.call("_bigquery__get_table_shards_sql", dataset),
            "tables": scope.call("_bigquery__get_tables_sql"),
            "table_stats": scope.call("_bigquery__get_table_stats_sql"),
            "columns": scope.call("_bigquery__get_columns_sql", dataset),
            "column_stats": scope.call("_bigquery__get_column_stats_sql"),
        }
        named = ",\n".join(f"{name} as (\n{sql}\n)" for name, sql in ctes.items())
        queries.append(f"select * from (with {named}\n{scope.call('_bigquery__get_extended_catalog_sql')}\n) as found")
    return scope.call("run_query", "\nunion all\n".join(queries))
