"""Incremental models and snapshots without writing their new rows twice.

As in dbt, the new rows are a temporary view. Its columns show whether they fit the table, and the statement that reads
it fails, and so changes nothing, at a row that needs more care. Only then are the rows staged in the usual way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sqlmill.builtins.contracts import is_enforced, promised_columns
from sqlmill.builtins.incremental_sql import find_column, key_parts
from sqlmill.builtins.materializations import incremental, snapshot, unstaged
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.column_types import family
from sqlmill.builtins.statements import run_statement
from sqlmill.builtins.steps import SCHEMA_CHANGES, SNAPSHOT_CHANGES
from sqlmill.context.adapter import check_snapshot_columns
from sqlmill.context.event_time import between
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json
from sqlmill.sql.scripts import is_ordered

_MARK = "sqlmill_must_stage"
# The second is what INSERT and MERGE say of a text that its column cannot hold.
_MUST_STAGE = (f"{_MARK}1", "is too long and would be truncated")


def materialization_incremental_snowflake(scope: Scope) -> object:
    return scope.call("dbt.materialization_incremental_default", _write_incremental)


def materialization_snapshot_snowflake(scope: Scope) -> object:
    return scope.call("dbt.materialization_snapshot_default", _write_snapshot)


def _failing_if(condition: str, mark: str = _MARK, number: int = 1) -> str:
    """A filter that passes every row, or fails. Snowflake has no ERROR(), and may work out any branch of a CASE."""
    return f"cast(repeat('{mark}', iff({condition}, 1, 0)) || '{number}' as integer) = {number}"


def _checked(sql: str, fault: str) -> str:
    """`fault` has a window function, so that it cannot be tested on rows that the query's own filters remove."""
    return f"select * from (\n{sql}\n)\nqualify {_failing_if(fault)}"


def _is_repeated(key: Sequence[str]) -> str:
    return f"count(*) over (partition by {', '.join(key)}) > 1"


def _is_written(write: Callable[[], object]) -> bool:
    """False if the rows must be staged."""
    try:
        write()
    except DatabaseError as error:
        if not any(sign in error.message for sign in _MUST_STAGE):
            raise
        return False
    return True


@contextmanager
def _view(build: Build, sql: str) -> Iterator[Relation]:
    view = build.temporary().replace(type="view")
    run_statement(build.scope, None, str(build.scope.call("snowflake__create_view_as_with_temp_flag", view, sql, True)))
    try:
        yield view
    except DatabaseError:  # the node may go on, in another way
        build.connection.attempt(build.connection.ddl.drop(view))
        raise
    build.connection.drop(view)


def _as_written(incoming: Sequence[Column], stored: Sequence[Column]) -> list[Column]:
    """The new rows' columns, with the stored length of each text: a longer value fails the write."""
    pairs = ((find_column(stored, new.name), new) for new in incoming)
    return [old if old and old.name == new.name and old.is_string() and new.is_string() else new for old, new in pairs]


def _differs_in_case(incoming: Sequence[Column], stored: Sequence[Column]) -> bool:
    return any((old := find_column(stored, new.name)) and old.name != new.name for new in incoming)


def _refusing_nulls(parts: dict[int, str], condition: str = "true") -> str:
    faults = {number: f"({part}) is null and {condition}" for number, part in parts.items()}
    return " and ".join(_failing_if(fault, unstaged.NULL_KEY, number) for number, fault in faults.items())


def _with_checks(build: Build, sql: str, not_null: dict[int, str] | None = None) -> str:
    """The query, failing at a repeated key or a row outside its batch, and at a null in the given parts of the key."""
    scope, config = build.scope, build.config
    if key := incremental.unique_key(build):
        is_given = f"count(*) over (partition by {', '.join(key)}) > 0"  # as in `_checked`
        return _checked(sql, _is_repeated(key)) + (f" and {_refusing_nulls(not_null, is_given)}" if not_null else "")
    if scope.batch:
        inside = between(scope.dialect, config["event_time"], *scope.batch.span)
        return _checked(sql, f"max(iff({inside}, 0, 1)) over () = 1")
    return sql


def _write_incremental(build: Build, sql: str) -> bool:
    rows = _with_checks(build, sql)
    if incremental.starts_afresh(build):
        if rows == sql:
            return False
        if not build.config.get("cluster_by") and is_ordered(sql, "snowflake"):
            return _start_beside(build, sql)
        create = partial(build.scope.call, "get_create_table_as_sql", False)
        return _is_written(lambda: build.replace(lambda new: create(new, rows)))
    if unstaged.awaits_rename(build):
        return False

    def write() -> None:
        if not (_view_serves(build) and unstaged.matching_nulls(build, partial(_write_from_view, build, sql))):
            unstaged.write_checked(build, rows, _refusing_nulls, ["snowflake_dml_explicit_transaction"])

    return _is_written(write)


