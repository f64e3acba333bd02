"""Putting the old table back when a post-hook fails, where no rollback can."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Json
from sqlmill.sql.scripts import split_statements
from sqlmill.sql.writes import writes

_ONLY_READS = re.compile(r"(?:\s|\(|--.*\n|/\*(?s:.*?)\*/)*+(select|with|show|describe|set|analyze)\b", re.I)
_CALLS = re.compile(r"\b(call|execute)\b", re.I)


@contextmanager
def putting_back(scope: Scope, target: Relation, on_put_back: Callable[[], None]) -> Iterator[None]:
    """Around a materialization. As with a rollback, a hook outside the transaction undoes nothing."""
    connection, run_hooks, sent = scope.connection, scope.lookup("run_hooks"), list[str]()

    def watched(hooks: list[Json], inside_transaction: bool = True) -> object:
        connection.sent = sent
        try:
            return run_hooks(hooks, inside_transaction=inside_transaction)
        except SqlmillError as error:
            connection.sent = None
            with connection.cleaning_up():
                if inside_transaction and "main" in scope.results and (old := connection.kept(target)):
                    undo(old, error)
            raise
        finally:
            connection.sent = None

    def undo(old: Relation, error: SqlmillError) -> None:
        statements = [text for sql in sent for _, text in split_statements(sql, scope.dialect.name)]
        if isinstance(error, DatabaseError) and sent[-1:] == [error.sql] and _is_one_write(scope, sent[-1]):
            statements.pop()  # it has failed as a whole
        # A hook may have deleted what the new table was made from, which then holds the only copy.
        if not all(_stays_within(scope, target, statement) for statement in statements):
            error.message += f"\nThe new {target} stays, since its hooks may have changed other tables."
            return
        connection.put_back(old, target)
        on_put_back()
        error.message += f"\nThe old {target} was put back."

    scope.values["run_hooks"] = watched
    with connection.keeping_old(target):
        yield


def _is_one_write(scope: Scope, sql: str) -> bool:
    return len(split_statements(sql, scope.dialect.name)) == 1 and not _CALLS.search(sql)


def _stays_within(scope: Scope, target: Relation, statement: str) -> bool:
    """Whether a statement surely changes nothing but the target."""
    names = [part.lower() for part in target.path if part]
    written = [[part.text.lower() for part in write.name] for write in writes(statement, scope.dialect.name)]
    if not written:
        return bool(_ONLY_READS.match(statement))
    return all(name == names[-len(name) :] for name in written)
