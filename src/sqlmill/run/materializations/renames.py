"""Renamed columns of a table that keeps history: carrying out a declared rename, and stopping at an undeclared one."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, ProjectError
from sqlmill.graph.nodes import Code, Node
from sqlmill.run.materializations.column_types import family
from sqlmill.run.materializations.frame import Frame


def declared_renames(node: Node) -> dict[str, str | None]:
    """Each old name, and its new one. None says that the column was removed, not renamed."""
    given = node.meta_setting("renamed_columns") or {}
    if not isinstance(given, dict) or not all(new is None or isinstance(new, str) for new in given.values()):
        raise ProjectError("renamed_columns maps old names to new ones, such as {amount: revenue}.")
    return {str(old): new for old, new in given.items()}


def rename_declared_columns(connection: Connection, node: Node, table: Relation) -> dict[str, str]:
    """It comes before the query is run, which may read the table by the new names. Returns each new name's old one."""
    origins: dict[str, str] = {}
    for old, new in declared_renames(node).items():
        stored = connection.catalog.columns(table) if new else []
        if new and (column := find_column(stored, old)) and not find_column(stored, new):
            name = connection.engine.fold(new.strip('"`'), new[0] in '"`')
            connection.rename_column(table, column, name)
            origins[name] = origins.pop(column.name, column.name)
    return origins


def check_renames(
    frame: Frame,
    stored: Sequence[Column],
    incoming: Sequence[Column],
    is_current: str | None = None,
    stops: bool = True,
) -> None:
    """`is_current` selects the stored rows that show which columns the last run wrote. By default all rows do.

    Without `stops`, only the declared renames are checked.
    """
    left = [column for column in stored if not find_column(incoming, column.name)]
    added = [column for column in incoming if not find_column(stored, column.name)]
    for new, old in frame.renamed.items():
        if not (given := find_column(incoming, new)):
            if not frame.connection.capabilities.has_transactions and (column := find_column(stored, new)):
                frame.connection.rename_column(frame.target, column, old)
            raise DataError(f"renamed_columns renames {old} to {new}, and the query gives no column {new}.")
        frame.note(f"renamed the column {old} to {given.name}.")
    for old, successor in declared_renames(frame.node).items():
        if column := find_column(left, old):
            if successor:
                raise DataError(
                    f"renamed_columns renames {old} to {successor}, and the table has both. "
                    f"Copy the values that you need to {successor}, then drop {old} from the table."
                )
            left.remove(column)
    if not (left and added and stops):
        return
    counts = ", ".join(f"count({column.quoted})" for column in left)
    (filled,) = frame.connection.query(f"select {counts} from {frame.target} where {is_current or 'true'}")
    left = [column for column, count in zip(left, filled, strict=True) if count]  # nulls are no history
    if len(left) == len(added):
        pairs = list(zip(left, added, strict=True))
    elif not (pairs := _pairs_by_origin(frame, left, added)):
        return
    renames = ", ".join(f"'{old.name}': '{new.name}'" for old, new in pairs)
    removals = ", ".join(f"'{old.name}': none" for old, _ in pairs)
    raise DataError(
        f"The query no longer gives {', '.join(old.name for old, _ in pairs)}, and now gives "
        f"{', '.join(new.name for _, new in pairs)}. If that is a rename, the stored values would not follow it. "
        "Nothing was written. Add one of these to its config:\n"
        f"  meta={{'renamed_columns': {{{renames}}}}}  keeps the values under the new name\n"
        f"  meta={{'renamed_columns': {{{removals}}}}}  says that it is no rename"
    )


def _pairs_by_origin(frame: Frame, left: list[Column], added: list[Column]) -> list[tuple[Column, Column]]:
    """Each column that left, with a new one that has its origin or may have."""
    if not left:
        return []
    from sqlmill.sql.origins import column_origins

    node = frame.node
    assert isinstance(node, Code)
    origins = (
        column_origins(frame.scope.lookup("sql"), frame.scope.engine.dialect.name) if node.language == "sql" else None
    )
    readable = set(origins.names) if origins else set()
    for table in origins.tables if origins else ():
        empty = frame.scope.dialect.limit(f"select * from {table}", 0)
        if table != str(frame.target) and (answer := frame.connection.attempt(empty)):
            readable.update(name.lower() for name in answer.columns)
    pairs = []
    for old in left:
        name = old.name.lower()
        heirs = [new for new in added if origins and name in origins.of(new.name)]
        # The old SQL is not known. The old name may have been an alias too, or may have changed upstream.
        for new in added:
            sources = origins.of(new.name) if origins else {"unknown"}
            if sources and (name not in readable or new.name.lower() not in sources):
                heirs += [new] if family(new) == family(old) else []
        if heirs:
            pairs.append((old, heirs[0]))
    return pairs
