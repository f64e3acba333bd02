"""Incremental models."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from sqlmill.builtins.contracts import is_enforced, promised_columns
from sqlmill.builtins.incremental_sql import find_column, key_parts
from sqlmill.builtins.materializations.build import Build, Shortcut
from sqlmill.builtins.materializations.column_types import fit_column, take_type
from sqlmill.builtins.materializations.new_rows import (
    inspect_keys,
    missing_from_batch,
    not_superseded,
    outside_batch,
    refuse_lookalike_keys,
    with_new_keys,
)
from sqlmill.builtins.materializations.renames import check_renames, confirm_renames, rename_declared_columns
from sqlmill.builtins.statements import is_refresh
from sqlmill.builtins.steps import SCHEMA_CHANGES
from sqlmill.context.event_time import between
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, TemplateError
from sqlmill.graph.nodes import Json

MERGING = ("merge", "microbatch")  # with these, a key must be unique
Write = Callable[[Relation], object]  # sends the strategy's statement for the rows in a relation


def strategy_of(scope: Scope) -> str:
    strategy = scope.settings["incremental_strategy"] or "default"
    if strategy != "default":
        return str(strategy)
    return scope.engine.capabilities.default_strategy if key_parts(scope.settings["unique_key"]) else "append"


def starts_afresh(build: Build) -> bool:
    return build.existing is None or not build.existing.is_table or is_refresh(build.scope)


def materialization_incremental_default(scope: Scope, shortcut: Shortcut | None = None) -> Json:
    scope.adapter.get_incremental_strategy_macro(None, scope.settings["incremental_strategy"])  # it may be unknown
    with Build(scope, "table") as build, build.query() as sql:
        if shortcut and shortcut(build, sql):
            return build.result
        if starts_afresh(build):
            _start(build, sql, has_unique_key=bool(unique_key(build)))
        else:
            write_staged(build, sql)
    return build.result


def unique_key(build: Build) -> list[str]:
    """The key's parts, if no two new rows may share them."""
    return key_parts(build.config["unique_key"]) if strategy_of(build.scope) in MERGING else []


def matched_key(build: Build) -> list[str]:
    """The key's parts, if the strategy compares them with the stored ones."""
    return [] if strategy_of(build.scope) in ("append", "insert_overwrite") else key_parts(build.config["unique_key"])


def write_staged(build: Build, sql: str, send: Callable[[Relation, Write], object] | None = None) -> None:
    """Extend the table from staged rows. With `send`, the query has checked them itself, and `send` sees to nulls."""
    scope, config = build.scope, build.config
    renamed = rename_declared_columns(build.connection, build.node, build.target)
    with build.staged(sql) as rows, ExitStack() as stack:
        confirm_renames(build, renamed, f"select * from {rows}")
        if send is None:
            _refuse_rows_outside_batch(build, rows)
            inspect_keys(build, rows, matched_key(build), must_be_unique=bool(unique_key(build)))
            refuse_lookalike_keys(build, rows, matched_key(build))
        on_change = scope.call("incremental_validate_on_schema_change", config["on_schema_change"], "ignore")
        columns_of = build.connection.catalog.columns
        if scope.follows("process_schema_changes"):  # ours checks this
            check_renames(build, columns_of(build.target), columns_of(rows), stops=on_change != "fail")
        columns = scope.call("process_schema_changes", on_change, rows, build.target) or columns_of(build.target)
        chosen, appends = _choose_rows(build, rows, columns, bool(key_parts(config["unique_key"])))
        if chosen:
            rows = stack.enter_context(build.staged(chosen, with_model_settings=False))
        if appends:
            build.run_main(scope.call("get_incremental_append_sql", strategy_arguments(build, rows, columns)))
        elif send:
            send(rows, lambda source: run_strategy(build, source, columns))
        else:
            run_strategy(build, rows, columns)


def run_strategy(build: Build, rows: Relation, columns: list[Column]) -> None:
    scope = build.scope
    strategy_sql = scope.adapter.get_incremental_strategy_macro(None, scope.settings["incremental_strategy"])
    build.run_main(strategy_sql(strategy_arguments(build, rows, columns)))


