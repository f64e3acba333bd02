"""Incremental models."""

from __future__ import annotations

from contextlib import ExitStack

from sqlmill.builtins.contracts import is_enforced
from sqlmill.builtins.incremental_sql import find_column, key_parts
from sqlmill.builtins.registry import dispatched, macro
from sqlmill.context.event_time import between
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, TemplateError
from sqlmill.graph.nodes import Json, copied
from sqlmill.run.materializations.adding import missing_from_batch, not_superseded, with_new_keys
from sqlmill.run.materializations.column_types import fit_column
from sqlmill.run.materializations.frame import Frame
from sqlmill.run.materializations.keys import inspect_keys
from sqlmill.run.materializations.renames import check_renames, rename_declared_columns


@macro
def materialization_incremental_default(scope: Scope) -> Json:
    config = scope.settings
    strategy = config["incremental_strategy"] or "default"
    strategy_sql = scope.adapter.get_incremental_strategy_macro(None, strategy)
    has_key = bool(key_parts(config["unique_key"]))
    if strategy == "default":
        strategy = scope.engine.capabilities.default_strategy if has_key else "append"
    merges = strategy in ("merge", "microbatch")
    is_plain = strategy in ("append", "delete+insert", "merge")  # without a key, these only add
    is_refresh = scope.batch["replaces_table"] if scope.batch else scope.call("should_full_refresh")
    removes = not is_plain or (has_key and strategy != "append")
    with Frame.for_history(scope, is_refresh, is_plain or merges, removes) as frame, frame.query() as sql:
        if frame.keeps_history_unchanged(sql):
            return frame.made
        if frame.existing is None or not frame.existing.is_table or is_refresh:
            _start(frame, sql, has_unique_key=merges and has_key)
            return frame.made
        frame.renamed = rename_declared_columns(frame.connection, frame.node, frame.target)
        with frame.staged(sql) as rows, ExitStack() as stack:
            _refuse_rows_outside_batch(frame, rows)
            if strategy not in ("append", "insert_overwrite"):
                inspect_keys(frame, rows, config["unique_key"], must_be_unique=merges)
            columns = reconcile_columns(frame, rows, config["on_schema_change"] or "ignore")
            chosen, appends = _choose_rows(frame, rows, columns, has_key)
            if chosen:
                rows = stack.enter_context(frame.staged(chosen, with_model_settings=False))
            arguments = {
                "target_relation": frame.target,
                "temp_relation": rows,
                "unique_key": config["unique_key"],
                "dest_columns": columns,
                "incremental_predicates": config.get("predicates") or config.get("incremental_predicates"),
            }
            frame.run_main(scope.call("get_incremental_append_sql", arguments) if appends else strategy_sql(arguments))
    return frame.made


def _choose_rows(frame: Frame, rows: Relation, columns: list[Column], has_key: bool) -> tuple[str | None, bool]:
    """A query for the rows to write, unless that is all of them, and whether to append them whatever the strategy."""
    batch = frame.scope.batch
    if has_key and frame.missing_rows:
        return with_new_keys(frame, rows, columns), True
    if batch is None:
        return None, False
    catches_up = batch.get("catches_up")
    if not has_key:
        missing = missing_from_batch(frame, rows, columns) if catches_up or frame.missing_rows else None
        return missing, missing is not None
    if catches_up or batch.get("backfills_until"):
        return not_superseded(frame, rows, columns, batch.get("backfills_until")), False
    return None, False


def _start(frame: Frame, sql: str, has_unique_key: bool) -> None:
    def create(table: Relation, sql: str) -> None:
        frame.run_main(frame.scope.call("get_create_table_as_sql", False, table, sql))

    def check(rows: Relation) -> None:
        _refuse_rows_outside_batch(frame, rows)
        if has_unique_key:
            inspect_keys(frame, rows, frame.config["unique_key"], must_be_unique=True)

    def create_and_check(table: Relation) -> None:
        create(table, sql)
        check(table)

    if frame.connection.capabilities.has_transactions or not (frame.scope.batch or has_unique_key):
        frame.replace_by(create_and_check)
        return
    with frame.staged(sql) as rows:  # with no rollback, the check must come before the table is made
        check(rows)
        frame.replace_by(lambda table: create(table, f"select * from {rows}"))


