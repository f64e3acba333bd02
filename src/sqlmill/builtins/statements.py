"""Macros that run SQL, and those that tell how a node is being run."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import nullcontext

from sqlmill.context.config import Config
from sqlmill.context.results import StoredResult, adapter_response
from sqlmill.context.scope import Scope
from sqlmill.engines.dialect import Sql
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json


def run_statement(scope: Scope, name: str | None, sql: str, fetch: bool = False, begin: bool = True) -> StoredResult:
    """The statement named `main` is the one that a node reports, and keeps under target/run."""
    if not scope.follows("statement"):
        return _send(scope, name, sql, fetch, begin)
    with scope.watcher.writing() if name == "main" else nullcontext():
        scope.call("statement", name, fetch_result=fetch, auto_begin=begin, caller=lambda: sql)
    return scope.results.get(name or "") or StoredResult("OK")


def _send(scope: Scope, name: str | None, sql: str, fetch: bool, begin: bool) -> StoredResult:
    if name == "main":
        scope.write(sql)
    connection = scope.connection
    if begin:
        connection.begin()
    with scope.watcher.writing() if name == "main" else nullcontext():
        response = connection.execute(scope.with_fixtures(sql), None if fetch else 1)
    result = StoredResult(adapter_response(response), response if fetch else None)
    if name is not None:
        scope.results[name] = result
    return result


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
        _send(scope, name, str(caller()), fetch_result, auto_begin)
    return ""


def noop_statement(
    scope: Scope,
    name: str | None = None,
    message: object = None,
    code: object = None,
    rows_affected: object = None,
    res: object = None,
    *,
    caller: Callable[[], str],
) -> str:
    sql = caller()
    if name == "main":
        scope.write(sql)
    return scope.store_raw_result(name, message, code, rows_affected, res) if name else ""


def run_query(scope: Scope, sql: Sql) -> object:
    return run_statement(scope, "run_query_statement", str(sql), True, begin=False).table if scope.execute else None


def run_hooks(scope: Scope, hooks: list[Json] | None, inside_transaction: bool = True) -> str:
    for hook in hooks or []:
        if hook.get("transaction", True) == inside_transaction and (sql := scope.render(hook["sql"]).strip()):
            if not inside_transaction:
                scope.watcher.commit(scope.connection)
            run_statement(scope, None, sql, begin=inside_transaction)
    return ""


def make_hook_config(scope: Scope, sql: Sql, inside_transaction: bool) -> str:
    return json.dumps({"sql": str(sql), "transaction": inside_transaction})


def before_begin(scope: Scope, sql: Sql) -> object:
    return scope.call("make_hook_config", sql, False)


def in_transaction(scope: Scope, sql: Sql) -> object:
    return scope.call("make_hook_config", sql, True)


after_commit = before_begin


def set_sql_header(scope: Scope, config: Config, *, caller: Callable[[], str]) -> str:
    return str(config.set("sql_header", caller()))


def should_full_refresh(scope: Scope) -> bool:
    configured = scope.settings.get("full_refresh")
    return bool(scope.flags["FULL_REFRESH"] if configured is None else configured)


def should_store_failures(scope: Scope) -> bool:
    configured = scope.settings.get("store_failures")
    return bool(scope.flags["STORE_FAILURES"] if configured is None else configured)


def is_incremental(scope: Scope) -> bool:
    if not scope.execute or scope.settings.get("materialized") != "incremental" or scope.this is None:
        return False
    existing = scope.run.database.find(scope.this)
    return existing is not None and existing.is_table and not is_refresh(scope)


def is_refresh(scope: Scope) -> bool:
    """Whether an incremental model's table is to be made afresh."""
    return scope.batch.replaces_table if scope.batch else bool(scope.call("should_full_refresh"))


def is_core_v2(scope: Scope) -> bool:
    return False


def resolve_model_name(scope: Scope, input_model_name: object) -> str:
    return str(input_model_name)


def get_limit_sql(scope: Scope, sql: Sql, limit: int | None) -> str:
    return str(sql) if limit is None else scope.dialect.first_rows(sql, limit)


def get_limit_subquery_sql(scope: Scope, sql: Sql, limit: int | None) -> str:
    return str(scope.call("dbt.get_limit_sql", sql, limit))


def get_show_sql(scope: Scope, compiled_code: Sql, sql_header: Sql, limit: int | None) -> str:
    return f"{sql_header or ''}\n{scope.call('get_limit_subquery_sql', compiled_code, limit)}"


def get_empty_subquery_sql(scope: Scope, select_sql: Sql, select_sql_header: Sql = None) -> str:
    return f"{select_sql_header or ''}\n{scope.dialect.no_rows(select_sql)}"


def get_column_schema_from_query(scope: Scope, select_sql: Sql, select_sql_header: Sql = None) -> object:
    if select_sql_header and scope.execute:
        scope.connection.execute(str(select_sql_header))
    if scope.follows("get_empty_subquery_sql"):
        select_sql = scope.call("get_empty_subquery_sql", select_sql)
    return scope.adapter.get_column_schema_from_query(str(select_sql))


def get_columns_in_query(scope: Scope, select_sql: Sql) -> list[str]:
    return [column.name for column in scope.call("get_column_schema_from_query", select_sql)]


def validate_sql(scope: Scope, sql: Sql) -> StoredResult:
    return run_statement(scope, "validate_sql", f"explain {sql}", begin=False)


def collect_freshness(scope: Scope, source: Sql, loaded_at_field: Sql, filter: Sql = None) -> object:
    latest = f"select max({loaded_at_field}) from {source}{f' where {filter}' if filter else ''}"
    return scope.call("collect_freshness_custom_sql", source, latest)


def collect_freshness_custom_sql(scope: Scope, source: Sql, loaded_at_query: Sql) -> StoredResult:
    sql = f"select (\n{loaded_at_query}\n) as max_loaded_at, {scope.call('current_timestamp')} as snapshotted_at"
    return run_statement(scope, "collect_freshness", sql, fetch=True, begin=False)