def _view_serves(build: Build) -> bool:
    scope, key, batch = build.scope, build.config["unique_key"], build.scope.batch
    strategy = build.config["incremental_strategy"] or "default"
    kind = str(scope.call("dbt_snowflake_get_tmp_relation_type", strategy, key, "sql")).strip()
    if kind != "view" or build.only_adds or (batch and (key or batch.catches_up)):
        return False
    if incremental.matched_key(build) != incremental.unique_key(build):
        return False
    return not scope.follows("process_schema_changes", *SCHEMA_CHANGES)


def _write_from_view(build: Build, sql: str, not_null: dict[int, str]) -> bool:
    """False if the rows do not fit the table."""
    scope = build.scope
    if is_enforced(scope):
        scope.call("get_assert_columns_equivalent", sql)
    with _view(build, _with_checks(build, sql, not_null)) as view:
        stored, incoming = map(build.connection.catalog.columns, (build.target, view))
        if _differs_in_case(incoming, stored):
            return False
        incoming = promised_columns(scope) if is_enforced(scope) else _as_written(incoming, stored)
        added = _only_added(build, stored, incoming)
        if not (columns := unstaged.columns_to_write(build, [*stored, *added], incoming)):
            return False
        with _adding(build, added):
            incremental.run_strategy(build, view, columns)
    return True


def _only_added(build: Build, stored: Sequence[Column], incoming: Sequence[Column]) -> list[Column]:
    """The columns that the table is to gain. None if it also loses one, which may be the same under another name."""
    follows = build.config["on_schema_change"] in ("append_new_columns", "sync_all_columns")
    if not (follows and all(find_column(incoming, column.name) for column in stored)):
        return []
    return [column for column in incoming if not find_column(stored, column.name)]


@contextmanager
def _adding(build: Build, columns: list[Column]) -> Iterator[None]:
    """New columns hold no values until the write succeeds, so they go again if it fails."""
    if columns:
        build.scope.call("alter_relation_add_remove_columns", build.target, columns, [])
    try:
        yield
    except DatabaseError:
        if columns and not build.connection.driver.cancelled and not _holds_values(build, columns):
            build.scope.call("alter_relation_add_remove_columns", build.target, [], columns)
        raise


def _holds_values(build: Build, columns: list[Column]) -> bool:
    """A write whose answer was lost may have been stored."""
    is_filled = " or ".join(f"{column.quoted} is not null" for column in columns)
    return build.connection.has_rows(f"select 1 from {build.target} where {is_filled}")


def _start_beside(build: Build, sql: str) -> bool:
    """A window would undo the query's order, by which later queries skip rows. So the keys are read afterwards."""
    connection = build.connection
    built = connection.staging_relation(build.target)
    build.run_main(build.scope.call("get_create_table_as_sql", False, built, sql))
    try:
        incremental.check_first_rows(build, built, bool(incremental.unique_key(build)))
    except Exception:
        connection.execute_cleanup(connection.ddl.drop(built))
        raise
    connection.publish(build.existing, built, build.target)
    build.was_replaced = True
    return True


def _strategy(build: Build) -> Json:
    choose, model = build.scope.call("strategy_dispatch", build.config["strategy"]), build.scope.lookup("model")
    strategy: Json = choose(model, snapshot.STORED, snapshot.INCOMING, build.config, bool(build.existing))
    return strategy


def _start_snapshot(build: Build, sql: str) -> bool:
    if header := build.config.get("sql_header"):
        build.connection.execute(header)
    strategy, create = _strategy(build), build.connection.ddl.create_table
    rows = _checked(sql, _is_repeated(key_parts(strategy["unique_key"])))
    versions = build.scope.call("build_snapshot_table", strategy, rows)
    return _is_written(lambda: build.replace(lambda new: create(new, versions, build.config)))


def _write_snapshot(build: Build, sql: str) -> bool:
    scope = build.scope
    if not build.existing:
        return _start_snapshot(build, sql)
    if scope.follows(*SNAPSHOT_CHANGES) or unstaged.awaits_rename(build):
        return False
    with _view(build, sql) as view:
        stored, incoming = map(build.connection.catalog.columns, (build.target, view))
        table = snapshot.SnapshotTable(build, _strategy(build), "dbt_new_rows", _as_written(incoming, stored))
        check_snapshot_columns(stored, table.names, table.marks_deleted)
        start = find_column(stored, table.names["dbt_valid_from"])
        if start is None or _differs_in_case(incoming, stored) or not unstaged.snapshot_fits(table, stored):
            return False
        key = key_parts(table.strategy["unique_key"])
        scope.null_keys, rows = set(key), _checked(f"select * from {view}", _is_repeated(key))
        changes = f"with dbt_new_rows as (\n{rows}\n)\n{table.changes(stored, start.sql_type)}"
        if family(start) == "time":
            changes = f"select * from (\n{changes}\n) where {_failing_if(unstaged.has_forgotten_open_end(table))}"

        def write() -> None:
            with build.staged(changes, with_model_settings=False) as staged:
                table.write(staged, stored)

        return _is_written(write)
