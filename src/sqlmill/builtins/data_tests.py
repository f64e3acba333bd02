"""The four built-in generic tests, and the query that judges any test."""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql


def test_not_null(scope: Scope, model: Sql, column_name: Sql) -> str:
    return f"select *\nfrom {model}\nwhere {column_name} is null"


def test_unique(scope: Scope, model: Sql, column_name: Sql) -> str:
    return (
        f"select {column_name} as unique_field, count(*) as n_records\nfrom {model}\n"
        f"where {column_name} is not null\ngroup by {column_name}\nhaving count(*) > 1"
    )


def test_accepted_values(scope: Scope, model: Sql, column_name: Sql, values: Iterable[Sql], quote: bool = True) -> str:
    # A value that is already escaped for dbt, which writes it between quotes as it is, stays the same.
    listed = [scope.dialect.text(str(value).replace("''", "'")) if quote else str(value) for value in values]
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
    return (
        f"select {fail_calc} as failures,\n"
        f"  {fail_calc} {warn_if} as should_warn, {fail_calc} {error_if} as should_error\n"
        f"from (\n{scope.call('get_limit_subquery_sql', main_sql, limit)}\n) dbt_internal_test"
    )
