"""The single way out for statements, and the transactions around them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from msgspec import Struct

from sqlmill.engines.ddl import Ddl, Macros
from sqlmill.engines.driver import Driver, Response, Row
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.events import Reporter, Statement
from sqlmill.graph.nodes import Json, Node
from sqlmill.sql.scripts import split_statements

Send = Callable[[str], Response]
# Decides what becomes of SQL. It is told whether the engine's own code sends it, and how to send a text on.
Gate = Callable[["Executor", str, bool, Send], Response]


class ConnectionContext(Struct, frozen=True):
    """What a connection is given by the `Database` that opens it."""

    reporter: Reporter
    read_only: bool
    gate: Gate | None
    check: Callable[[str], None]  # raises if the SQL must not be sent
    is_built_by_project: Callable[[Relation], bool]  # and so can be rebuilt if it has to be dropped
    on_dropped: Callable[[Relation], None]
    on_added: Callable[[Relation], None]
    find: Callable[[Relation], Relation | None]
    forget: Callable[[Relation | None], None]
    cached_relations: Callable[[Relation], list[Relation]]  # as this run last saw a schema


class Executor:
    """Sends statements and keeps transactions. It is all of a `Connection` that a catalog or a writer needs."""

    driver_class: ClassVar[type[Driver]]

    def __init__(self, engine: Engine, context: ConnectionContext) -> None:
        self.engine, self.context, self.reporter = engine, context, context.reporter
        self.capabilities, self.text = engine.capabilities, engine.dialect.text
        self.node: Node | None = None
        self.macros: Macros | None = None
        self.comment: tuple[str, str] = ("", "")  # what goes before and after each statement
        self.sent: list[str] | None = None  # while it is a list, each statement is added to it
        self.driver = self.driver_class(engine, context.read_only)

    def close(self) -> None:
        self.driver.close()

    @property
    def config(self) -> Json:
        """The config of the node that the statements are for."""
        return self.node.config if self.node else {}

    @property
    def ddl(self) -> Ddl:
        """Writes statements for the present node."""
        return self.engine.ddl(self.engine.dialect, self.node, self.macros)

    def execute(self, sql: str, limit: int | None = None, send: Send | None = None) -> Response:
        """Run SQL. A script gives its last statement's rows, and the last count of rows that any changed."""
        if self.context.gate:
            return self.context.gate(self, sql, send is not None, lambda text: self._execute(text, limit, send))
        return self._execute(sql, limit, send)

    def _execute(self, sql: str, limit: int | None, send: Send | None) -> Response:
        self.context.check(sql)
        is_held = self.context.read_only and self.capabilities.has_read_only_mode
        if (self.capabilities.takes_scripts and not is_held) or send:
            return self._dispatch(sql, limit, send)
        response = Response()
        for start, statement in split_statements(sql, self.engine.dialect.name):
            try:
                earlier, response = response, self._dispatch(statement, limit, None)
            except DatabaseError as error:
                error.sql, error.offset = sql, None if error.offset is None else error.offset + start
                raise
            if response.rows_affected is None and earlier.rows_affected is not None:
                response.message, response.rows_affected = earlier.message, earlier.rows_affected
            response.details = response.details or earlier.details
        return response

    def _dispatch(self, sql: str, limit: int | None, send: Send | None) -> Response:
        """Every statement leaves here, to be commented, timed and logged."""
        if self.driver.cancelled:
            raise DatabaseError("The run was cancelled.")
        if self.sent is not None:
            self.sent.append(sql)
        if self.context.read_only:
            send = self._only_reading(sql, limit, send)
        text, start = self._commented(sql)
        started, outcome = time.perf_counter(), "failed"
        try:
            with self.driver.translating(text):
                response = send(text) if send else self.driver.send(text, limit, self.config)
            outcome = response.message
            return response
        except DatabaseError as error:
            error.message = self.reporter.mask(error.message)
            error.sql, error.offset = sql, None if error.offset is None else error.offset - start
            raise
        finally:
            self.reporter.emit(Statement(text, self.node, time.perf_counter() - started, outcome))

    @property
    def trusts_functions(self) -> bool:
        """Whether a read may call a function of which nothing is known."""
        return self.capabilities.has_read_only_mode

    def _only_reading(self, sql: str, limit: int | None, send: Send | None) -> Send:
        """How to send SQL that is shown to be a read. Anything else is refused."""
        from sqlmill.sql.reading import WriteRefused, reads_in

        try:
            parts = reads_in(sql, self.engine.dialect.name, self.trusts_functions)
        except WriteRefused as refusal:
            error = self.driver.syntax_error(sql) or refusal  # a misspelt SELECT is no write
            error.sql = sql
            raise error from None
        return send or (lambda text: self.driver.read(text, parts, limit, self.config))

    def _commented(self, sql: str) -> tuple[str, int]:
        """A statement with its comment, and where in that it starts."""
        before, after = self.comment
        return before + (sql.rstrip().removesuffix(";") + after if after else sql), len(before)

    def query(self, sql: str) -> list[Row]:
        return self.execute(sql).rows

    def has_rows(self, select: str) -> bool:
        return bool(self.query(self.engine.dialect.limit(select, 1)))

    def preview(self, sql: str, limit: int | None) -> Response:
        """A query's first rows, in its own order, whether or not it has a limit of its own."""
        if self.context.read_only:
            self._only_reading(sql, limit, None)  # inside a subquery, a write would be called a syntax error
        if limit is None or not self.capabilities.subqueries_keep_order:
            return self.execute(sql, limit)
        return self.execute(self.engine.dialect.first_rows(sql, limit))

    def attempt(self, sql: str) -> Response | None:
        """Run SQL that may fail without harm to the transaction. None if it failed."""
        try:
            return self.execute(sql)
        except DatabaseError:
            if self.driver.cancelled:
                raise
            return None

    def begin(self) -> None:
        if self.capabilities.has_transactions and not self.driver.in_transaction:
            self.execute("begin")
            self.driver.in_transaction = True

    def commit(self) -> None:
        if self.driver.in_transaction:
            self.execute("commit")
            self.driver.in_transaction = False

    def rollback(self) -> None:
        if self.driver.in_transaction:
            self.driver.in_transaction = False
            with suppress(DatabaseError):  # a lost connection has rolled back already
                self.execute_cleanup("rollback")

    def end_work(self, succeeded: bool) -> None:
        """A node is done, and its transaction has ended."""

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Make one transaction of steps between which rows would be lost, even if the profile has turned them off."""
        yield

    def schemas_written(self) -> list[str]:
        """The schemas whose lasting tables the open transaction has written, if a query's function can write."""
        return []

    def execute_cleanup(self, sql: str) -> None:
        """Run a statement that must go out even after a cancellation."""
        with self.cleaning_up():
            self.execute(sql)

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        was_cancelled, self.driver.cancelled = self.driver.cancelled, False
        try:
            yield
        finally:
            self.driver.cancelled |= was_cancelled
