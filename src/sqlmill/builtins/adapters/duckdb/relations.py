"""Macros for DuckDB's tables and files."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from sqlmill.builtins.contracts import is_enforced
from sqlmill.builtins.incremental_sql import as_list
from sqlmill.builtins.replacing import script
from sqlmill.builtins.statements import run_statement
from sqlmill.context.results import meant_type
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json, Model

if TYPE_CHECKING:
    from sqlmill.engines.duckdb.connection import DuckDBConnection

_FORMATS = ("parquet", "csv", "json")


def duckdb_escape_comment(scope: Scope, comment: str) -> str:
    return scope.dialect.text(comment)


def location_exists(scope: Scope, location: str) -> bool:
    return scope.adapter.location_exists(location)


def external_location(scope: Scope, relation: Relation, config: Json) -> str:
    is_folder = (config.get("options") or {}).get("partition_by")
    ending = "" if is_folder else f".{config.get('format') or 'parquet'}"
    return f"{scope.adapter.external_root()}/{relation.identifier}{ending}"


def external_read_format(scope: Scope, config: Json, rendered_options: Json) -> str:
    extension = os.path.splitext(config.get("location") or "")[1].lstrip(".").lower()
    kind = config.get("format") or rendered_options.get("format") or extension
    return kind if kind in _FORMATS else _FORMATS[0]


def external_sentinel_filter(scope: Scope, column_names: list[str]) -> str:
    """Leaves out the row of nulls that dbt writes to the file of an empty model."""
    return "where " + " or ".join(["false", *(f"{Relation.quoted(name)} is not null" for name in column_names)])


def render_write_options(scope: Scope, config: Json) -> Json:
    options = dict(config.get("options") or {})
    options |= {key: config.get(key) for key in ("format", "delimiter") if config.get(key)}
    return {key: scope.render(value) if isinstance(value, str) else value for key, value in options.items()}


def write_to_file(scope: Scope, relation: Relation, location: str, options: Sql) -> str:
    run_statement(scope, "write_to_file", f"copy {relation} to {scope.dialect.text(location)} ({options})")
    return ""


def _listed(scope: Scope, column: str, listing: str, table: Relation) -> list[str]:
    place = scope.connection.catalog.lowered(table.database or scope.engine.database, table.schema, table.identifier)
    where = f"(lower(database_name), lower(schema_name), lower(table_name)) = ({place})"
    return [value for (value,) in scope.connection.query(f"select distinct {column} from {listing} where {where}")]


def drop_indexes_on_relation(scope: Scope, relation: Relation) -> str:
    for name in _listed(scope, "index_name", "duckdb_indexes()", relation):
        scope.connection.execute(f"drop index {relation.replace(identifier=name).quote(identifier=True).render()}")
    return ""


def existing_constraint_types(scope: Scope, relation: Relation) -> list[str]:
    return sorted(
        kind.lower().replace(" ", "_") for kind in _listed(scope, "constraint_type", "duckdb_constraints()", relation)
    )


def enforced_constraint_types(scope: Scope) -> list[str]:
    """The kinds of constraint that the model's contract puts on its table."""
    if not (is_enforced(scope) and isinstance(node := scope.node, Model)):
        return []
    on_columns = (each for column in node.columns.values() for each in column.get("constraints") or [])
    return sorted({each["type"] for each in (*node.constraints, *on_columns)})


def _constraint_types(scope: Scope, relation: Relation | None) -> set[str]:
    stored = scope.call("existing_constraint_types", relation) if relation else []
    return {*scope.call("enforced_constraint_types"), *stored}


def has_foreign_key_constraints(scope: Scope, relation: Relation | None = None) -> bool:
    return "foreign_key" in _constraint_types(scope, relation)


def may_be_foreign_key_target(scope: Scope, relation: Relation | None = None) -> bool:
    return not _constraint_types(scope, relation).isdisjoint(("primary_key", "unique"))


def duckdb__dispatch_temporary_relation(scope: Scope, target_relation: Relation, batch_id: str = "") -> Json:
    """Each temporary table's name is unique already, whatever the batch."""
    return {"relation": scope.call("make_temp_relation", target_relation), "temporary": True}


def duckdb__alter_table_set_partitioned_by(scope: Scope, relation: Relation, partitioned_by: Sql) -> str:
    return f"alter table {relation.render()} set partitioned by ({partitioned_by});"


