"""Seeds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.registry import macro
from sqlmill.context.results import open_seed
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import Rows
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import NodeProgress
from sqlmill.graph.nodes import Json, Seed
from sqlmill.run.materializations.column_types import fit_column
from sqlmill.run.materializations.frame import Frame
from sqlmill.run.source_tables import refuse_to_replace_raw_table

if TYPE_CHECKING:
    from sqlmill import seeds

Columns = list[tuple[str, str]]  # each name and type, as SQL
Progress = Callable[[float], None]


@macro
def materialization_seed_default(scope: Scope) -> Json:
    node, context = scope.node, scope.run
    assert isinstance(node, Seed)
    with open_seed(context, node) as seed, Frame(scope, "table") as frame:
        connection, config, existing = frame.connection, node.config, frame.existing
        if existing and not existing.is_table and not scope.call("should_full_refresh"):
            raise DataError(f"{frame.target} is a {existing.type}. Replace it with a seed by passing --full-refresh.")
        refuse_to_replace_raw_table(scope, node, [column.name for column in seed.columns])
        for note in seed.notes:
            frame.note(note)
        # For keys in another case than their columns.
        as_written = {scope.dialect.exact_type(kind.strip()): kind for kind in config["column_types"].values() if kind}
        columns = [
            (
                scope.engine.seed_column(column.name, config["quote_columns"]),
                config["column_types"].get(column.name)
                or as_written.get(column.declared or "")
                or connection.seed_type(seed, column),
            )
            for column in seed.columns
        ]
        count = 0 if context.options.empty else seed.row_count
        load = _load_in_place if connection.capabilities.has_transactions else _load_beside
        try:
            load(frame, seed if count else None, columns, lambda done: context.reporter.emit(NodeProgress(node, done)))
        except DatabaseError as error:
            raise error.at(context.workspace.shown_path(node)) from None
        frame.report(f"INSERT {count}", count)
    return frame.made


def _no_rows(frame: Frame, columns: Columns) -> str:
    nulls = ", ".join(f"{frame.scope.dialect.cast('null', kind)} as {name}" for name, kind in columns)
    return frame.scope.dialect.limit(f"select {nulls}", 0)


def _load_in_place(frame: Frame, seed: seeds.Seed | None, columns: Columns, progress: Progress) -> None:
    connection, existing = frame.connection, frame.existing

    def load(table: Relation) -> None:
        if seed:
            connection.load_csv(table, seed, progress)

    def create(table: Relation) -> None:
        definitions = ", ".join(f"{name} {kind}" for name, kind in columns)
        frame.run_main(f"{connection.ddl.table_head(table, frame.config)} ({definitions})")
        load(table)

    may_keep = existing and existing.is_table and not frame.scope.call("should_full_refresh")
    # A table that still fits is kept, with the indexes and whatever else others have put on it.
    if may_keep and connection.catalog.describe(_no_rows(frame, columns)) == connection.catalog.columns(frame.target):
        frame.scope.call("truncate_relation", frame.target)
        load(frame.target)
    else:
        frame.replace_by(create)


def _load_beside(frame: Frame, seed: seeds.Seed | None, columns: Columns, progress: Progress) -> None:
    """With no transaction, the table is made in one statement from rows that have all arrived."""
    connection, from_text = frame.connection, frame.scope.dialect.from_text
    if seed is None:
        _fill(frame, _no_rows(frame, columns))
        return
    values = ", ".join(f"{from_text(f'c{number}', kind)} as {name}" for number, (name, kind) in enumerate(columns))
    with connection.seed_texts(frame.target, seed, progress) as texts:
        _fill(frame, f"select {values} from {texts}")


def _fill(frame: Frame, sql: str) -> None:
    """dbt empties a seed's table and fills it again, so people rely on its grants and policies staying."""
    connection, existing = frame.connection, frame.existing
    policies = (
        connection.catalog.policies(existing)
        if existing and existing.is_table and connection.capabilities.changes_rows_atomically
        else []
    )
    is_afresh = frame.scope.call("should_full_refresh")
    if policies and not is_afresh:
        _refill(frame, sql, policies)
        return
    config = frame.config if is_afresh else frame.config | {"copy_grants": True}
    frame.replace(lambda table: connection.ddl.create_table(table, sql, config))
    frame.was_replaced = is_afresh
    if policies:
        connection.warn(f"The full refresh of {frame.target} dropped its {', '.join(policies)}.")


def _refill(frame: Frame, sql: str, policies: list[str]) -> None:
    connection, table = frame.connection, frame.target
    frame.refuse_to_replace_own_source()
    with frame.staged(sql, with_model_settings=False) as rows:
        stored, incoming = connection.catalog.columns(table), connection.catalog.columns(rows)
        pairs = [(column, find_column(incoming, column.name)) for column in stored]
        added = [column for column in incoming if not find_column(stored, column.name)]
        removed = [old for old, new in pairs if new is None]
        if added and removed:
            raise DataError(
                f"The column {added[0].name} may be {removed[0].name} under a new name, and would escape the table's "
                f"{', '.join(policies)}. Rename it in the table, or make the table afresh with --full-refresh."
            )
        for old, new in pairs:
            if new:
                fit_column(frame, old, new, rows, follow_model=False)
        for column in added:
            connection.add_column(table, column)
        for column in removed:
            connection.drop_column(table, column)
        frame.run_main(connection.writer(table).refill(Rows(table, rows, incoming)))