def strategy_arguments(build: Build, rows: Relation, columns: list[Column]) -> Json:
    return {
        "target_relation": build.target,
        "temp_relation": rows,
        "unique_key": build.config["unique_key"],
        "dest_columns": columns,
        "incremental_predicates": build.config.get("predicates") or build.config.get("incremental_predicates"),
    }


def _choose_rows(build: Build, rows: Relation, columns: list[Column], has_key: bool) -> tuple[str | None, bool]:
    """A query for the rows to write, unless that is all of them, and whether to append them whatever the strategy."""
    batch = build.scope.batch
    if has_key and build.only_adds:
        return with_new_keys(build, rows, columns), True
    if batch is None:
        return None, False
    if not has_key:
        missing = missing_from_batch(build, rows, columns) if batch.catches_up or build.only_adds else None
        return missing, missing is not None
    if batch.catches_up or batch.backfills_until:
        return not_superseded(build, rows, columns, batch.backfills_until), False
    return None, False


def check_first_rows(build: Build, rows: Relation, has_unique_key: bool) -> None:
    _refuse_rows_outside_batch(build, rows)
    if has_unique_key:
        inspect_keys(build, rows, build.config["unique_key"], must_be_unique=True)


def _start(build: Build, sql: str, has_unique_key: bool) -> None:
    def create(table: Relation, sql: str, checks: bool) -> None:
        build.run_main(build.scope.call("get_create_table_as_sql", False, table, sql))
        if checks:
            check_first_rows(build, table, has_unique_key)

    if build.connection.capabilities.has_transactions or not (build.scope.batch or has_unique_key):
        build.replace_by(lambda table: create(table, sql, checks=True))
        return
    with build.staged(sql) as rows:  # with no rollback, the check must come before the table is made
        check_first_rows(build, rows, has_unique_key)
        build.replace_by(lambda table: create(table, f"select * from {rows}", checks=False))


def _refuse_rows_outside_batch(build: Build, rows: Relation) -> None:
    """Without a key, such a row would be added again by every batch."""
    batch, column = build.scope.batch, build.config["event_time"]
    if batch is None or build.config["unique_key"]:
        return
    inside = between(build.scope.dialect, column, *batch.span)
    for (moment,) in build.connection.query(
        build.scope.dialect.limit(f"select {column} from {rows} where {column} is null or not ({inside})", 1)
    ):
        raise outside_batch(column, moment)


def process_schema_changes(
    scope: Scope, on_schema_change: str, source_relation: Relation, target_relation: Relation
) -> list[Column]:
    """Change the table as `on_schema_change` says and as the values need. Returns the columns to write."""
    connection, rows, target = scope.connection, source_relation, target_relation
    build = Build(scope, "table", target)
    confirm_renames(build, rename_declared_columns(connection, build.node, target), f"select * from {rows}")
    stored, incoming = _columns(scope, target), _columns(scope, rows)
    for column in incoming:  # a change of letter case is the same column, and SQL must spell it as the table does
        same, fold = find_column(stored, column.name), scope.engine.fold_column
        if same and fold(same.name) != fold(column.name) and same.name not in (c.name for c in incoming):
            connection.execute(f"alter table {rows.render()} rename column {column.quoted} to {same.quoted}")
            column.column = same.name
    if is_enforced(scope):  # the contract, not the query, says what the types are
        promised = promised_columns(scope)
        incoming = [find_column(promised, column.name) or column for column in incoming]
    check_renames(build, stored, incoming, stops=on_schema_change != "fail")
    if on_schema_change != "ignore" and scope.follows(*SCHEMA_CHANGES):
        return _change_by_steps(build, on_schema_change, rows, incoming)
    pairs = [(column, find_column(incoming, column.name)) for column in stored]
    added, removed = _only_in(scope, incoming, stored), _only_in(scope, stored, incoming)
    if on_schema_change == "fail":
        retyped = [old for old, new in pairs if new and not _is_same_kind(old, new)]
        changes = {"new": added, "removed": removed, "of another type": retyped}
        if found := "; ".join(f"{label}: {_names(columns)}" for label, columns in changes.items() if columns):
            hint = " To rename a column, give the config meta: {renamed_columns: {OLD: NEW}}."
            raise TemplateError(
                f"The model's columns are out of sync with the table, and on_schema_change is 'fail' ({found})."
                + (hint if added and removed else "")
            )
    if on_schema_change == "ignore":
        if removed:
            hint = "Set on_schema_change, or rebuild with --full-refresh."
            raise DataError(f"The table has columns that the model no longer gives: {_names(removed)}. {hint}")
        if added:
            build.note(f"the new columns {_names(added)} are left out, as on_schema_change is 'ignore'.")
            added = []
    follows_model = on_schema_change == "sync_all_columns"
    changed = [fit_column(build, old, new, rows, follows_model) for old, new in pairs if new]
    if added or (follows_model and removed):
        scope.call("alter_relation_add_remove_columns", target, added, removed if follows_model else [])
    if added or any(changed):
        stored = _columns(scope, target)
    return [column for column in stored if find_column(incoming, column.name)]


