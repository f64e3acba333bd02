"""The query that sets a model's rows beside those that a unit test expects."""

from __future__ import annotations

import re

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.statements import run_statement
from sqlmill.builtins.steps import FIXTURE
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.errors import TemplateError, suggest
from sqlmill.graph.nodes import Json
from sqlmill.sql.rewriting import without_final_semicolon


def materialization_unit_default(scope: Scope) -> Json:
    """For a project's own version to call."""
    expected = scope.settings.get("expected_sql") or scope.settings.get("expected_rows") or []
    run_statement(scope, "main", comparison_sql(scope, scope.lookup("sql"), expected), fetch=True, begin=False)
    return {"relations": []}


def comparison_sql(scope: Scope, sql: str, expected: str | list[Json]) -> str:
    """One query, so that the database gives both sides the same types."""
    describe = scope.connection.catalog.describe
    columns = describe(sql)
    if isinstance(expected, str):
        expected_sql = without_final_semicolon(expected)
        columns = _check_names([dict.fromkeys(c.name for c in describe(expected_sql))], columns, "the model")
    else:
        columns = _check_names(expected, columns, "the model") or columns
        expected_sql = rows_sql(scope, expected, columns, "the model")
        if expected and scope.follows("get_expected_sql"):
            types = {column.name.lower(): column.sql_type for column in columns}
            expected_sql = scope.call("get_expected_sql", expected, types, {c.name.lower(): c.quoted for c in columns})
    return str(scope.call("get_unit_test_sql", sql, expected_sql, [c.quoted for c in columns]))


def _check_names(rows: list[Json], columns: list[Column], owner: str) -> list[Column]:
    """The columns that the rows name."""
    named = []
    for name in dict.fromkeys(str(name) for row in rows for name in row):
        if (column := find_column(columns, name)) is None:
            present = [each.name for each in columns]
            hint = suggest(name, present) or f" Its columns are: {', '.join(present)}."
            raise TemplateError(f"A fixture names the column '{name}', which {owner} does not have.{hint}")
        named.append(column)
    return [column for column in columns if column in named]


def check_rows(rows: list[Json], columns: list[Column], owner: str) -> None:
    _check_names(rows, columns, owner)
    for name, value in (cell for row in rows for cell in row.items()):
        if (column := find_column(columns, str(name))) and _would_be_rounded(value, column):
            raise TemplateError(f"{value} has more decimals than {column.name} of {owner}, which is {column.sql_type}.")


def rows_sql(scope: Scope, rows: list[Json], columns: list[Column], owner: str) -> str:
    check_rows(rows, columns, owner)
    dialect = scope.dialect
    if scope.follows(*FIXTURE):
        types = {column.name: dialect.type_string() if column.is_string() else column.sql_type for column in columns}
        return str(scope.call("get_fixture_sql", rows, types))

    def cell(row: Json, column: Column) -> str:
        value = next(
            (value for name, value in row.items() if str(name).strip('"').lower() == column.name.lower()),
            None,
        )
        # A cast to varchar(n) would cut a longer text without a word.
        sql_type = dialect.type_string() if column.is_string() else column.sql_type
        return f"{dialect.fixture(value, sql_type)} as {column.quoted}"

    selects = [f"select {', '.join(cell(row, column) for column in columns)}" for row in rows or [{}]]
    return "\nunion all\n".join(selects) if rows else dialect.limit(selects[0], 0)


def _would_be_rounded(value: object, column: Column) -> bool:
    scale = 0 if column.is_integer() else column.numeric_scale
    fraction = re.fullmatch(r"-?\d*\.(\d*?)0*", str(value).strip())
    return scale is not None and fraction is not None and len(fraction[1]) > scale
