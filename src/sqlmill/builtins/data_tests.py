"""The four built-in generic tests, and the query that judges any test."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.graph.nodes import GenericTest

ROWS_SHOWN = 5


def test_not_null(scope: Scope, model: Sql, column_name: Sql) -> str:
    needs_rows = scope.call("should_store_failures") or scope.settings.get("fail_calc", "count(*)") != "count(*)"
    return f"select {'*' if needs_rows else column_name}\nfrom {model}\nwhere {column_name} is null"


def with_whole_rows(sql: str) -> str:
    """The query of `not_null` with every column, since a null alone does not tell which row it is in."""
    return re.sub(r"select (.+)(\nfrom (?s:.*)\nwhere \1 is null)$", r"select *\2", sql)


def test_unique(scope: Scope, model: Sql, column_name: Sql) -> str:
    rows, value = model, column_name
    # Not every engine can group by an expression, or by a column with the name of the count.
    if not re.fullmatch(r"""(?i)(?!\W?n_records\b)(\w+|"[^"]+"|`[^`]+`)""", str(column_name)):
        rows, value = f"(select {column_name} as unique_field from {model}) as found", "unique_field"
    return (
        f"select {value} as unique_field, count(*) as n_records\nfrom {rows}\n"
        f"where {value} is not null\ngroup by {value}\nhaving count(*) > 1"
    )


def accepted_literals(scope: Scope, values: Iterable[Sql], quote: bool) -> list[str]:
    # A value that is already escaped for dbt, which writes it between quotes as it is, stays the same.
    return [scope.dialect.text(str(value).replace("''", "'")) if quote else str(value) for value in values]


def test_accepted_values(scope: Scope, model: Sql, column_name: Sql, values: Iterable[Sql], quote: bool = True) -> str:
    listed = accepted_literals(scope, values, quote)
    return (
        f"select * from (\n    select {column_name} as value_field, count(*) as n_records\n"
        f"    from {model}\n    group by {column_name}\n) as found\nwhere value_field not in ({', '.join(listed)})"
    )


def test_relationships(scope: Scope, model: Sql, column_name: Sql, to: Sql, field: Sql) -> str:
    return (
        f"select from_field\nfrom (select {column_name} as from_field from {model}) as children\n"
        f"left join (select {field} as to_field from {to}) as parents on from_field = to_field\n"
        "where from_field is not null and to_field is null"
    )


def get_where_subquery(scope: Scope, relation: Sql) -> Sql:
    where = scope.config.get("where")
    return f"(select * from {relation} where {where}) dbt_subquery" if where else relation


def get_test_sql(scope: Scope, main_sql: Sql, fail_calc: Sql, warn_if: Sql, error_if: Sql, limit: int | None) -> str:
    rows = scope.dialect.rows_as_json.format(alias="dbt_internal_test", count=ROWS_SHOWN)
    return (
        f"select {fail_calc} as failures,\n"
        f"  {fail_calc} {warn_if} as should_warn, {fail_calc} {error_if} as should_error"
        + (f",\n  {rows} as first_rows" if rows and _gives_only_what_it_reads(scope) else "")
        + f"\nfrom (\n{scope.call('get_limit_subquery_sql', main_sql, limit)}\n) dbt_internal_test"
    )


def _gives_only_what_it_reads(scope: Scope) -> bool:
    """Whether a test's rows cost no more than their number. Counting reads only the columns that a filter needs."""
    if not isinstance(node := scope.node, GenericTest) or node.test_metadata.get("namespace"):
        return False
    name, is_counted = node.test_metadata["name"], node.config["fail_calc"] == "count(*)"
    is_own = name in ("unique", "accepted_values", "relationships") and not scope.follows(f"test_{name}")
    return is_own and is_counted and not scope.call("should_store_failures")