def duckdb__alter_table_set_sorted_by(scope: Scope, relation: Relation, sorted_by: Sql) -> str:
    return f"alter table {relation.render()} set sorted by ({sorted_by});"


def duckdb__seed_column_type(scope: Scope, column_type: str) -> str:
    return meant_type(scope.run, column_type)


def external_read_function(
    scope: Scope,
    read_location: str,
    format: str,
    config: Json,
    rendered_options: Json,
    column_names: list[str] | None = None,
) -> str:
    options = dict(config.get(f"{format}_read_options") or {})
    if format == "csv" and (delimiter := rendered_options.get("delimiter")):
        options.setdefault("delim", delimiter)
    return _connection(scope).reader(format, read_location, options)


def store_relation(
    scope: Scope,
    plugin: str,
    relation: Relation,
    location: str,
    format: str,
    config: Json,
    wrote_sentinel: bool = False,
) -> str:
    raise SqlmillError(f"The plugin '{plugin}' is Python from dbt-duckdb's package.{scope.dialect.adapter_advice}")


def flight_name(scope: Scope, parsed_model: Json) -> str:
    parts = (parsed_model.get(key) for key in ("package_name", "database", "schema", "alias"))
    return re.sub(r"[^\w-]", "-", "-".join(["dbt", *filter(None, parts)]))


def _connection(scope: Scope) -> DuckDBConnection:
    from sqlmill.engines.duckdb.connection import DuckDBConnection

    connection = scope.connection
    assert isinstance(connection, DuckDBConnection)
    return connection


def drop_foreign_key_dependents(scope: Scope, relation: Relation | None) -> list[Relation]:
    """The tables whose keys point at it keep their rows and lose only their constraints, so none is dropped."""
    if scope.execute and relation:
        _connection(scope).detach_children(relation)
    return []


def drop_relation_for_rebuild(scope: Scope, relation: Relation) -> object:
    dropped = scope.call("drop_foreign_key_dependents", relation)
    scope.adapter.drop_relation(relation)
    return dropped


def restore_foreign_key_dependents(scope: Scope, dropped: list[Relation]) -> str:
    """`drop_foreign_key_dependents` leaves nothing to restore."""
    return ""


def create_table_options(scope: Scope, relation: Relation, temporary: bool) -> str:
    return str(scope.settings.get("table_properties") or "")


def duckdb__get_create_table_options(
    scope: Scope, relation: Relation, temporary: bool, partitioned_by: Sql = None
) -> object:
    """Partitions are DuckLake's, and are set once the table is there."""
    return "" if temporary else scope.call("create_table_options", relation, temporary)


def is_in_ducklake(scope: Scope, relation: Relation) -> bool:
    where = f"type = 'ducklake' and database_name = {scope.dialect.text(relation.database)}"
    return scope.execute and scope.connection.has_rows(f"select 1 from duckdb_databases() where {where}")


def _layout(scope: Scope, relation: Relation, temporary: bool, *keys: str) -> str | None:
    columns = next(filter(None, (as_list(scope.settings.get(key)) for key in keys)), None)
    return ", ".join(columns) if columns and not temporary and is_in_ducklake(scope, relation) else None


def duckdb__get_partitioned_by(scope: Scope, relation: Relation, temporary: bool) -> str | None:
    return _layout(scope, relation, temporary, "partitioned_by", "partition_by")


def duckdb__get_sorted_by(scope: Scope, relation: Relation, temporary: bool) -> str | None:
    return _layout(scope, relation, temporary, "sorted_by", "sort_by")


def py_write_table(
    scope: Scope,
    temporary: bool,
    relation: Relation,
    compiled_code: str,
    partitioned_by: Sql = None,
    sorted_by: Sql = None,
    table_options: Sql = None,
) -> str:
    """A model's code, with a function that writes what it returns."""
    layout = {"partitioned": partitioned_by, "sorted": sorted_by}
    rows = "select * from model_rows"
    statements = [f"create table {relation.render()} {table_options or ''} as {rows} limit 0"]
    statements += [scope.call(f"duckdb__alter_table_set_{how}_by", relation, by) for how, by in layout.items() if by]
    sql = script([*statements, f"insert into {relation.render()} {rows}"])
    return (
        f"{compiled_code}\n\ndef materialize(df, con):\n    con.register('model_rows', df)\n    con.execute({sql!r})\n"
    )
