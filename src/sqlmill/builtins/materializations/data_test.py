"""Data tests."""

from __future__ import annotations

import json

from sqlmill.builtins.data_tests import ROWS_SHOWN, with_whole_rows
from sqlmill.builtins.statements import run_statement
from sqlmill.context.results import StoredResult, adapter_response
from sqlmill.context.scope import Scope
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json
from sqlmill.graph.results import Result, Rows

_ANY_ROW_FAILS = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}


def any_row_fails(config: Json) -> bool:
    return all(config[key] == usual for key, usual in _ANY_ROW_FAILS.items())


def materialization_test_default(scope: Scope) -> Json:
    config, sql, relations = scope.settings, scope.lookup("sql"), []
    connection, limit = scope.connection, config["limit"]
    if config.get("sql_header"):
        connection.execute(config["sql_header"])
    empty_sql, answer = scope.run.empty_tests.pop(scope.node.unique_id if scope.node else "", ("", None))
    no_rows = scope.dialect.no_rows(sql) if sql == empty_sql else None  # a pass over its relation found none
    is_usual = any_row_fails(config)
    # `limit` must not turn a failure into a pass, so it counts only where one row is enough to fail.
    counted = limit if limit and is_usual else None
    if scope.call("should_store_failures") and scope.this is not None:
        target = scope.this.replace(type="view" if config["store_failures_as"] == "view" else "table")
        create = connection.ddl.create_view if target.is_view else connection.ddl.create_table
        kept = scope.call("get_limit_subquery_sql", no_rows if no_rows and not target.is_view else sql, limit)
        existing = scope.run.database.find(target)
        connection.begin()
        connection.replace(existing, target, lambda new: connection.execute(create(new, kept, {})))
        connection.commit()
        relations.append(target)
        if counted == limit:
            sql = f"select * from {target}"
    rules = config["fail_calc"], config["warn_if"], config["error_if"], counted
    judging = str(scope.call("get_test_sql", sql, *rules))
    if no_rows and answer:
        scope.write(judging)
        if not is_usual:
            answer = connection.execute(scope.call("get_test_sql", no_rows, *rules))
        scope.results["main"] = StoredResult(adapter_response(answer), answer)
    else:
        run_statement(scope, "main", judging, fetch=True, begin=False)
    return {"relations": relations}


def judge(scope: Scope) -> Result:
    node, main = scope.node, scope.results.get("main")
    assert node is not None
    row = main.first_row() if main else {}
    if main is None or row.keys() - {"first_rows"} != {"failures", "should_warn", "should_error"}:
        raise TemplateError("A test's query must give one row with failures, should_warn and should_error.")
    response = {key: value for key, value in main.response.items() if value is not None}
    is_error = _is_true(row["should_error"]) and node.config["severity"].lower() == "error"
    if not (is_error or _is_true(row["should_warn"])):
        return Result(node=node, status="pass", failures=0, adapter_response=response)
    count = int(row["failures"] or 0)
    fails = is_error or scope.workspace.reporter.is_error("LogTestResult")
    rule = node.config["error_if" if is_error else "warn_if"]
    message = (
        f"Got {count} {'result' if count == 1 else 'results'}, configured to {'fail' if fails else 'warn'} if {rule}"
    )
    return Result(
        node=node,
        status="fail" if fails else "warn",
        message=message,
        failures=count,
        adapter_response=response,
        preview=_first_rows(scope, row),
        stored_failures=scope.workspace.reporter.mask(str(scope.this)) if scope.call("should_store_failures") else None,
    )


def _first_rows(scope: Scope, verdict: Json) -> Rows | None:
    if records := json.loads(verdict.get("first_rows") or "null"):
        return Rows(list(records[0]), [tuple(record.values()) for record in records])
    if scope.engine.capabilities.bills_queries:
        return None
    first = scope.connection.attempt(scope.dialect.first_rows(with_whole_rows(scope.lookup("sql")), ROWS_SHOWN))
    return Rows(first.columns, first.rows) if first else None


def _is_true(value: object) -> bool:
    return value.lower() in ("true", "t", "1") if isinstance(value, str) else bool(value)
