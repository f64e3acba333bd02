"""The steps of a seed's materialization. They work on the table of rows that they are given."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.materializations.seed import seed_types
from sqlmill.builtins.statements import run_statement
from sqlmill.context.results import open_seed
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import BACKUP
from sqlmill.errors import DataError, TemplateError
from sqlmill.graph.nodes import Json, Seed

if TYPE_CHECKING:
    import agate


def _target(scope: Scope) -> Relation:
    if scope.this is None:
        raise TemplateError("The macros that load a seed can be called only while a node is built.")
    return scope.this.replace(type="table")


def _definitions(scope: Scope, model: Json, table: agate.Table) -> dict[str, str]:
    """Each column's name and type, as SQL. The file tells more than agate's types do, such as how many digits."""
    known = model["config"].get("column_types") or {}
    if isinstance(scope.node, Seed):
        with open_seed(scope.run, scope.node) as seed:
            known = known | seed_types(scope, seed)
    quotes = model["config"].get("quote_columns")
    return {
        scope.engine.seed_column(name, quotes): known.get(name) or scope.adapter.convert_type(table, index)
        for index, name in enumerate(table.column_names)
    }


def create_csv_table(scope: Scope, model: Json, agate_table: agate.Table) -> str:
    columns = ", ".join(f"{name} {kind}" for name, kind in _definitions(scope, model, agate_table).items())
    sql = scope.connection.ddl.create_empty_table(_target(scope), columns, scope.settings)
    run_statement(scope, None, sql)
    return sql


def _retyped(scope: Scope, model: Json, old: Relation, table: agate.Table) -> list[tuple[Column, str]] | None:
    """The columns that need another type if the stored table is kept. None if it is to be made afresh."""
    catalog, dialect = scope.connection.catalog, scope.dialect
    nulls = [f"{dialect.cast('null', kind)} as {name}" for name, kind in _definitions(scope, model, table).items()]
    wanted, stored = catalog.describe(f"select {', '.join(nulls)}"), catalog.columns(old)
    pairs = [(column, new.sql_type) for new in wanted if (column := find_column(stored, new.name))]
    if not old.is_table or len(pairs) < len(wanted):
        return None
    if scope.follows("create_csv_table"):  # the types, and any other columns, are the project's choice
        return []
    if scope.connection.capabilities.has_transactions:
        return [] if wanted == stored else None
    return [(column, kind) for column, kind in pairs if column.sql_type != kind]  # a new table would lose its policies


def _refuse_rounding(column: Column, values: Iterable[object]) -> None:
    if (scale := 0 if column.is_integer() else column.numeric_scale) is None:
        return
    for value in values:
        if isinstance(value, Decimal) and len(f"{value:f}".partition(".")[2].rstrip("0")) > scale:
            raise DataError(
                f"{column.name} is {column.sql_type}, which would round {value}. "
                "Give it another type, and make the table afresh with --full-refresh."
            )


def reset_csv_table(
    scope: Scope, model: Json, full_refresh: bool, old_relation: Relation, agate_table: agate.Table
) -> object:
    """Empty the table, or make it afresh if the file no longer fits it."""
    connection = scope.connection
    connection.begin()
    if not full_refresh and (retyped := _retyped(scope, model, old_relation, agate_table)) is not None:
        scope.adapter.truncate_relation(old_relation)
        for column, sql_type in retyped:
            connection.retype_column(old_relation, column, sql_type)
        return f"{connection.ddl.truncate_verb} {old_relation.render()}"
    if not connection.capabilities.renames_with_indexes:
        scope.adapter.drop_relation(old_relation)
        return scope.call("create_csv_table", model, agate_table)
    # When a renamed table is dropped, its views and privileges go over to the one that took its name.
    backup = connection.staging_relation(old_relation, BACKUP)
    connection.rename(old_relation, backup)
    sql = scope.call("create_csv_table", model, agate_table)
    connection.drop_cascading(backup)
    return sql


def load_csv_rows(scope: Scope, model: Json, agate_table: agate.Table) -> str:
    """Returns the first batch's statement."""
    target, dialect = _target(scope), scope.dialect
    stored, types = scope.connection.catalog.columns(target), []
    for name in agate_table.column_names:
        if (column := find_column(stored, name)) is None:
            raise DataError(f"{target.render()} has no column {name}, which the seed has.")
        _refuse_rounding(column, agate_table.columns[name])
        # A cast to varchar(n) would cut a longer text without a word.
        types.append(dialect.type_string() if column.is_string() else column.sql_type)

    def cell(value: object, sql_type: str) -> str:
        return dialect.fixture(value if value is None or isinstance(value, bool) else str(value), sql_type)

    names = scope.call("get_seed_column_quoted_csv", model, agate_table.column_names)
    size, first = int(scope.call("get_batch_size")), ""
    for start in range(0, len(agate_table.rows), size):
        rows = (f"({', '.join(map(cell, row, types))})" for row in agate_table.rows[start : start + size])
        sql = f"insert into {target.render()} ({names}) values\n" + ",\n".join(rows)
        run_statement(scope, None, sql)
        first = first or sql
    return first


def get_csv_sql(scope: Scope, create_or_truncate_sql: Sql, insert_sql: Sql) -> str:
    return f"{create_or_truncate_sql};\n{insert_sql}"
