"""The database as a review's nodes see it: they may read anything, and write only to scratch schemas."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlmill.engines.connection import Connection
from sqlmill.engines.database import Database
from sqlmill.engines.driver import Response
from sqlmill.engines.engine import Engine
from sqlmill.engines.executor import Executor, Send
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.events import Reporter
from sqlmill.sql.statements import Name, Statement, read_statements


class NotRun(SqlmillError):
    """A node cannot be built without writing outside the scratch schemas."""


class StatementLog:
    """One node's dealings with the database."""

    def __init__(self, scratch_prefix: str) -> None:
        self._prefix = scratch_prefix
        self.held_back: list[str] = []
        self.not_written: set[str] = set()  # tables that its hooks may change in a real run
        self.asked_database = False
        self.temporaries: set[str] = set()
        self.changed_settings = False
        self.has_read = self.has_written = False  # in the open transaction

    def owns(self, name: Name) -> bool:
        if len(name) > 1 and name[-2].lower().startswith(self._prefix):
            return True
        return self.is_temporary(name)

    def is_temporary(self, name: Name) -> bool:
        return bool(name) and name[-1] in self.temporaries and name[:-1] in ((), ("temp",), ("pg_temp",))

    def admits(self, statement: Statement) -> bool:
        is_own = statement.kind == "write" and (statement.makes_temporary or self.owns(statement.target))
        if statement.kind == "unknown" or (statement.kind == "write" and not is_own):
            self.held_back.append(statement.text)
            return False
        if not all(map(self.owns, statement.inner_targets)):
            raise NotRun("Its query also writes to a table or a sequence, which a review must leave as it is.")
        if statement.makes_temporary and statement.target:
            self.temporaries.add(statement.target[-1])
        elif statement.ends_target:
            self.temporaries.discard(statement.target[-1])
        self.changed_settings |= statement.kind == "setting"
        return True


class GuardedDatabase(Database):
    """Inside `guarding`, a statement that writes elsewhere is held back.

    A query can also write, through a function. So queries run in transactions that are rolled back, and so
    is a build that turns out to have written elsewhere.
    """

    def __init__(self, engine: Engine, reporter: Reporter, scratch_prefix: str, read_only: bool = False) -> None:
        super().__init__(engine, reporter, lambda relation: False, self._filter, read_only)
        self._prefix, self._local = scratch_prefix, threading.local()

    @property
    def _log(self) -> StatementLog | None:
        return getattr(self._local, "log", None)

    @contextmanager
    def guarding(self) -> Iterator[StatementLog]:
        log = self._local.log = StatementLog(self._prefix)
        try:
            yield log
            self.finish_work(succeeded=True)
        finally:
            self._local.log = None
            self.finish_work(succeeded=False)
            # The same node runs again for the other side, and must not find what it left in the session.
            if (log.temporaries or log.changed_settings) and threading.get_ident() in self._connections:
                self._connections.pop(threading.get_ident()).close()

    def connection(self) -> Connection:
        self._note_question()
        return super().connection()

    def relations(self, schema: Relation) -> list[Relation]:
        self._note_question()
        return super().relations(schema)

    def find(self, relation: Relation) -> Relation | None:
        self._note_question()
        return super().find(relation)

    def _note_question(self) -> None:
        if self._log:
            self._log.asked_database = True

    def _filter(self, connection: Executor, sql: str, is_engines: bool, send: Send) -> Response:
        if (log := self._log) is None:
            return send(sql)
        statements = list(read_statements(sql, self.engine.dialect.name, self.engine.fold))
        is_upload = is_engines and [statement.kind for statement in statements] == ["unknown"]
        admitted = [statement for statement in statements if is_upload or log.admits(statement)]
        # A script stays whole, as its parts may share a session.
        if admitted and not connection.capabilities.has_transactions:
            return send(sql if len(admitted) == len(statements) else "\n;".join(each.text for each in admitted))
        response = Response()
        for statement in admitted:
            response = _run(connection, log, statement.kind, sql if len(statements) == 1 else statement.text, send)
        return response


def _run(connection: Executor, log: StatementLog, kind: str, sql: str, send: Send) -> Response:
    if kind == "begin":
        return send(sql)
    if kind in ("commit", "rollback"):
        keeps = kind == "commit" and log.has_written
        if keeps and not all(log.owns((schema, "")) for schema in connection.schemas_written()):
            raise NotRun("Its SQL calls a function that writes to a table, which a review must leave as it is.")
        if log.has_written and not keeps:  # a temporary table's name may now mean a stored one
            log.temporaries, log.changed_settings = set(), True
        log.has_read = log.has_written = False
        return send(sql if keeps or kind == "rollback" else "rollback")
    if kind != "read" and log.has_read and not log.has_written:
        connection.rollback()
    connection.begin()
    log.has_read, log.has_written = True, log.has_written or kind != "read"
    try:
        return send(sql)
    except DatabaseError:
        if not log.has_written:  # the caller began no transaction, and may carry on
            connection.rollback()
        raise