def _columns(scope: Scope, relation: Relation) -> list[Column]:
    """A project's own `get_columns_in_relation` may hide some, such as those that the database computes."""
    columns = scope.connection.catalog.columns(relation)
    shown = scope.adapter.get_columns_in_relation(relation) if scope.follows("get_columns_in_relation") else columns
    return columns if shown is columns else [column for column in columns if find_column(shown, column.name)]


def _change_by_steps(build: Build, on_schema_change: str, rows: Relation, incoming: list[Column]) -> list[Column]:
    """The project says what has changed, or makes the changes. The new values must still fit afterwards."""
    scope = build.scope
    changes = scope.call("check_for_schema_changes", rows, build.target)
    if changes["schema_changed"]:
        if on_schema_change == "fail":
            raise TemplateError("The model's columns are out of sync with the table, and on_schema_change is 'fail'.")
        scope.call("sync_column_schemas", on_schema_change, build.target, changes)
    for old in _columns(scope, build.target):
        if new := find_column(incoming, old.name):
            fit_column(build, old, new, rows, follow_model=False)
    return [column for column in _columns(scope, build.target) if find_column(incoming, column.name)]


def sync_column_schemas(
    scope: Scope, on_schema_change: str, target_relation: Relation, schema_changes_dict: Json
) -> str:
    """A column takes its new type only where no stored value would change."""
    follows_model, target = on_schema_change == "sync_all_columns", target_relation
    if not (follows_model or on_schema_change == "append_new_columns"):
        return ""
    added = schema_changes_dict["source_not_in_target"]
    removed = schema_changes_dict["target_not_in_source"] if follows_model else []
    # To a database that ignores letter case, a column that is in both lists is one column, with values to keep.
    added, removed = (
        _only_in(scope, added, schema_changes_dict["target_not_in_source"]),
        _only_in(scope, removed, added),
    )
    if added or removed:
        scope.call("alter_relation_add_remove_columns", target, added, removed)
    for change in schema_changes_dict["new_target_types"] if follows_model else []:
        if old := find_column(scope.connection.catalog.columns(target), change["column_name"]):
            new = scope.engine.column.from_description(old.name, change["new_type"])
            take_type(Build(scope, "table", target), old, new)
    return ""


def _only_in(scope: Scope, columns: list[Column], others: list[Column]) -> list[Column]:
    """`diff_columns` tells letter cases apart, and the database may not."""
    return [column for column in scope.call("diff_columns", columns, others) if not find_column(others, column.name)]


def _is_same_kind(old: Column, new: Column) -> bool:
    """As in dbt, text of another length is no change of schema."""
    return old.data_type.lower() == new.data_type.lower() or (old.is_string() and new.is_string())


def _names(columns: list[Column]) -> str:
    return ", ".join(column.name for column in columns)


def incremental_validate_on_schema_change(scope: Scope, on_schema_change: str, default: str = "ignore") -> str:
    return on_schema_change if on_schema_change in ("sync_all_columns", "append_new_columns", "fail") else default
