"""Macros that run SQL, and those that tell how a node is being run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlmill.builtins.registry import dispatched, macro
from sqlmill.context.results import StoredResult, adapter_response
from sqlmill.engines.dialect import Sql
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.context.scope import Scope


def run_statement(scope: Scope, name: str | None, sql: str, fetch: bool = False, begin: bool = True) -> StoredResult:
    """The statement named `main` is the one that a node reports, and keeps under target/run."""
    if name == "main":
        scope.write(sql)
    connection = scope.connection
    if begin:
        connection.begin()
    response = connection.execute(sql, None if fetch else 1)
    result = StoredResult(adapter_response(response), response if fetch else None)
    if name is not None:
        scope.results[name] = result
    return result


@macro
def statement(
    scope: Scope,
    name: str | None = None,
    fetch_result: bool = False,
    auto_begin: bool = True,
    language: str = "sql",
    *,
    caller: Callable[[], str],
) -> str:
    if language != "sql":
        raise TemplateError(f"statement() runs SQL, not {language}.")
    if scope.execute:
        run_statement(scope, name, str(caller()), fetch_result, auto_begin)
    return ""


@macro
def noop_statement(
    scope: Scope,
    name: str | None = None,
    message: Any = None,
    code: Any = None,
    rows_affected: Any = None,
    res: Any = None,
    *,
    caller: Callable[[], str],
) -> str:
    sql = caller()
    if name == "main":
        scope.write(sql)
    return scope.store_raw_result(name, message, code, rows_affected, res) if name else ""


@macro
def run_query(scope: Scope, sql: Sql) -> Any:
    return (
        run_statement(scope, "run_query_statement", str(sql), fetch=True, begin=False).table if scope.execute else None
    )


@macro
def run_hooks(scope: Scope, hooks: list[Json] | None, inside_transaction: bool = True) -> str:
    for hook in hooks or []:
        if hook.get("transaction", True) == inside_transaction and (sql := scope.render(hook["sql"]).strip()):
            if not inside_transaction:
                scope.connection.commit()
            run_statement(scope, None, sql, begin=inside_transaction)
    return ""


@macro
def make_hook_config(scope: Scope, sql: Sql, inside_transaction: bool) -> str:
    import json

    return json.dumps({"sql": str(sql), "transaction": inside_transaction})


@macro
def before_begin(scope: Scope, sql: Sql) -> str:
    return make_hook_config(scope, sql, False)


@macro
def in_transaction(scope: Scope, sql: Sql) -> str:
    return make_hook_config(scope, sql, True)


@macro
def after_commit(scope: Scope, sql: Sql) -> str:
    return make_hook_config(scope, sql, False)


@macro
def set_sql_header(scope: Scope, config: Any, *, caller: Callable[[], str]) -> str:
    return str(config.set("sql_header", caller()))


@macro
def should_full_refresh(scope: Scope) -> bool:
    configured = scope.settings.get("full_refresh")
    return bool(scope.flags["FULL_REFRESH"] if configured is None else configured)


@macro
def should_store_failures(scope: Scope) -> bool:
    configured = scope.settings.get("store_failures")
    return bool(scope.flags["STORE_FAILURES"] if configured is None else configured)


@macro
def is_incremental(scope: Scope) -> bool:
    if not scope.execute or scope.settings.get("materialized") != "incremental" or scope.this is None:
        return False
    existing = scope.run.database.find(scope.this)
    refreshing = scope.batch["replaces_table"] if scope.batch else scope.call("should_full_refresh")
    return existing is not None and existing.is_table and not refreshing


@macro
def is_core_v2(scope: Scope) -> bool:
    return False


@dispatched
def get_limit_subquery_sql(scope: Scope, sql: Sql, limit: int | None) -> str:
    return str(sql) if limit is None else scope.dialect.first_rows(sql, limit)


@dispatched
def get_empty_subquery_sql(scope: Scope, select_sql: Sql, select_sql_header: Sql = None) -> str:
    return f"{select_sql_header or ''}\n{scope.dialect.no_rows(select_sql)}"


@macro
def get_column_schema_from_query(scope: Scope, select_sql: Sql, select_sql_header: Sql = None) -> Any:
    if select_sql_header and scope.execute:
        scope.connection.execute(str(select_sql_header))
    return scope.adapter.get_column_schema_from_query(str(select_sql))


@dispatched
def get_columns_in_query(scope: Scope, select_sql: Sql) -> list[str]:
    return [column.name for column in get_column_schema_from_query(scope, select_sql)]


@dispatched
def validate_sql(scope: Scope, sql: Sql) -> StoredResult:
    return run_statement(scope, "validate_sql", f"explain {sql}", begin=False)


@dispatched
def collect_freshness(scope: Scope, source: Sql, loaded_at_field: Sql, filter: Sql = None) -> StoredResult:
    latest = f"select max({loaded_at_field}) from {source}{f' where {filter}' if filter else ''}"
    return collect_freshness_custom_sql(scope, source, latest)


@dispatched
def collect_freshness_custom_sql(scope: Scope, source: Sql, loaded_at_query: Sql) -> StoredResult:
    sql = f"select (\n{loaded_at_query}\n) as max_loaded_at, {scope.call('current_timestamp')} as snapshotted_at"
    return run_statement(scope, "collect_freshness", sql, fetch=True, begin=False)
