"""Macros that write a unit test's rows as SQL."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError, suggest
from sqlmill.graph.nodes import Json

Types = dict[str, str]  # by the column's name in lower case
_ACTUAL = "dbt_internal_unit_test_actual"


def format_row(scope: Scope, row: Json, column_name_to_data_types: Types) -> dict[str, str]:
    """Each value as SQL of its column's type."""
    cells, types = {str(name).strip('"').lower(): value for name, value in row.items()}, column_name_to_data_types
    for name in cells.keys() - types.keys():
        raise TemplateError(f"A fixture names the column '{name}', which is unknown.{suggest(name, list(types))}")
    return {name: _cell(scope, value, types[name]) for name, value in cells.items()}


def _cell(scope: Scope, value: object, sql_type: str) -> str:
    if not scope.follows("safe_cast", "string_literal"):
        return scope.dialect.fixture(value, sql_type)
    if isinstance(value, str) or hasattr(value, "isoformat"):
        value = scope.call("string_literal", scope.call("dbt.escape_single_quotes", value))
    # Ours would turn a mistake in a fixture into a null.
    convert = scope.lookup("safe_cast") if scope.follows("safe_cast") else scope.dialect.cast
    return str(convert("null" if value is None else value, sql_type))


def validate_fixture_rows(scope: Scope, rows: Sequence[Json], row_number: int) -> str:
    """A place for a project's own checks. Every engine takes any rows."""
    return ""


def get_columns_for_unit_tests(scope: Scope, relation: Relation) -> object:
    return scope.adapter.get_columns_in_relation(relation)


def _selects(scope: Scope, rows: Iterable[Json], types: Types, quoted: dict[str, str]) -> str:
    formatted = (scope.call("format_row", row, types) for row in rows)
    return "\nunion all\n".join(
        "select " + ", ".join(f"{cells[name]} as {shown}" for name, shown in quoted.items()) for cells in formatted
    )


def get_fixture_sql(scope: Scope, rows: Sequence[Json], column_name_to_data_types: Types | None) -> str:
    """Without types, the rows have the columns of `this`."""
    given = column_name_to_data_types or {
        column.name: column.sql_type for column in scope.call("get_columns_for_unit_tests", scope.this)
    }
    if not given:
        raise TemplateError(f"The types of {scope.this} are unknown until it is built.")
    types = {name.lower(): kind for name, kind in given.items()}
    scope.call("validate_fixture_rows", rows, 0)
    quoted = {name.lower(): scope.engine.relation.quoted(name) for name in given}
    sql = _selects(scope, (dict.fromkeys(types) | row for row in rows or [{}]), types, quoted)
    return sql if rows else scope.dialect.limit(sql, 0)


def get_expected_sql(
    scope: Scope, rows: Sequence[Json], column_name_to_data_types: Types, column_name_to_quoted: dict[str, str]
) -> str:
    """Only the columns that the rows name. With no rows, it is a query for `get_unit_test_sql` alone."""
    if not rows:
        return scope.dialect.limit(f"select * from {_ACTUAL}", 0)
    named = dict.fromkeys(str(name).strip('"').lower() for row in rows for name in row)
    quoted = {name: column_name_to_quoted.get(name, name) for name in named}
    return _selects(scope, (named | row for row in rows), column_name_to_data_types, quoted)


def get_unit_test_sql(scope: Scope, main_sql: Sql, expected_fixture_sql: Sql, expected_column_names: list[str]) -> str:
    names, side = ", ".join(expected_column_names), scope.engine.relation.quoted("actual_or_expected")
    actual = f"select {names}, 'actual' as {side} from (\n{main_sql}\n) as actual"
    if _ACTUAL in str(expected_fixture_sql):
        actual = f"with {_ACTUAL} as ({actual})\nselect * from {_ACTUAL}"
    return f"{actual}\nunion all\nselect {names}, 'expected' from (\n{expected_fixture_sql}\n) as expected"
