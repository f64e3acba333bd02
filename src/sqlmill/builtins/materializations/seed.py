"""Seeds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.column_types import fit_column
from sqlmill.builtins.steps import SEED, TABLE_CLAUSES
from sqlmill.context.results import meant_type, open_seed
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import Rows
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import NodeProgress
from sqlmill.graph.nodes import Json, Seed

if TYPE_CHECKING:
    from sqlmill import seeds

Columns = list[tuple[str, str]]  # each name and type, as SQL
Progress = Callable[[float], None]


def materialization_seed_default(scope: Scope) -> Json:
    node, context = scope.node, scope.run
    assert isinstance(node, Seed)
    with open_seed(context, node) as seed, Build(scope, "table") as build:
        connection, config, existing = build.connection, node.config, build.existing
        if existing and not existing.is_table and not scope.call("should_full_refresh"):
            raise DataError(f"{build.target} is a {existing.type}. Replace it with a seed by passing --full-refresh.")
        for note in seed.notes:
            build.note(note)
        if scope.follows(*SEED) or (
            not connection.capabilities.has_transactions and scope.follows("truncate_relation")
        ):
            _load_by_steps(build)
            return build.result
        columns = [
            (scope.engine.seed_column(name, config["quote_columns"]), kind)
            for name, kind in seed_types(scope, seed).items()
        ]
        count = 0 if context.options.empty else seed.row_count
        can = connection.capabilities
        load = _load_in_place if can.has_transactions else _load_beside if can.casts_to_any_type else _load_typed
        try:
            load(build, seed if count else None, columns, lambda done: context.reporter.emit(NodeProgress(node, done)))
        except DatabaseError as error:
            raise error.at(context.workspace.shown_path(node)) from None
        build.report(f"INSERT {count}", count)
    return build.result


def seed_types(scope: Scope, seed: seeds.Seed) -> dict[str, str]:
    """The type of each column, by its name in the file."""
    declared = {name: kind and meant_type(scope.run, kind) for name, kind in scope.settings["column_types"].items()}
    # For keys in another case than their columns.
    as_written = {scope.dialect.exact_type(kind.strip()): kind for kind in declared.values() if kind}
    return {
        column.name: declared.get(column.name)
        or as_written.get(column.declared or "")
        or scope.connection.seed_type(seed, column)
        for column in seed.columns
    }


def _load_by_steps(build: Build) -> None:
    scope, model = build.scope, build.scope.lookup("model")
    table = scope.call("load_agate_table")
    table = table.limit(0) if scope.run.options.empty else table
    scope.store_result("agate_table", "OK", table)
    build.was_replaced = scope.call("should_full_refresh")
    if build.existing:
        made = scope.call("reset_csv_table", model, build.was_replaced, build.existing, table)
    else:
        made = scope.call("create_csv_table", model, table)
    scope.write(scope.call("get_csv_sql", made, scope.call("load_csv_rows", model, table)))
    if build.was_replaced or not build.existing:
        scope.call("create_indexes", build.target)
    build.report(f"INSERT {len(table.rows)}", len(table.rows))


def _no_rows(build: Build, columns: Columns) -> str:
    nulls = ", ".join(f"{build.scope.dialect.cast('null', kind)} as {name}" for name, kind in columns)
    return build.scope.dialect.limit(f"select {nulls}", 0)


def _load_in_place(build: Build, seed: seeds.Seed | None, columns: Columns, progress: Progress) -> None:
    connection, existing = build.connection, build.existing

    def load(table: Relation) -> None:
        if seed:
            connection.load_csv(table, seed, progress)

    def create(table: Relation) -> None:
        definitions = ", ".join(f"{name} {kind}" for name, kind in columns)
        build.run_main(connection.ddl.create_empty_table(table, definitions, build.config))
        load(table)

    may_keep = existing and existing.is_table and not build.scope.call("should_full_refresh")
    # A table that still fits is kept, with the indexes and whatever else others have put on it.
    if may_keep and connection.catalog.describe(_no_rows(build, columns)) == connection.catalog.columns(build.target):
        build.scope.call("truncate_relation", build.target)
        load(build.target)
    else:
        build.replace_by(create)


def _load_beside(build: Build, seed: seeds.Seed | None, columns: Columns, progress: Progress) -> None:
    """With no transaction, the table is made in one statement from rows that have all arrived."""
    connection, from_text = build.connection, build.scope.dialect.from_text
    if seed is None:
        _fill(build, _no_rows(build, columns), columns)
        return
    with connection.typed_seed(build.target, seed, _no_rows(build, columns), progress) as loaded:
        if loaded:
            _fill(build, f"select * from {connection.catalog.every_row(loaded.table)}", columns, loaded.copy_sql)
            return
    values = ", ".join(f"{from_text(f'c{number}', kind)} as {name}" for number, (name, kind) in enumerate(columns))
    with connection.seed_texts(build.target, seed, progress) as texts:
        _fill(build, f"select {values} from {texts}", columns)


def _load_typed(build: Build, seed: seeds.Seed | None, columns: Columns, progress: Progress) -> None:
    """As `_load_beside`, where only a table's definition can give the types. A table that still fits is kept."""
    connection, existing, table = build.connection, build.existing, build.target
    rows, definitions = connection.temporary(table), ", ".join(f"{name} {kind}" for name, kind in columns)
    connection.execute(connection.ddl.create_empty_table(rows, definitions, build.config))
    if seed:
        connection.load_csv(rows, seed, progress)
    may_keep = existing and existing.is_table and not build.scope.call("should_full_refresh")
    if may_keep and (loaded := connection.catalog.columns(rows)) == connection.catalog.columns(table):
        build.run_main(connection.writer(table).refill(Rows(table, rows, loaded)))
        connection.drop(rows)
    else:
        connection.publish(existing, rows, table)
        build.was_replaced = True


def _fill(build: Build, sql: str, columns: Columns, copy_sql: Callable[[Relation], str] | None = None) -> None:
    """dbt empties a seed's table and fills it again, so people rely on its grants and policies staying."""
    connection, existing = build.connection, build.existing
    can_refill = existing and existing.is_table and connection.capabilities.changes_rows_atomically
    is_afresh = build.scope.call("should_full_refresh")
    if existing and can_refill and connection.capabilities.overwrites_rows and not is_afresh:
        stored = connection.catalog.columns(existing)
        if stored == connection.catalog.describe(_no_rows(build, columns)):
            build.run_main(connection.writer(existing).refill(Rows(build.target, f"(\n{sql}\n)", stored)))
            return
    policies = connection.catalog.policies(existing) if existing and can_refill else []
    if policies and not is_afresh:
        _refill(build, sql, policies)
        return
    config = build.config if is_afresh or not existing else build.config | {"copy_grants": True}
    if build.scope.follows(*TABLE_CLAUSES):
        build.replace(lambda table: build.scope.call("create_table_as", False, table, sql))
    else:
        build.replace(copy_sql or (lambda table: connection.ddl.create_table(table, sql, config)))
    build.was_replaced = is_afresh
    if policies:
        connection.warn(f"The full refresh of {build.target} dropped its {', '.join(policies)}.")


def _refill(build: Build, sql: str, policies: list[str]) -> None:
    connection, table = build.connection, build.target
    with build.staged(sql, with_model_settings=False) as rows:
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
                fit_column(build, old, new, rows, follow_model=False)
        build.scope.call("alter_relation_add_remove_columns", table, added, removed)
        build.run_main(connection.writer(table).refill(Rows(table, rows, incoming)))