def _refuse_rows_outside_batch(frame: Frame, rows: Relation) -> None:
    """Without a key, such a row would be added again by every batch."""
    batch, column = frame.scope.batch, frame.config["event_time"]
    if batch is None or frame.config["unique_key"]:
        return
    inside = between(frame.scope.dialect, column, batch["event_time_start"], batch["event_time_end"])
    for (moment,) in frame.connection.query(
        frame.scope.dialect.limit(f"select {column} from {rows} where {column} is null or not ({inside})", 1)
    ):
        raise DataError(
            f"A row's {column} is {'null' if moment is None else moment}, outside its batch. "
            "Set event_time on the parent that the rows come from, or filter by model.batch."
        )


def reconcile_columns(frame: Frame, rows: Relation, on_schema_change: str) -> list[Column]:
    """Change the table as `on_schema_change` says and as the values need. Returns the columns to write."""
    connection, target = frame.connection, frame.target
    stored, incoming = connection.catalog.columns(target), connection.catalog.columns(rows)
    for column in incoming:  # a change of letter case is the same column, and SQL must spell it as the table does
        same, fold = find_column(stored, column.name), frame.scope.engine.fold_column
        if same and fold(same.name) != fold(column.name) and same.name not in (c.name for c in incoming):
            connection.execute(f"alter table {rows.render()} rename column {column.quoted} to {same.quoted}")
            column.column = same.name
    if is_enforced(frame.scope):  # the contract, not the query, says what the types are
        promised = connection.catalog.describe(frame.scope.call("get_empty_schema_sql", copied(frame.node.columns)))
        incoming = [find_column(promised, column.name) or column for column in incoming]
    check_renames(frame, stored, incoming, stops=on_schema_change != "fail")
    pairs = [(column, find_column(incoming, column.name)) for column in stored]
    added = [column for column in incoming if not find_column(stored, column.name)]
    removed = [column for column, match in pairs if match is None]
    if on_schema_change == "fail":
        retyped = [old for old, new in pairs if new and not _is_same_kind(old, new)]
        changes = {"new": added, "removed": removed, "of another type": retyped}
        if found := "; ".join(f"{label}: {_names(columns)}" for label, columns in changes.items() if columns):
            raise TemplateError(
                f"The model's columns are out of sync with the table, and on_schema_change is 'fail' ({found})."
                + (
                    " To rename a column, give the config meta: {renamed_columns: {OLD: NEW}}."
                    if added and removed
                    else ""
                )
            )
    if on_schema_change == "ignore":
        if removed:
            hint = "Set on_schema_change, or rebuild with --full-refresh."
            raise DataError(f"The table has columns that the model no longer gives: {_names(removed)}. {hint}")
        if added:
            frame.note(f"the new columns {_names(added)} are left out, as on_schema_change is 'ignore'.")
            added = []
    follows_model = on_schema_change == "sync_all_columns"
    changed = [fit_column(frame, old, new, rows, follows_model) for old, new in pairs if new]
    for column in added:
        connection.add_column(target, column)
    for column in removed if follows_model else ():
        connection.drop_column(target, column)
    if added or any(changed):
        stored = connection.catalog.columns(target)
    return [column for column in stored if find_column(incoming, column.name)]


def _is_same_kind(old: Column, new: Column) -> bool:
    """As in dbt, text of another length is no change of schema."""
    return old.data_type.lower() == new.data_type.lower() or (old.is_string() and new.is_string())


def _names(columns: list[Column]) -> str:
    return ", ".join(column.name for column in columns)


@macro
def incremental_validate_on_schema_change(scope: Scope, on_schema_change: str, default: str = "ignore") -> str:
    return on_schema_change if on_schema_change in ("sync_all_columns", "append_new_columns", "fail") else default


@dispatched
def process_schema_changes(
    scope: Scope, on_schema_change: str, source_relation: Relation, target_relation: Relation
) -> list[Column]:
    frame = Frame(scope, "table")
    frame.target = target_relation
    frame.renamed = rename_declared_columns(frame.connection, frame.node, target_relation)
    return reconcile_columns(frame, source_relation, on_schema_change)
