"""Seeds."""

from __future__ import annotations

from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import NodeProgress
from sqlmill.graph.nodes import Json, Seed
from sqlmill.jinja.builtins.registry import macro
from sqlmill.jinja.results import open_seed
from sqlmill.jinja.scope import Scope
from sqlmill.run.materializations.frame import Frame


@macro
def materialization_seed_default(scope: Scope) -> Json:
    node, invocation = scope.node, scope.invocation
    assert isinstance(node, Seed)
    with open_seed(invocation, node) as seed, Frame(scope, "table") as frame:
        connection, config, existing = frame.connection, node.config, frame.existing
        if existing and not existing.is_table and not scope.call("should_full_refresh"):
            raise DataError(f"{frame.target} is a {existing.type}. Replace it with a seed by passing --full-refresh.")
        for note in seed.notes:
            frame.note(note)
        names = [scope.adapter.quote_seed_column(column.name, config["quote_columns"]) for column in seed.columns]
        types = [
            config["column_types"].get(column.name)
            or column.declared
            or scope.dialect.seed_type(column.kind, column.precision, column.scale)
            for column in seed.columns
        ]
        count = 0 if invocation.options.empty else seed.row_count

        def load(table: Relation) -> None:
            try:
                if count:
                    connection.load_csv(table, seed, lambda done: invocation.reporter.emit(NodeProgress(node, done)))
            except DatabaseError as error:
                raise error.at(invocation.shown_path(node)) from None

        def create(table: Relation) -> None:
            columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))
            frame.run_main(f"{connection.create_table_head(table, config)} ({columns})")
            load(table)

        nulls = ", ".join(
            f"{scope.dialect.cast('null', kind)} as {name}" for name, kind in zip(names, types, strict=True)
        )
        may_keep = (
            existing and existing.is_table and not scope.call("should_full_refresh") and connection.has_transactions
        )
        # A table that still fits is kept, with the indexes and whatever else others have put on it.
        if may_keep and connection.describe(f"select {nulls}") == connection.columns(frame.target):
            connection.truncate(frame.target)
            load(frame.target)
        else:
            frame.replace_by(create)
        frame.report(f"INSERT {count}", count)
    return frame.made
